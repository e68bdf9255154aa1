"""The command that marks an event of a report as harmless, as a shell takes it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from oddwatch.device.frames.footage import VideoClip

_FEW_PATHS = 3
"""Up to this many are repeated as they were given. A shell's `*` may have given thousands."""


@dataclass(frozen=True)
class Teaching:
    """The model to teach, and the footage as the scan was given it."""

    model: Path
    videos: Sequence[Path]
    clips: Sequence[VideoClip]
    start: float | None = None
    camera: str | None = None
    fps: float | None = None

    def command(self, near: Sequence[tuple[VideoClip, float]], wall_s: float | None) -> str:
        """`near` has each clip that teaching reads, with the event's time counted from its start.

        The model is changed in place, so that one command does not undo another.
        """
        if wall_s is not None and self._is_one_dated_series:
            words = [*map(_path, self.videos), *self._options(self.start, self.camera), "--at", _time(wall_s)]
        else:
            words = self._by_offset(near, wall_s)
        model = _path(self.model)
        line = " ".join(map(_quoted, ["oddwatch", "train", *words, "--base", model, "--more", "-o", model]))
        # Files are named by local time, so the same zone must read them.
        zone = os.environ.get("TZ")
        return line if zone is None or wall_s is None else f"TZ={_quoted(zone)} {line}"

    @cached_property
    def _is_one_dated_series(self) -> bool:
        """Whether a date and time is enough to find a moment in the few paths that were given."""
        dated = all(clip.start_s is not None for clip in self.clips)
        return len(self.videos) <= _FEW_PATHS and dated and len({clip.series for clip in self.clips}) == 1

    def _by_offset(self, near: Sequence[tuple[VideoClip, float]], wall_s: float | None) -> list[str]:
        clips, (first, at_s) = [clip for clip, _ in near], near[0]
        if wall_s is not None and first.start_s is not None and None not in [clip.start_s for clip in clips]:
            at_s = wall_s - first.start_s
        # A clip that is dated by `--start`, and not by its path, is of no series.
        start = next((clip.start_s for clip in clips if not clip.series), None)
        joined = ["--continuous"] if len(clips) > 1 else []
        paths = [_path(clip.path) for clip in clips]
        return [*paths, *joined, *self._options(start, None), "--at", str(round(at_s, 2))]

    def _options(self, start: float | None, camera: str | None) -> list[str]:
        values = {"--start": None if start is None else _time(start), "--camera": camera, "--fps": self.fps}
        return [word for name, value in values.items() if value is not None for word in (name, str(value))]


def _time(wall_s: float) -> str:
    """With its zone, which tells apart the hour that repeats in autumn."""
    moment = datetime.fromtimestamp(round(wall_s, 3)).astimezone()
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")


def _path(path: Path) -> str:
    """A leading dash would make it an option, and zsh expands a leading equals sign."""
    return f"./{path}" if str(path).startswith(("-", "=")) else str(path)


def _quoted(word: str) -> str:
    """What a page or a clipboard might alter, such as a line break, is written as its bytes."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        letter
        if letter.isprintable() and letter not in "'\\!"
        else "".join(f"\\{byte:03o}" for byte in os.fsencode(letter))
        for letter in word
    )
    return f"$'{''.join(escaped)}'"
