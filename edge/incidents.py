"""From the cues' findings to incidents that open, update and end, each at its own place."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np

from oddwatch.edge.actions.classifier import ActionClassifier
from oddwatch.edge.areas import Zones, cells_under, gap
from oddwatch.edge.cues import Cue
from oddwatch.edge.frames import Region
from oddwatch.edge.kinds import JUDGE_EVERY_S, Finding
from oddwatch.edge.results import Event
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracing import Tracer

HOLD_S = 3.0
"""A shorter lull does not end an incident."""
UPDATE_S = 1.0
NEAR = 0.08
"""Boxes closer than this share of the view's width are at one place."""
TRAVEL = 0.2
"""How many widths of the view something that moves may cover in each second of a lull."""
GROUP_S = 20.0
"""An incident belongs to the same happening as one that began or moved at its place this recently,
or as one that has only just begun anywhere, as when a crowd scatters."""
LONGEST_GROUP_S = 300.0
"""Later, an incident begins another happening. Otherwise a busy spot would be told of once, for ever."""


@dataclass(eq=False)
class _Incident:
    """An open incident as it stood when its score was last high."""

    event: Event
    finding: Finding
    cue: Cue
    reported_s: float = -math.inf
    named_s: float = -math.inf
    actions: Counter[str] = field(default_factory=Counter)
    tracer: Tracer = field(default_factory=Tracer)


