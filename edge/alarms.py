"""From a detector's scores to incidents that open, update and close."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from oddwatch.edge.frames import Floats
from oddwatch.edge.results import Box, Event, Kind
from oddwatch.edge.scene import Scene

RELEASE = 0.6
"""An open incident lasts while its score is above this."""
HOLD_S = 3.0
"""A shorter lull does not end an incident."""
UPDATE_S = 1.0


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

    box: tuple[float, float, float, float]
    reason: str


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

    def __init__(self, detector: Detector, scene: Scene, numbers: Iterator[int]) -> None:
        self.detector, self._scene, self._numbers = detector, scene, numbers
        self.score = 0.0
        self.open: Event | None = None
        """The open incident as it stood when its score was last high."""
        self._reported_s = 0.0

    def step(self, time_s: float) -> Event | None:
        """Score the scene, and return the report that is due, if any."""
        self.score = score = self.detector.score(self._scene) / self.detector.level
        if self.open is None:
            if score < 1:
                return None
            finding, size = self.detector.finding(), self._scene.scaler.source_size
            self.open = Event(
                "new", next(self._numbers), self.detector.kind, time_s, time_s, None, score, score,
                self._in_source(finding), size, reason=finding.reason,
            )  # fmt: skip
        elif score >= RELEASE:
            finding, top = self.detector.finding(), self.open.top_score
            self.open = replace(
                self.open,
                type="update",
                time=time_s,
                score=score,
                top_score=max(top, score),
                box=self._in_source(finding),
                frame_size=self._scene.scaler.source_size,
                reason=finding.reason if score > top else self.open.reason,
            )
            # A long incident is reported ever more rarely.
            if time_s - self._reported_s < max(UPDATE_S, (time_s - self.open.start_time) / 10):
                return None
        else:
            return self.close(time_s, interrupted=False) if time_s - self.open.time >= HOLD_S else None
        self._reported_s = time_s
        return self.open

    def close(self, time_s: float, *, interrupted: bool) -> Event | None:
        """End the open incident, if there is one. One that had already died down was not interrupted."""
        last, self.open = self.open, None
        if last is None:
            return None
        cut_short = interrupted and time_s - last.time < UPDATE_S
        return replace(
            last, type="end", time=time_s, end_time=last.time, score=self.score, interrupted=cut_short
        )

    def _in_source(self, finding: Finding) -> Box:
        view, (width, height) = self._scene.view, self._scene.scaler.source_size
        left, top, right, bottom = finding.box
        across, down = width / view.width, height / view.height
        return (
            max(round(left * across), 0),
            max(round(top * down), 0),
            min(round(right * across), width),
            min(round(bottom * down), height),
        )
