"""What the pipeline reports. Times are stream times, and places are in the source's pixels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from oddwatch.edge.examples import Trace
from oddwatch.edge.frames import Floats

Health = Literal["starting", "learning", "ok", "offline", "frozen", "blocked", "moved"]
Box = tuple[int, int, int, int]
"""Left, top, right, bottom; the last two are exclusive."""


@dataclass(frozen=True)
class Event:
    """One report on an incident: that it opened, changed or closed."""

    type: Literal["new", "update", "end"]
    incident: int
    """Shared by the reports on one incident, and unique within one `Pipeline`."""
    kind: str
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
    group: int = 0
    """Shared by the incidents of one happening: the number of its first."""
    trace: Trace | None = field(default=None, compare=False, repr=False)
    """What it has been about so far, which a verdict turns into an example."""


class Explanation(NamedTuple):
    """What lies behind a frame's score."""

    scores: Mapping[str, float]
    """Each kind's score; the frame's is the highest."""
    heat: Floats
    """(rows, columns) how strange each part of the view is, on the scale of the scores."""


class Result(NamedTuple):
    """The outcome of one frame."""

    score: float | None
    """Higher is stranger and 1.0 is the alarm threshold. None while there is nothing to judge by."""
    events: tuple[Event, ...]
    health: Health
    analysed: bool
    """False for a frame that was passed over, which repeats the last score."""
    box: Box | None = None
    """Where the strangest thing is, while an incident is open and its score is high."""
    notice: str | None = None
    """A sentence for the owner, while the view is unlike all the training footage."""
    explain: Callable[[], Explanation] = lambda: Explanation({}, np.zeros((1, 1), np.float32))
    """Call it before the pipeline's next step."""