class IncidentTracker:
    """Follows the findings of all cues in one scene, with hysteresis. Cues of one kind share incidents."""

    def __init__(self, scene: Scene, numbers: "itertools.count[int]") -> None:
        self._scene, self._numbers = scene, numbers
        self._open: list[_Incident] = []
        self._judged_s = -math.inf
        self._visited_s = np.full(scene.view.cells, -math.inf)
        self._visitor = np.zeros(scene.view.cells, np.int64)
        """When an incident last began or moved at each cell, and its group."""
        self._began_s: dict[int, float] = {}
        """When each group began that can still be joined."""

    def use(
        self, cues: Sequence[Cue], zones: Zones, classifier: ActionClassifier | None, time_s: float
    ) -> tuple[Event, ...]:
        """Go on with these. Return the ends of the incidents whose kind is gone."""
        self._cues, self._zones, self._classifier = cues, zones, classifier
        kinds = {cue.kind.event for cue in cues}
        return self._end([each for each in self._open if each.event.kind not in kinds], time_s, True)

    @property
    def open(self) -> list[Event]:
        """Each as it stood when its score was last high."""
        return [incident.event for incident in self._open]

    def step(self, time_s: float) -> tuple[Event, ...]:
        """Take in the cues' latest scores, and return the reports that are due."""
        self._judged_s, reports = time_s, []
        found = [(cue, finding) for cue in self._cues if cue.is_high for finding in cue.findings()]
        # The strongest finding at a place speaks for it. One that gives way to other kinds comes after them.
        found.sort(key=lambda pair: (pair[0].detector.gives_way, -pair[0].scaled(pair[1].score)))
        for cue, finding in found:
            if report := self._take(cue, finding, time_s):
                reports.append(report)
        if not self._open:
            return ()
        over = [incident for incident in self._open if time_s - incident.event.time >= HOLD_S]
        return (*reports, *self._end(over, time_s, False))

    def close(self, time_s: float) -> tuple[Event, ...]:
        """End every incident, as when the stream stops, and forget the happenings."""
        self._visited_s[:] = -math.inf
        return self._end(list(self._open), time_s, True)

    def _end(self, incidents: Iterable[_Incident], time_s: float, cut_off: bool) -> tuple[Event, ...]:
        ends = []
        for incident in incidents:
            self._open.remove(incident)
            last = incident.event
            # One that had already died down was not interrupted.
            still_high = last.time == self._judged_s
            score = last.score if still_high else min(incident.cue.score, last.score)
            ending = replace(last, type="end", time=time_s, end_time=last.time, score=score)
            ends.append(replace(ending, interrupted=cut_off and still_high, trace=incident.tracer.trace()))
        for cue in self._cues if ends else ():
            if not any(incident.event.kind == cue.kind.event for incident in self._open):
                cue.raised_s = None
        return tuple(ends)

    def _take(self, cue: Cue, finding: Finding, time_s: float) -> Event | None:
        score = cue.scaled(finding.score)
        nearby = self._near(finding.box, time_s)
        alike = (each for each in nearby if each.event.kind == cue.kind.event)
        if incident := next((each for each in alike if each.finding.subject == finding.subject), None):
            if incident.event.time == time_s:
                incident.tracer.add(finding, self._scene)
                return None
        elif cue.detector.gives_way and (moving := [each for each in nearby if each.cue.detector.moves]):
            moving[0].tracer.add(finding, self._scene)
            return None
        elif score < 1:
            return None
        else:
            incident = self._begin(cue, finding, time_s)
        return self._update(incident, cue, finding, score, time_s)

    def _near(self, box: Region, time_s: float) -> list[_Incident]:
        """Return the open incidents that may be about what is in the box, the nearest first."""
        gaps = []
        for incident in self._open:
            lull_s = (time_s - incident.event.time) * incident.cue.detector.moves
            distance = gap(box, incident.finding.box)
            if distance <= self._scene.view.width * (NEAR + TRAVEL * lull_s):
                gaps.append((distance, incident))
        return [incident for _, incident in sorted(gaps, key=lambda pair: pair[0])]

    def _begin(self, cue: Cue, finding: Finding, time_s: float) -> _Incident:
        number, margin = next(self._numbers), NEAR * self._scene.view.width / 2
        left, top, right, bottom = finding.box
        around = cells_under((left - margin, top - margin, right + margin, bottom + margin))
        visited_s, group = self._visited_s[around], number
        if visited_s.max(initial=-math.inf) >= time_s - GROUP_S:
            group = int(self._visitor[around].flat[visited_s.argmax()])
        elif self._open and time_s - self._open[-1].event.start_time < HOLD_S:
            group = self._open[-1].event.group
        self._began_s = {each: s for each, s in self._began_s.items() if 0 <= time_s - s < LONGEST_GROUP_S}
        if group not in self._began_s:
            group, self._began_s[number] = number, time_s
        size = self._scene.scaler.source_size
        event = Event(
            "new", number, cue.kind.event, time_s, time_s, None, 0, 0, (0, 0, 0, 0), size, group=group
        )
        self._open.append(_Incident(event, finding, cue))
        return self._open[-1]

    def _update(
        self, incident: _Incident, cue: Cue, finding: Finding, score: float, time_s: float
    ) -> Event | None:
        earlier, in_source = incident.event, self._scene.in_source
        is_new = earlier.start_time == time_s
        incident.cue, incident.finding = cue, finding
        incident.tracer.add(finding, self._scene)
        incident.event = event = Event(
            type="new" if is_new else "update",
            incident=earlier.incident,
            kind=earlier.kind,
            time=time_s,
            start_time=earlier.start_time,
            end_time=None,
            score=score,
            top_score=max(score, earlier.top_score),
            box=(*in_source(*finding.box[:2]), *in_source(*finding.box[2:])),
            frame_size=self._scene.scaler.source_size,
            zones=tuple(dict.fromkeys((*earlier.zones, *self._zones.around(finding.box)))),
            reason=earlier.reason if earlier.top_score >= score else finding.reason(),
            action=finding.action or self._action(incident, time_s),
            path=None if finding.path is None else tuple(starmap(in_source, finding.path.tolist())),
            group=earlier.group,
        )
        if cue.raised_s is None:
            cue.raised_s = time_s
        if is_new or cue.detector.moves:
            cells = cells_under(finding.box)
            self._visited_s[cells], self._visitor[cells] = time_s, event.group
        # A long incident is reported ever more rarely, but entering a zone is news at once.
        pause_s = max(UPDATE_S, (time_s - event.start_time) / 10)
        if time_s - incident.reported_s < pause_s and event.zones == earlier.zones:
            return None
        incident.reported_s = time_s
        return replace(event, trace=incident.tracer.trace())

    def _action(self, incident: _Incident, time_s: float) -> str | None:
        """Return what the incident's region has most often looked like."""
        if self._classifier and time_s - incident.named_s >= JUDGE_EVERY_S:
            incident.named_s = time_s
            if found := self._classifier.classify(incident.finding.box):
                incident.actions[found.action] += 1
        return incident.actions.most_common(1)[0][0] if incident.actions else None
