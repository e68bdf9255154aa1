"""Reading one video file, and saying what is wrong with it."""

import logging
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from oddwatch.device.frames.folders import is_image
from oddwatch.device.frames.packets import UNTIMED, Packet, Tap, open_file, read_packets, video_stream
from oddwatch.device.frames.sleeper import decode_while_needed
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.rates import GAP_S, MOST_GAPS, RateError, too_slow

log = logging.getLogger(__name__)

ANNOTATED = "Annotated by oddwatch"
"""The comment in a video that `--annotate` made."""

_CLOCK = re.compile(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)")
_LENGTH_SLACK_S = 1.0
_FRAMES_PER_REPORT = 256


class VideoFile:
    """An open file, which `frames`, `packets` or a `with` closes. Raises InputError if it is no video.

    `fps` is the rate of video without timestamps. Other video keeps its own.
    """

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self._path, self._container = path, _open(path)
        untimed = self._container.format.name in UNTIMED
        self._fps = fps if untimed else None
        stream = video_stream(self._container)
        if self._container.metadata.get("comment") == ANNOTATED:
            fault = "was made by --annotate and is drawn on: give the recording itself"
        elif stream is None:
            fault = (
                "is not a video, or is truncated before its first picture: "
                "give a recording such as an mp4 or mkv file"
            )
        elif untimed and not (fps or is_image(path) or _states_rate(stream)):
            fault = "does not say how fast it was filmed: give its frames a second with --fps"
        else:
            self._stream, self.stated_length_s = stream, max(_stated_length_s(self._container, stream), 0.0)
            return
        self._container.close()
        raise InputError(f"{path} {fault}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def frames(
        self,
        tap: Tap | None = None,
        report: Callable[[float], None] = lambda _: None,
        decode_all: bool = False,
    ) -> Iterator[Frame]:
        """Yield every frame that can be read. `report` is now and then given the share that has been."""
        frame, damaged = None, False
        count, before_s, slow = 0, -math.inf, True
        try:
            with self:
                packets = read_packets(self._container, self._stream, tap, fps=self._fps)
                for count, frame in enumerate(decode_while_needed(packets, decode_all), 1):
                    if not count % _FRAMES_PER_REPORT and self.stated_length_s:
                        report(min(frame.time_s / self.stated_length_s, 1))
                    damaged |= frame.damaged
                    slow, before_s = slow and frame.time_s - before_s > GAP_S, frame.time_s
                    if slow and count == MOST_GAPS - 1:
                        break
                    yield frame
        except av.FFmpegError:
            damaged = True
        if slow and count > 1:
            raise RateError(f"{self._path}: {too_slow(before_s / (count - 1))}.")
        self._check_end(frame.time_s if frame else None, damaged)

    def packets(self) -> Iterator[Packet]:
        """Yield every packet that can be read."""
        end_s, damaged = None, False
        try:
            with self:
                for packet in read_packets(self._container, self._stream, fps=self._fps):
                    end_s = max(packet.time_s, end_s or 0.0)
                    damaged |= packet.after_loss
                    yield packet
        except av.FFmpegError:
            damaged = True
        self._check_end(end_s, damaged)

    def _check_end(self, end_s: float | None, damaged: bool) -> None:
        if end_s is None:
            raise InputError(
                f"{self._path} is truncated or damaged, and no frame can be read: copy it again."
            )
        if damaged or end_s + _LENGTH_SLACK_S < self.stated_length_s:
            message = "%s is cut off or damaged; using the %.1f s that can be read."
            log.warning(message, self._path, end_s, extra={"once": True})


def _states_rate(stream: VideoStream) -> bool:
    """Whether raw video holds its rate, as H.264 and H.265 may in their parameter sets."""
    return stream.codec_context.name in ("h264", "hevc") and bool(stream.codec_context.framerate)


def _stated_length_s(container: InputContainer, stream: VideoStream) -> float:
    """When the header says that the last frame starts, or 0."""
    length_s = 0.0
    if container.format.name == "avi" and stream.time_base:
        # FFmpeg shortens the duration of an AVI file to fit its size, but keeps the count.
        length_s = float(stream.frames * stream.time_base)
    elif stream.duration and stream.time_base:
        length_s = float(stream.duration * stream.time_base)
    elif clock := _CLOCK.fullmatch(stream.metadata.get("DURATION", "")):
        # Matroska's own duration is that of its longest track, which may be the sound.
        length_s = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    elif container.duration:
        length_s = container.duration / av.time_base
    return length_s - 1 / float(stream.average_rate or 1)


def _open(path: Path) -> InputContainer:
    try:
        with path.open("rb") as file:
            head = file.read(8)
    except OSError as error:
        raise unreadable(path, error) from None
    if not head:
        raise InputError(f"{path} is empty: remove it, or copy it again.")
    try:
        return open_file(path)
    except av.FFmpegError:
        if head[4:] == b"ftyp" or head.startswith((b"\x1aE\xdf\xa3", b"RIFF")):
            raise InputError(
                f"{path} is truncated or damaged, and its index cannot be read: copy it again, "
                "or wait until its recording has finished."
            ) from None
        raise InputError(f"{path} is not a video: give a recording such as an mp4 or mkv file.") from None


def unreadable(path: Path, error: OSError) -> InputError:
    """The error for a file or folder that the system will not open."""
    return InputError(f"{path} cannot be read ({error.strerror}): check the path and its permissions.")
