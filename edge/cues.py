"""A detector's raw scores on the one scale that all cues share: their rarity, with 1 at the threshold."""

from bisect import bisect

import numpy as np

from oddwatch.edge.frames import Floats, Region
from oddwatch.edge.kinds import Alarm, Detector, Finding, Kind
from oddwatch.edge.recognition import Recogniser
from oddwatch.edge.scene import Scene

RELEASE = 0.6
"""An open incident lasts while its raw score is above this share of the level that opened it."""
WARY, WARY_S = 2.0, 3600.0
"""No footage backs a threshold in an unfamiliar view. There an incident must reach `WARY` times the
level, and as many times the last incident's top, a demand that fades with this time constant."""
_CURVE_POINTS = 16
_SETTLE_S = 3.0
"""An incident is judged by the demand that it met for this long, before its own top raises that."""


class Cue:
    """One detector at work on one scene."""

    def __init__(self, kind: Kind, detector: Detector, alarm: Alarm | None, recogniser: Recogniser) -> None:
        self.kind, self.detector, self._recogniser = kind, detector, recogniser
        self._found: list[Finding] = []
        self.excused: list[Region] = []
        """The boxes in the latest picture that were strange, but like an example or a routine."""
        self._level = alarm.level if alarm else 1.0
        curve = alarm.curve if alarm and alarm.curve is not None else np.array([[0, self._level], [0, 1]])
        raws = np.union1d(curve[0], np.linspace(0, self._level, _CURVE_POINTS)[1:-1])
        scores = np.interp(raws, *curve)
        self._raws: list[float] = [*raws.tolist(), float(2 * raws[-1] - raws[-2])]
        self._scores: list[float] = (scores**detector.doubt).tolist()
        self._scores.append(float(2 * scores[-1] - scores[-2]))
        self.raw = self.score = 0.0
        """Of the latest picture. The first is what the threshold is set from."""
        self.is_high = False
        """Whether the score could open an incident, or keep one open."""
        self.raised_s: float | None = None
        """Since when it has had a part in an open incident. The incident tracker sets it."""
        self._record, self._demand = 0.0, 1.0
        self.set_sensitivity(1.0)

    def take_over(self, earlier: "Cue") -> None:
        """Go on from the cue of this kind in the bundle before."""
        self.raised_s, self._record = earlier.raised_s, earlier._record
        self.detector.take_over(earlier.detector)

    def set_sensitivity(self, sensitivity: float) -> None:
        """Multiply scores by this."""
        self._sensitivity = sensitivity
        self._opens_at = _interpolate(1 / sensitivity, self._scores, self._raws)

    def step(self, scene: Scene, time_s: float, familiar: bool) -> None:
        """Score the scene's latest picture."""
        raw = self.detector.score(scene)
        if familiar:
            self._record, self._demand = 0.0, 1.0
        else:
            self._raise_demand(raw, time_s, scene.interval_s)
        least = RELEASE * self._opens_at * self._demand
        self._found, self.excused = [], []
        if raw >= least:
            self._found = self._unexcused(self.detector.findings(least))
            # An excused thing still shows in the score, well under the threshold.
            raw = max((finding.score for finding in self._found), default=least / 2)
        self.raw = raw / self._demand
        self.score = self.scaled(raw) if raw else 0.0
        self.is_high = self.raw >= self._opens_at * (1 if self.raised_s is None else RELEASE)

    def scaled(self, raw: float) -> float:
        """Return the score for one of the detector's raw scores."""
        return self._sensitivity * _interpolate(raw / self._demand, self._raws, self._scores)

    def findings(self) -> list[Finding]:
        """Return each place where the latest score is high enough to keep an incident open."""
        return self._found

    def _unexcused(self, findings: list[Finding]) -> list[Finding]:
        recogniser, left = self._recogniser, []
        for finding in findings:
            sighting = recogniser.describe(finding, self.detector.moves)
            if not recogniser.excuses(finding.box, sighting, self.kind.event == "presence"):
                left.append(finding._replace(sighting=sighting))
            else:
                self.excused.append(finding.box)
        return left

    def heat(self, cells: tuple[int, int]) -> Floats:
        """Return how strange each cell is, as its share of the latest score."""
        if not self.raw:
            return np.zeros(cells, np.float32)
        return self.detector.heat(cells) * (self.score / (self.raw * self._demand))

    def _raise_demand(self, raw: float, time_s: float, interval_s: float) -> None:
        self._record *= 1 - interval_s / WARY_S
        if self.raised_s is not None:
            self._record = max(self._record, raw / self._level)
        if self.raised_s is None or time_s - self.raised_s > _SETTLE_S:
            self._demand = WARY * max(self._record, 1)


def _interpolate(x: float, xs: list[float], ys: list[float]) -> float:
    """Follow a rising line of points, and its last piece beyond them. NumPy takes ten times as long."""
    right = bisect(xs, x, 1, len(xs) - 1)
    slope = (ys[right] - ys[right - 1]) / (xs[right] - xs[right - 1])
    return ys[right] + slope * (x - xs[right])
