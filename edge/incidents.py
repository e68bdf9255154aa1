"""From a detector's scores to incidents that open, update and close."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap

from oddwatch.edge.actions.classifier import ActionClassifier
from oddwatch.edge.areas import Zones
from oddwatch.edge.frames import Floats, Region
from oddwatch.edge.kinds import JUDGE_EVERY_S, Detector
from oddwatch.edge.results import Event
from oddwatch.edge.scene import Scene

RELEASE = 0.6
"""An open incident lasts while its score is above this."""
HOLD_S = 3.0
"""A shorter lull does not end an incident."""
UPDATE_S = 1.0
WARY, WARY_S = 2.0, 3600.0
"""No footage backs a threshold in an unfamiliar view. There an incident must score `WARY` times the
threshold, and as many times the last incident's top, a demand that fades with this time constant."""


class IncidentTracker:
    """Follows one kind's scores with hysteresis. At most one of its incidents is open at a time."""

    def __init__(self, kind: str, scene: Scene, numbers: Iterator[int]) -> None:
        self.kind, self._scene, self._numbers = kind, scene, numbers
        self.score, self._sensitivity, self._raw = 0.0, 1.0, 0.0
        self.open: Event | None = None
        """The open incident as it stood when its score was last high."""
        self._reported_s, self._record, self._bar = 0.0, 0.0, WARY
        self._named_s, self._votes = 0.0, Counter[str]()

    def use(self, detector: Detector, zones: Zones, classifier: ActionClassifier | None) -> None:
        """Go on with these. An open incident stays open."""
        self.detector, self._zones, self._classifier = detector, zones, classifier

    @property
    def level_to_raise(self) -> float:
        """The highest level at which the latest picture would open an incident, at a sensitivity of 1."""
        return self.score / self._sensitivity * self.detector.level

    def heat(self) -> Floats:
        """Return the score of each cell."""
        heat = self.detector.heat(self._scene.view.cells, self._raw)
        return heat * (self._sensitivity / self.detector.level)

    def step(self, time_s: float, familiar: bool, sensitivity: float) -> Event | None:
        """Score the scene, and return the report that is due, if any."""
        self._raw = self.detector.score(self._scene)
        score, earlier = self._raw / self.detector.level, self.open
        if familiar:
            self._record = 0.0
        else:
            self._record *= 1 - self._scene.interval_s / WARY_S
            if earlier:
                self._record = max(self._record, score)
            if not earlier or time_s - earlier.start_time > HOLD_S:
                self._bar = WARY * max(self._record, 1)
            score /= self._bar
        self.score, self._sensitivity = score * sensitivity, sensitivity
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
            kind=self.kind,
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
        if not self._classifier:
            return None
        if fresh:
            self._votes.clear()
        if fresh or time_s - self._named_s >= JUDGE_EVERY_S:
            self._named_s = time_s
            if found := self._classifier.classify(box):
                self._votes[found.action] += 1
        return self._votes.most_common(1)[0][0] if self._votes else None
