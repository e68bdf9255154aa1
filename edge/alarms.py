"""From a detector's scores to incidents that open, update and close."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import starmap
from typing import NamedTuple, Protocol

import numpy as np

from oddwatch.edge.areas import Zones
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.results import Event, Kind
from oddwatch.edge.scene import Scene
from oddwatch.kernels.flow import CELL

RELEASE = 0.6
"""An open incident lasts while its score is above this."""
HOLD_S = 3.0
"""A shorter lull does not end an incident."""
UPDATE_S = 1.0
GLIMPSE_S = 0.45
"""How often tracks and actions are judged."""
Region = tuple[float, float, float, float]
"""Left, top, right and bottom in working pixels."""
WARY, WARY_S = 2.0, 3600.0
"""No footage backs a threshold in an unfamiliar view. There an incident must score `WARY` times the
threshold, and as many times the last incident's top, a demand that fades with this time constant."""


@dataclass(frozen=True, eq=False)
class Alarm:
    """A detector's threshold, with the evidence that it was set from."""

    level: float
    """The detector's raw score that is reported as 1.0."""
    peaks: Floats
    """(n,) the highest raw scores of separate incidents in held-out footage, highest first."""
    seconds: float
    """How much held-out footage there was."""

    def __post_init__(self) -> None:
        if not (0 < self.level < np.inf and 0 <= self.seconds < np.inf and self.peaks.ndim == 1):
            raise ValueError("an alarm needs a positive level, a length of footage and a list of peaks")


class Finding(NamedTuple):
    """What a detector is reacting to, in working pixels."""

    box: Region
    reason: str
    path: Doubles | None = None
    """(points, 2) x and y."""
    action: str | None = None


def paint(heat: Floats, box: Region, score: float) -> Floats:
    """Set the cells under a box to a score."""
    left, top, right, bottom = (max(round(edge / CELL), 0) for edge in box)
    heat[top:bottom, left:right] = score
    return heat


class Detector(Protocol):
    """One way of judging a scene."""

    kind: Kind
    level: float

    def score(self, scene: Scene) -> float:
        """Return the raw score of the scene's latest picture."""

    def finding(self) -> Finding:
        """Say what the latest score is about."""

    def heat(self) -> Floats:
        """Return the raw score of each cell."""

    def forget(self) -> None:
        """Drop what depends on the latest pictures, keeping what was learned."""


class Watch:
    """Follows one detector with hysteresis. At most one of its incidents is open at a time."""

    def __init__(
        self,
        detector: Detector,
        scene: Scene,
        zones: Zones,
        numbers: Iterator[int],
        name_action: Callable[[Region], str | None] | None,
    ) -> None:
        self._name_action, self._named_s, self._votes = name_action, 0.0, Counter[str]()
        self.detector, self._scene, self._zones, self._numbers = detector, scene, zones, numbers
        self.score, self.sensitivity = 0.0, 1.0
        self.open: Event | None = None
        """The open incident as it stood when its score was last high."""
        self._reported_s, self._record, self._bar = 0.0, 0.0, WARY

    def step(self, time_s: float, *, familiar: bool, sensitivity: float = 1.0) -> Event | None:
        """Score the scene, and return the report that is due, if any."""
        score, earlier = self.detector.score(self._scene) / self.detector.level, self.open
        if familiar:
            self._record = 0.0
        else:
            self._record *= 1 - self._scene.interval_s / WARY_S
            if earlier:
                self._record = max(self._record, score)
            if not earlier or time_s - earlier.start_time > HOLD_S:
                self._bar = WARY * max(self._record, 1)
            score /= self._bar
        self.score, self.sensitivity = score * sensitivity, sensitivity
        if self.score < (RELEASE if earlier else 1):
            return (
                self.close(time_s, interrupted=False) if earlier and time_s - earlier.time >= HOLD_S else None
            )
        self.open = self._describe(earlier, time_s)
        # A long incident is reported ever more rarely, but entering a zone is news at once.
        pause_s = max(UPDATE_S, (time_s - self.open.start_time) / 10)
        if earlier and time_s - self._reported_s < pause_s and self.open.zones == earlier.zones:
            return None
        self._reported_s = time_s
        return self.open

    def close(self, time_s: float, *, interrupted: bool) -> Event | None:
        """End the open incident, if there is one. One that had already died down was not interrupted."""
        last, self.open = self.open, None
        if last is None:
            return None
        cut_short = interrupted and self.score >= RELEASE
        return replace(
            last, type="end", time=time_s, end_time=last.time, score=self.score, interrupted=cut_short
        )

    def _describe(self, earlier: Event | None, time_s: float) -> Event:
        finding = self.detector.finding()
        zones = (*(earlier.zones if earlier else ()), *self._zones.around(finding.box))
        return Event(
            type="update" if earlier else "new",
            incident=earlier.incident if earlier else next(self._numbers),
            kind=self.detector.kind,
            time=time_s,
            start_time=earlier.start_time if earlier else time_s,
            end_time=None,
            score=self.score,
            top_score=max(self.score, earlier.top_score if earlier else 0),
            box=(*self._scene.in_source(*finding.box[:2]), *self._scene.in_source(*finding.box[2:])),
            frame_size=self._scene.scaler.source_size,
            zones=tuple(dict.fromkeys(zones)),
            reason=earlier.reason if earlier and earlier.top_score >= self.score else finding.reason,
            action=finding.action or self._action(finding.box, time_s, fresh=not earlier),
            path=None
            if finding.path is None
            else tuple(starmap(self._scene.in_source, finding.path.tolist())),
        )

    def _action(self, box: Region, time_s: float, *, fresh: bool) -> str | None:
        """Return what the incident's region has most often looked like."""
        if not self._name_action:
            return None
        if fresh:
            self._votes.clear()
        if fresh or time_s - self._named_s >= GLIMPSE_S:
            self._named_s = time_s
            if action := self._name_action(box):
                self._votes[action] += 1
        return self._votes.most_common(1)[0][0] if self._votes else None
