"""How a camera is doing, in numbers."""

import time
from typing import NamedTuple


class Stats(NamedTuple):
    """The `stats` topic. Counts start at 0 with the process."""

    health: str
    armed: bool
    model: str
    fps: float
    lag_s: float
    frames: int
    dropped_frames: int
    damaged_frames: int
    events: int
    failures: int
    backlog: int
    dropped_messages: int
    set_aside: int
    learned: float
    still_frames: int


class Meter:
    """Frame rate and worst lag over the last period. One thread counts, and another ends periods."""

    def __init__(self) -> None:
        self.frames = self.still_frames = 0
        self.fps = self.lag_s = self._worst_s = 0.0
        self._mark = time.monotonic(), 0

    def count(self, lag_s: float, still: bool) -> None:
        """Note a frame that was dealt with `lag_s` after the packet that completed it arrived."""
        self.frames += 1
        self.still_frames += still
        self._worst_s = max(self._worst_s, lag_s)

    def end_period(self) -> None:
        """Bring `fps` and `lag_s` up to date."""
        (since, before), self._mark = self._mark, (time.monotonic(), self.frames)
        self.fps = round((self._mark[1] - before) / max(self._mark[0] - since, 1e-3), 1)
        self.lag_s, self._worst_s = round(self._worst_s, 3), 0.0
