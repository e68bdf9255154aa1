"""Reading compressed video from a file or a camera, without decoding it."""

import io
import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from oddwatch.device.frames.clock import StreamClock, most_reordered_s
from oddwatch.device.frames.drift import Drift
from oddwatch.device.frames.h264 import Numbering
from oddwatch.device.frames.strays import Strays

FALLBACK_FPS = 25.0
"""For video that states neither timestamps nor a rate."""

UNTIMED = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
"""Formats that carry no timestamps. FFmpeg would make some up at 25 frames a second."""

_BEFORE_PYAV_19 = int(av.__version__.partition(".")[0]) < 19
# Those releases would refuse a video whose title is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _BEFORE_PYAV_19 else {}


class Encoding:
    """How the video of one file or connection is coded. It stays usable after that has closed."""

    def __init__(self, stream: VideoStream, by_arrival: bool, fps: float | None = None) -> None:
        self.context, self.by_arrival = stream.codec_context, by_arrival
        self.codec = self.context.codec.canonical_name
        self.tick_s = 1e-9 if by_arrival or fps else float(stream.time_base or 0)
        self.interval_s = 1 / float(fps or stream.guessed_rate or stream.average_rate or FALLBACK_FPS)
        self.decoding_times_only = by_arrival or bool(fps) or stream.container.format.name in ("avi", "asf")
        """FFmpeg's guess at the times of showing is then out of order with B-frames."""
        self.quarter_turns = 0
        """What makes its pictures upright. The decoder learns that from the first."""
        self._holder = av.open(io.BytesIO(), "w", format="null")
        self.template = self._holder.add_stream_from_template(stream, opaque=True)


class Packet(NamedTuple):
    """One compressed picture. It can be kept, decoded and written after its source has closed."""

    encoding: Encoding
    data: "av.Packet[VideoStream]"
    time_s: float
    """When it is shown, counted from the first packet. A B-frame's is below that of the packet before."""
    decoded_s: float | None
    keyframe: bool
    after_loss: bool
    """A picture that others build on is missing just before it."""
    wall_s: float | None = None
    """The Unix time at which it came from a live camera."""


Tap = Callable[[Packet], None]
"""Called in the reader's thread with every packet, before it is decoded. It must not block."""


def open_input(
    target: str,
    options: Mapping[str, str],
    *,
    form: str | None = None,
    timeout_s: float | tuple[float, float] | None = None,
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


def read_packets(
    container: InputContainer,
    stream: VideoStream,
    tap: Tap | None = None,
    *,
    by_arrival: bool = False,
    copy: bool = False,
    live: bool = False,
    fps: float | None = None,
) -> Generator[Packet]:
    """Yield the packets in decoding order. An error in reading the container is raised.

    `by_arrival` replaces their timestamps with the time of reading, and `fps` with even ones. `copy` is for
    a device, whose driver only lends its buffers. `live` says that the packets arrive as they are filmed, so
    that their clock can be checked.
    """
    encoding = Encoding(stream, by_arrival, fps)
    clock = StreamClock(encoding.tick_s, encoding.interval_s)
    numbering = Numbering(encoding.context.extradata or b"") if encoding.codec == "h264" else None
    drift = Drift() if live and not by_arrival and encoding.tick_s else None
    arrivals = _arrivals(container, stream, encoding, by_arrival, copy, fps)
    for ticks, (data, arrived_at, waited_s) in _without_strays(arrivals, encoding):
        dts, keyframe = data.dts, data.is_keyframe
        pts = dts if data.pts is None else data.pts
        time_s = clock.time_s(ticks, reordered=not keyframe)
        if drift:
            drift.observe(clock.latest_s, arrived_at, waited_s)
            if correction_s := drift.correction_s(time_s):
                time_s += correction_s
                shift = round(correction_s / encoding.tick_s)
                data.pts, data.dts = (None if stamp is None else stamp + shift for stamp in (pts, dts))
        decoded_s: float | None = time_s
        if pts is not None:
            early_s = math.inf if dts is None else (pts - dts) * encoding.tick_s
            decoded_s = time_s - early_s if abs(early_s) <= most_reordered_s(encoding.interval_s) else None
        after_loss = numbering is not None and numbering.skips(memoryview(data))
        wall_s = time.time() if live else None
        packet = Packet(encoding, data, time_s, decoded_s, keyframe, after_loss, wall_s)
        if tap:
            tap(packet)
        yield packet


class _Arrival(NamedTuple):
    data: "av.Packet[VideoStream]"
    arrived_at: float
    waited_s: float


def _arrivals(
    container: InputContainer,
    stream: VideoStream,
    encoding: Encoding,
    by_arrival: bool,
    copy: bool,
    fps: float | None,
) -> Iterator[_Arrival]:
    count, asked_at = 0, time.monotonic()
    for data in container.demux(stream):
        if not data.size:
            continue  # The end, or a placeholder for a dropped frame.
        arrived_at = time.monotonic()
        if copy:
            data = _copied(data)
        data.stream = encoding.template  # The source's own is freed when it closes.
        if by_arrival or fps:
            data.pts = data.dts = round((count / fps if fps else arrived_at) / encoding.tick_s)
        yield _Arrival(data, arrived_at, arrived_at - asked_at)
        count, asked_at = count + 1, time.monotonic()


def _without_strays(
    arrivals: Iterator[_Arrival], encoding: Encoding
) -> Iterator[tuple[int | None, _Arrival]]:
    strays = Strays[_Arrival](encoding.tick_s, encoding.interval_s, most_reordered_s(encoding.interval_s))
    try:
        for arrival in arrivals:
            data = arrival.data
            yield from strays.push(data.dts if data.pts is None else data.pts, arrival)
    except av.FFmpegError:
        yield from strays.flush()
        raise
    yield from strays.flush()


def _copied(lent: "av.Packet[VideoStream]") -> "av.Packet[VideoStream]":
    data = cast("av.Packet[VideoStream]", av.Packet(lent.size))
    data.update(bytes(lent))
    data.pts, data.dts, data.is_keyframe = lent.pts, lent.dts, lent.is_keyframe
    return data
