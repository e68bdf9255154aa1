"""The one path from PyAV to luma frames, shared by files, images and live streams."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from oddwatch.device.frames.h264 import Numbering
from oddwatch.edge.frames import Bytes, Frame

log = logging.getLogger(__name__)

FALLBACK_FPS = 25.0
"""For video that states neither timestamps nor a rate."""
MOST_DAMAGED_S = 10.0
"""Damage that lasts longer is no longer marked: a smeared picture shows more than none."""
_MOST_DAMAGED_SHARE = 0.2
"""The same for the share of time, under steady loss."""
_MOST_PACKETS = 32
"""More than a decoder holds back. It bounds memory while packets give no picture."""

_BEFORE_PYAV_19 = int(av.__version__.partition(".")[0]) < 19
# Those releases would refuse a video whose title is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _BEFORE_PYAV_19 else {}

# Pixel formats whose first plane is 8-bit luma, by the range that they have when they state none.
_LIMITED = {"yuv410p", "yuv411p", "yuv420p", "yuv422p", "yuv440p", "yuv444p", "nv12", "nv16", "nv21"}
_FULL = {"yuvj411p", "yuvj420p", "yuvj422p", "yuvj440p", "yuvj444p", "gray"}


class Decoded(Frame):
    """A `Frame` that also carries what it was made from. It still unpacks into `Pipeline.step`."""

    picture: av.VideoFrame
    """In colour, and not yet turned upright."""
    quarter_turns: int
    packets: Sequence["av.Packet[VideoStream]"]
    """Those read since the frame before."""

    def _replace(self, /, **changes: Any) -> "Decoded":
        changed = super()._replace(**changes)
        vars(changed).update(vars(self))
        return changed

    def __reduce__(self) -> tuple[type[Frame], tuple[object, ...]]:
        return Frame, tuple(self)


def open_input(
    target: str, options: Mapping[str, str], *, form: str | None = None, timeout_s: float | None = None
) -> InputContainer:
    """Open a URL or device. PyAV's errors quote `target` whole, so show only their `strerror`."""
    container: InputContainer = av.open(
        target, "r", format=form, container_options=dict(options), timeout=timeout_s, **_ANY_TAGS
    )
    return container


def open_file(path: Path) -> InputContainer:
    """Open the file of exactly this name. FFmpeg would give a meaning to any ":" and "%" in it."""
    return open_input(f"file:{path}", {"pattern_type": "none"}) if _BEFORE_PYAV_19 else av.open(path, "r")


def video_stream(container: InputContainer) -> VideoStream | None:
    """The first moving picture that can be decoded. Cover art, and text that FFmpeg would draw, are not."""
    for stream in container.streams.video:
        decodable = stream.codec_context is not None and container.format.name != "tty"
        if decodable and not stream.disposition & Disposition.attached_pic:
            return stream
    return None


class LumaReader:
    """Takes the upright luma of one source's pictures, as a view of the decoder's memory where it can."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()
        self.quarter_turns: int | None = None

    def read(self, picture: av.VideoFrame) -> tuple[Bytes, bool]:
        """Return the (height, width) luma, and whether its range is limited."""
        if self.quarter_turns is None:
            self.quarter_turns = round(picture.rotation / 90) % 4
        name = picture.format.name
        if name in _LIMITED:
            limited = picture.color_range != ColorRange.JPEG
        elif name in _FULL:
            limited = picture.color_range == ColorRange.MPEG
        else:
            picture = self._converter.reformat(picture, format="gray", dst_color_range=ColorRange.JPEG)
            limited = False
        plane = picture.planes[0]
        luma: Bytes = np.ndarray(
            (plane.height, plane.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1)
        )
        if self.quarter_turns:
            luma = np.ascontiguousarray(np.rot90(luma, self.quarter_turns))
        return luma, limited


class _Patience:
    """Limits how much of a stream is marked as damaged, and so goes unwatched."""

    def __init__(self) -> None:
        self._owed_s = 0.0
        self._warned = False

    def marks(self, damaged: bool, interval_s: float) -> bool:
        if not (damaged or self._owed_s):
            return False
        owed_s = self._owed_s + min(interval_s, 1.0) * (damaged - _MOST_DAMAGED_SHARE)
        self._owed_s = min(max(owed_s, 0.0), MOST_DAMAGED_S)
        spent = self._owed_s > MOST_DAMAGED_S * (1 - _MOST_DAMAGED_SHARE)
        if spent and not self._warned:
            self._warned = True
            log.warning(
                "The video stays damaged, so it is scored as it is and may raise false events: "
                "check the network, and shorten the camera's keyframe interval.",
                extra={"once": True},
            )
        return damaged and not spent


def decode(container: InputContainer, stream: VideoStream) -> Iterator[Decoded]:
    """Yield every frame, with times that start at 0 and always rise.

    A packet that cannot be decoded is passed over. After that, or a lost one, frames are `damaged` until the
    next keyframe. An error in reading the container is raised.
    """
    codec = stream.codec_context
    # Threads delay live frames, and cost more than they save on small pictures.
    codec.thread_count = 1
    reader = LumaReader()
    tick_s = float(stream.time_base or 0)
    interval_s = 1 / float(stream.guessed_rate or stream.average_rate or FALLBACK_FPS)
    # `base_pts` is the timestamp at time `base_s`. Both move when the source's clock restarts.
    base_pts: int | None = None
    base_s, last_s = 0.0, -interval_s
    numbering = Numbering(codec.extradata or b"") if codec.name == "h264" else None
    # These keep only the times of decoding. FFmpeg's guess at the others is out of order with B-frames.
    unordered = container.format.name in ("avi", "asf")
    patience = _Patience()
    # Pictures can leave the decoder later than their packets enter, so each order has its own flag.
    broken = damaged = False
    packets: deque[av.Packet[VideoStream]] = deque(maxlen=_MOST_PACKETS)
    for packet in container.demux(stream):
        if not packet.size and packet.dts is not None:
            continue  # A placeholder for a dropped frame, which the decoder would take for the end.
        skipped = numbering is not None and packet.size > 0 and numbering.skips(memoryview(packet))
        broken = (broken or skipped) and not packet.is_keyframe
        try:
            pictures = codec.decode(packet)
        except av.FFmpegError:
            broken = True
            continue
        if packet.size:
            packets.append(packet)
        for picture in pictures:
            damaged = broken or picture.is_corrupt or (damaged and not picture.key_frame)
            pts = picture.dts if unordered else picture.pts
            time_s = last_s if pts is None or base_pts is None else base_s + (pts - base_pts) * tick_s
            if time_s <= last_s:
                base_pts, base_s = pts, last_s + interval_s
                time_s = base_s
            marked = patience.marks(damaged, time_s - last_s)
            last_s = time_s
            luma, limited = reader.read(picture)
            frame = Decoded(luma, time_s, limited, marked)
            frame.picture, frame.quarter_turns = picture, reader.quarter_turns or 0
            frame.packets = tuple(packets)
            packets.clear()
            yield frame
