"""Encoding video: grey frames, and what an uncompressed camera sends."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from oddwatch.device.frames.packets import Packet
from oddwatch.device.frames.remux import open_output
from oddwatch.edge.frames import Bytes

_H264_OPTIONS = {"crf": "18", "preset": "veryfast"}
# Light enough for a small computer, and no frame is held back for a crash to lose.
_LIVE_OPTIONS = {"crf": "18", "preset": "superfast", "tune": "zerolatency"}
_TICK_S = Fraction(1, 90_000)
_KEYFRAME_INTERVAL_S = 2.0


def write_video(
    path: Path,
    frames: Iterable[Bytes],
    fps: float,
    *,
    codec: str = "libx264",
    pixel_format: str = "yuv420p",
    keyframe_interval_s: float = _KEYFRAME_INTERVAL_S,
    options: Mapping[str, str] | None = None,
    container_options: Mapping[str, str] | None = None,
) -> None:
    """Encode full-range (height, width) uint8 frames. The container follows from the path's suffix.

    `options` go to the encoder. The default pixel format needs an even width and height.
    """
    settings = {**(_H264_OPTIONS if codec == "libx264" else {}), **(options or {})}
    full_range = pixel_format.startswith(("yuvj", "gray", "rgb", "bgr"))
    color_range = ColorRange.JPEG if full_range else ColorRange.MPEG
    with av.open(f"file:{path}", "w", container_options=dict(container_options or {})) as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), settings)
        assert isinstance(stream, VideoStream)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.color_range = pixel_format, color_range
        encoder.gop_size = max(1, round(keyframe_interval_s * fps))
        # The output then does not depend on the number of cores.
        encoder.thread_count = 1
        for index, luma in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = luma.shape
            picture = av.VideoFrame.from_ndarray(luma, format="gray").reformat(
                format=pixel_format, src_color_range=ColorRange.JPEG, dst_color_range=color_range
            )
            picture.pts = index
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))


class Compressor:
    """Like `Remuxer`, for uncompressed packets, which would fill a disk in hours. It writes H.264."""

    def __init__(self, path: Path, first: Packet) -> None:
        # The stream's own decoder may be in use by another thread.
        self._decoder, self._converter = first.encoding.template.codec_context, VideoReformatter()
        self._origin_s, self._last_pts = first.time_s, -1
        self._container = open_output(path)
        rate = Fraction(1 / first.encoding.interval_s).limit_denominator(1001)
        stream = self._container.add_stream("libx264", rate, _LIVE_OPTIONS)
        assert isinstance(stream, VideoStream)
        self._stream, encoder = stream, stream.codec_context
        encoder.width, encoder.height = self._decoder.width, self._decoder.height
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 or encoder.height % 2 else "yuv420p"
        encoder.color_range, encoder.time_base = ColorRange.MPEG, _TICK_S
        encoder.gop_size = max(1, round(_KEYFRAME_INTERVAL_S * rate))

    def write(self, packet: Packet) -> None:
        """Add a frame, beginning with `first` itself. One that was cut short is left out."""
        try:
            pictures = self._decoder.decode(packet.data)
        except av.FFmpegError:
            return
        for raw in pictures:
            picture = self._converter.reformat(
                raw, format=self._stream.codec_context.pix_fmt, dst_color_range=ColorRange.MPEG
            )
            self._last_pts = max(round((packet.time_s - self._origin_s) / _TICK_S), self._last_pts + 1)
            picture.pts, picture.time_base, picture.pict_type = self._last_pts, _TICK_S, PictureType.NONE
            self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        """Write the last second."""
        with self._container:
            self._container.mux(self._stream.encode(None))
