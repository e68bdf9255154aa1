"""A few seconds of video around each picture of a report, read again once the scan has chosen them."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import av
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from oddwatch.device.frames.footage import IMAGE_FPS, VideoClip
from oddwatch.device.frames.packets import Packet
from oddwatch.device.frames.pictures import to_rgb, with_box
from oddwatch.device.frames.sleeper import decode_while_needed
from oddwatch.device.frames.video_file import VideoFile
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes, Frame
from oddwatch.export.report.album import VIDEO_AFTER_S, VIDEO_BEFORE_S, Shot

VIDEO_SIDE = 480
VIDEO_BYTES, ALL_VIDEO_BYTES = 150_000, 10_000_000
"""The most for one video, and for all those of a page."""
_FPS = 10
_REORDERED_S = 0.5
"""How much later than a B-frame the pictures that it builds on may be."""
_BOX_HOLDS_S = 0.25
_BURST_SHARE, _STEADY_SHARE = 0.45, 0.45
"""Of a video's bytes, what the encoder may spend at once, and over time. The rest is for the container."""


class VideoMaker:
    """Makes the videos of `count` pictures. Asked in the footage's order, it reads each file once at most."""

    def __init__(self, count: int) -> None:
        self._most_bytes = min(VIDEO_BYTES, ALL_VIDEO_BYTES // max(count, 1))
        self._readers: dict[str, _Reader] = {}

    def video(self, shot: Shot, clips: Sequence[tuple[VideoClip, float]]) -> bytes | None:
        """An MP4 of the clips, each given with the picture's time counted from its start.

        There is none if they cannot be read any more.
        """
        self._readers = {clip.name: self._readers.get(clip.name) or _Reader(clip) for clip, _ in clips}
        video = _encoded(self._pictures(shot, clips), self._most_bytes)
        return video if video and len(video) <= self._most_bytes else None

    def _pictures(self, shot: Shot, clips: Sequence[tuple[VideoClip, float]]) -> Iterator[tuple[int, Bytes]]:
        """Yield them with their boxes, each after its time in steps of 1 / `_FPS`."""
        latest = -math.inf
        for clip, at_s in clips:
            with suppress(InputError):
                for frame in self._readers[clip.name].frames(at_s - VIDEO_BEFORE_S, at_s + VIDEO_AFTER_S):
                    after_s = frame.time_s - at_s
                    if (step := math.floor(after_s * _FPS + 1e-3)) > latest:
                        latest = step
                        yield step, _boxed(to_rgb(frame, VIDEO_SIDE), shot, after_s)


def _boxed(picture: Bytes, shot: Shot, after_s: float) -> Bytes:
    away_s, box = min(((abs(time_s - after_s), box) for time_s, box in shot.boxes), default=(math.inf, None))
    return with_box(picture, box, shot.frame_size) if box and away_s <= _BOX_HOLDS_S else picture


class _Reader:
    """Goes forward through a clip, and decodes only the parts that are asked for."""

    def __init__(self, clip: VideoClip) -> None:
        self._clip = clip
        self._packets: Iterator[Packet] | None = None
        self._held: list[Packet] = []
        """From a keyframe on."""

    def frames(self, from_s: float, until_s: float) -> Iterator[Frame]:
        """`from_s` may not be earlier than it was the last time."""
        from_s, until_s = round(from_s, 6), round(until_s, 6)
        start_s, frames = self._images(from_s) if self._clip.images else self._video(from_s, until_s)
        for frame in frames:
            time_s = round(start_s + frame.time_s, 6)
            if time_s >= until_s:
                return
            if time_s >= from_s:
                yield frame._replace(time_s=time_s)

    def _images(self, from_s: float) -> tuple[float, Iterable[Frame]]:
        fps = self._clip.fps or IMAGE_FPS
        first = min(max(math.floor(from_s * fps), 0), len(self._clip.images) - 1)
        return first / fps, replace(self._clip, images=self._clip.images[first:]).frames()

    def _video(self, from_s: float, until_s: float) -> tuple[float, Iterable[Frame]]:
        self._packets, held = self._packets or self._open(), self._held
        starts = (index for index, packet in enumerate(held) if packet.keyframe and packet.time_s <= from_s)
        del held[: max(starts, default=0)]
        for packet in self._packets:
            if packet.keyframe and packet.time_s <= from_s:
                held.clear()
            held.append(packet)
            if packet.time_s >= until_s + _REORDERED_S:
                break
        if not held:
            return 0.0, ()
        # A decoder serves one run of packets, and only opening the file gives a new one.
        encoding = next(self._open()).encoding
        packets = (packet._replace(encoding=encoding) for packet in held)
        return held[0].time_s, decode_while_needed(packets, decode_all=True)

    def _open(self) -> Iterator[Packet]:
        return VideoFile(self._clip.path, self._clip.fps).packets()


def _encoded(pictures: Iterable[tuple[int, Bytes]], most_bytes: int) -> bytes:
    """H.264 as every browser plays it, at the first picture's size. It is empty if there is none."""
    options = {
        "crf": "26",
        "preset": "veryfast",
        "bufsize": str(int(8 * most_bytes * _BURST_SHARE)),
        "maxrate": str(int(8 * most_bytes * _STEADY_SHARE / (VIDEO_BEFORE_S + VIDEO_AFTER_S))),
    }
    file, converter, first = io.BytesIO(), VideoReformatter(), None
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", _FPS, options)
        encoder = stream.codec_context
        encoder.color_range, encoder.colorspace, encoder.thread_count = ColorRange.MPEG, Colorspace.ITU601, 1
        for step, picture in pictures:
            if first is None:
                first = step
                encoder.height, encoder.width = (side + side % 2 for side in picture.shape[:2])
            frame = converter.reformat(
                av.VideoFrame.from_ndarray(picture, format="rgb24"),
                encoder.width,
                encoder.height,
                "yuv420p",
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
            frame.pts, frame.time_base = step - first, Fraction(1, _FPS)
            container.mux(stream.encode(frame))
        if first is not None:
            container.mux(stream.encode(None))
    return file.getvalue()
