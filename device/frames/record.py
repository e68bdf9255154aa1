"""Saving a camera's video in segments, as it comes unless it is uncompressed."""

import errno
import itertools
import os
import shutil
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import av

from oddwatch.device.frames.bitstream import described
from oddwatch.device.frames.encode import Compressor
from oddwatch.device.frames.packets import Packet
from oddwatch.device.frames.private import make_private_folder
from oddwatch.device.frames.remux import Remuxer, UnstorableError, file_suffix
from oddwatch.device.frames.sources import Source
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.device.frames.video_file import VideoFile
from oddwatch.edge.errors import InputError

SEGMENT_S = 300.0
"""A segment ends at the first keyframe after this long."""
_GIVE_UP_S = 15.0
_DISK_CHECK_S = 1.0
_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.ENODEV, errno.ESTALE}


class Recorded(NamedTuple):
    """What is on disk, and why recording ended early if it did."""

    files: int
    seconds: float
    trouble: str | None


class _Segments:
    """The files of one recording. Each starts on a keyframe and holds one connection's video."""

    def __init__(self, folder: Path, segment_s: float) -> None:
        self._folder, self._segment_s = folder, segment_s
        self._open: tuple[Path, Packet, Remuxer | Compressor] | None = None
        self._latest_s = 0.0
        self.files, self.seconds = 0, 0.0

    def write(self, packet: Packet) -> None:
        if self._open:
            first = self._open[1]
            due = packet.keyframe and packet.time_s - first.time_s >= self._segment_s
            if due or packet.encoding is not first.encoding:
                self.close()
        if not self._open:
            if not packet.keyframe:
                return
            self._open, self._latest_s = self._begin(packet), packet.time_s
        self._open[2].write(packet)
        self.seconds += max(packet.time_s - self._latest_s, 0)
        self._latest_s = max(packet.time_s, self._latest_s)

    def _begin(self, first: Packet) -> tuple[Path, Packet, Remuxer | Compressor]:
        raw = first.encoding.codec == "rawvideo"
        path = self._claim(".mp4" if raw else file_suffix(first.encoding))
        try:
            return path, first, (Compressor if raw else Remuxer)(path, first)
        except Exception:
            path.unlink()
            raise

    def close(self) -> None:
        if not self._open:
            return
        (path, _, remuxer), self._open = self._open, None
        try:
            remuxer.close()
        finally:
            if path.stat().st_size:
                self.files += 1
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            else:
                path.unlink()

    def _claim(self, suffix: str) -> Path:
        """Create a file that did not exist. Names are in UTC, so they stay in order when clocks go back."""
        stem = f"{datetime.now(UTC):%Y-%m-%dT%H-%M-%SZ}"
        path, numbers = self._folder / f"{stem}{suffix}", itertools.count(2)
        while True:
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
                return path
            path = self._folder / f"{stem}_{next(numbers)}{suffix}"


def record(
    source: Source,
    folder: Path,
    length_s: float,
    *,
    keep_free_bytes: float,
    stopped: Callable[[], bool] = lambda: False,
    progress: Callable[[float], None] = lambda _: None,
    segment_s: float = SEGMENT_S,
) -> Recorded:
    """Record for `length_s`, outages included, or until `stopped()`. `progress` gets the seconds gone by.

    Recordings are copied at once, up to `length_s` of them.
    """
    if isinstance(source, list) and any(clip.images for clip in source):
        raise InputError("Numbered images cannot be recorded: give their folder to `oddwatch train`.")
    _prepare(folder, keep_free_bytes)
    segments, started_at = _Segments(folder, segment_s), time.monotonic()
    trouble, check_at = None, 0.0

    def elapsed_s() -> float:
        return segments.seconds if isinstance(source, list) else time.monotonic() - started_at

    def done() -> bool:
        progress(elapsed_s())
        return stopped() or elapsed_s() >= length_s

    try:
        with closing(segments), closing(_packets(source, done)) as packets:
            for packet in packets:
                if isinstance(packet, Outage):
                    segments.close()
                    continue
                segments.write(packet)
                if time.monotonic() >= check_at:
                    check_at = time.monotonic() + _DISK_CHECK_S
                    if trouble := _lack_of_room(folder, keep_free_bytes):
                        break
    except (OSError, av.FFmpegError, UnstorableError) as error:
        trouble = _explain(error, folder)
    if not (segments.files or stopped()):
        raise InputError(trouble or "No keyframe came in that time: check the camera, or record for longer.")
    return Recorded(segments.files, segments.seconds, trouble)


def _explain(error: OSError | av.FFmpegError | UnstorableError, folder: Path) -> str:
    cause = getattr(error, "strerror", error)
    if getattr(error, "errno", None) in _DISK_ERRORS:
        return f"Cannot write video to {folder} ({cause}): check the disk."
    if isinstance(error, OSError):
        return f"Cannot write video to {folder} ({cause}): check that the folder is there, and is yours."
    return f"This video cannot be stored as it comes ({cause}): set the camera to H.264, H.265 or MJPEG."


def _prepare(folder: Path, keep_free_bytes: float) -> None:
    try:
        make_private_folder(folder)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder} ({error.strerror}): give another.") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: check its permissions, or give another folder.")
    if trouble := _lack_of_room(folder, keep_free_bytes):
        raise InputError(trouble)


def _lack_of_room(folder: Path, keep_free_bytes: float) -> str | None:
    if (free := shutil.disk_usage(folder).free) > keep_free_bytes:
        return None
    return f"Only {free / 1e9:.2f} GB is free for {folder}: make room, or lower --keep-free."


def _packets(source: Source, done: Callable[[], bool]) -> Generator[Packet | Outage]:
    if isinstance(source, list):
        packets = (packet for clip in source for packet in described(VideoFile(clip.path).packets()))
        yield from itertools.takewhile(lambda _: not done(), packets)
    else:
        yield from LiveStream(source, give_up_s=_GIVE_UP_S).packets(done)
