"""What the pipeline reports. Times are stream times, and places are in the source's pixels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["motion", "change", "trajectory", "action"]
Health = Literal["starting", "ok", "offline", "frozen", "blocked", "moved"]
Box = tuple[int, int, int, int]
"""Left, top, right, bottom; the last two are exclusive."""


@dataclass(frozen=True)
class Event:
    """One report on an incident: that it opened, changed or closed."""

    type: Literal["new", "update", "end"]
    incident: int
    """Shared by the reports on one incident, and unique within one `Pipeline`."""
    kind: Kind
    time: float
    start_time: float
    end_time: float | None
    score: float
    top_score: float
    box: Box
    frame_size: tuple[int, int]
    zones: tuple[str, ...] = ()
    reason: str = ""
    action: str | None = None
    path: tuple[tuple[int, int], ...] | None = None
    interrupted: bool = False


class Result(NamedTuple):
    """The outcome of one frame."""

    score: float | None
    """Higher is stranger and 1.0 is the alarm threshold. None while there is nothing to judge by."""
    events: tuple[Event, ...]
    health: Health
    analysed: bool
    """False for a frame that was passed over, which repeats the last score."""
    box: Box | None = None
    """Where the strangest thing is, while an incident is open."""
