"""Saving a camera's video in segments, without re-encoding."""

import itertools
import os
import shutil
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import av

from oddwatch.device.frames.private import make_private_folder
from oddwatch.device.frames.remux import Cutter, Piece, Remuxer
from oddwatch.device.frames.sources import Source
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.device.frames.video import Decoded
from oddwatch.edge.errors import InputError

SEGMENT_S = 300.0
"""A segment ends at the first keyframe after this long."""
_GIVE_UP_S = 15.0
_DISK_CHECK_S = 1.0


class Recorded(NamedTuple):
    """What is on disk, and why recording ended early if the disk was the cause."""

    files: int
    seconds: float
    trouble: str | None


class _Segments:
    """The files of one recording. Each starts on a keyframe and holds one connection's video."""

    def __init__(self, folder: Path, segment_s: float) -> None:
        self._folder, self._segment_s = folder, segment_s
        self._open: tuple[Path, Piece, Remuxer] | None = None
        self._latest_s = 0.0
        self.files, self.seconds = 0, 0.0

    def write(self, piece: Piece) -> None:
        if self._open:
            first = self._open[1]
            due = piece.keyframe and piece.shown_s - first.shown_s >= self._segment_s
            if due or piece.track is not first.track:
                self.close()
        if not self._open:
            if not piece.keyframe:
                return
            path = self._claim(piece.track.suffix)
            self._open, self._latest_s = (path, piece, Remuxer(path, piece)), piece.shown_s
        self._open[2].write(piece)
        self.seconds += max(piece.shown_s - self._latest_s, 0)
        self._latest_s = max(piece.shown_s, self._latest_s)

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
        with closing(segments), closing(_pieces(source, done)) as pieces:
            for piece in pieces:
                if piece is None:
                    segments.close()
                    continue
                segments.write(piece)
                if time.monotonic() >= check_at:
                    check_at = time.monotonic() + _DISK_CHECK_S
                    if trouble := _lack_of_room(folder, keep_free_bytes):
                        break
    except (OSError, av.FFmpegError) as error:
        trouble = f"Cannot write video to {folder} ({error.strerror}): check the disk."
    if not (segments.files or stopped()):
        raise InputError(trouble or "No keyframe came in that time: check the camera, or record for longer.")
    return Recorded(segments.files, segments.seconds, trouble)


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


def _pieces(source: Source, done: Callable[[], bool]) -> Generator[Piece | None]:
    """Yield the source's packets until `done()`, and None when they cease for a while."""
    cutter = Cutter()
    if isinstance(source, list):
        for frame in itertools.chain.from_iterable(clip.frames() for clip in source):
            if done():
                return
            assert isinstance(frame, Decoded)
            yield from cutter.pieces(frame)
        return
    # The tap also sees the frames that are dropped while a slow disk holds this thread up.
    waiting: SimpleQueue[list[Piece]] = SimpleQueue()

    def drained() -> Iterator[Piece]:
        for _ in range(waiting.qsize()):
            yield from waiting.get()

    stream = LiveStream(source, give_up_s=_GIVE_UP_S, tap=lambda frame: waiting.put(cutter.pieces(frame)))
    with closing(stream.play(done)) as items:
        for item in items:
            yield from drained()
            if isinstance(item, Outage):
                yield None
    yield from drained()
