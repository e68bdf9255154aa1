"""Taking a report's pictures while the footage is scanned, so that nothing is decoded twice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oddwatch.device.batch.scan import Labels, Moment
from oddwatch.device.frames.pictures import to_jpeg, to_rgb
from oddwatch.edge.frames import Floats, Frame
from oddwatch.edge.results import Box, Event
from oddwatch.export.report.album import Album, Card, Shot, Verdict
from oddwatch.export.report.charts import heat_png

PICTURE_SIDE, PICTURE_BYTES = 640, 30_000
_LEAST_HEAT = 0.5
_MOST_TRAIL_POINTS = 40
_TRAIL_STEP_S = 0.4
_AT_EDGE = 0.25
"""Something half out of view makes a poor picture, so its score counts for this much in choosing one."""


@dataclass
class _Subject:
    """An open event or a label, with its best frame so far."""

    card: Card
    start_s: float
    end_s: float
    frame: Frame
    heat: Floats | None = None
    event: Event | None = None
    merit: float = -math.inf
    trail: list[tuple[int, int]] = field(default_factory=list)
    """The middles of the boxes, since they last jumped to something else."""
    pictured_trail: list[tuple[int, int]] = field(default_factory=list)
    trail_box: Box | None = None
    trail_s: float = -math.inf

    def consider(self, moment: Moment, merit: float, event: Event | None = None) -> None:
        self.end_s = moment.frame.time_s
        if merit > self.merit:
            self.merit, self.frame, self.event, self.pictured_trail = merit, moment.frame, event, self.trail
            self.heat = None if moment.result.score is None else moment.result.explain().heat

    def follow(self, box: Box, time_s: float) -> None:
        last, self.trail_box = self.trail_box, box
        if last and not (box[0] <= last[2] and last[0] <= box[2] and box[1] <= last[3] and last[1] <= box[3]):
            self.trail = []
        if not self.trail or time_s - self.trail_s >= _TRAIL_STEP_S:
            self.trail_s = time_s
            self.trail.append(((box[0] + box[2]) // 2, (box[1] + box[3]) // 2))
            if len(self.trail) > _MOST_TRAIL_POINTS:
                del self.trail[1::2]

    def shot(self) -> Shot:
        height, width = self.frame.luma.shape
        return Shot(
            to_jpeg(to_rgb(self.frame, PICTURE_SIDE), PICTURE_BYTES),
            b"" if self.heat is None else heat_png(self.heat, _LEAST_HEAT, max(float(self.heat.max()), 1.0)),
            (width, height),
            self.event.box if self.event else None,
            (self.event and self.event.path) or tuple(self.pictured_trail),
        )


class Photographer:
    """Makes a card of each event that one pipeline raises and, given `labels`, of each that it misses."""

    def __init__(self, labels: Labels | None = None) -> None:
        self._album = Album()
        self._labels = labels
        self._coming: list[tuple[int, int]] = []
        self._labelled_until, self._labelled_s = -1, -math.inf
        self._events: dict[int, _Subject] = {}
        self._uncaught: dict[tuple[int, int, int], _Subject] = {}

    def see(self, moment: Moment) -> None:
        self._end(moment.result.events)
        if self._labels is not None:
            self._see_labels(moment, self._labels)
        for event in moment.incidents:
            if event.time == moment.frame.time_s:
                self._see_event(moment, event)
        for key, label in list(self._uncaught.items()):
            over = moment.clip != key[0] or moment.number > key[2]
            # An event in a lull may yet go on, and then covers the label.
            if over and all(event.start_time > label.end_s for event in moment.incidents):
                self._file(self._uncaught.pop(key))

    def finish(self, last_events: Sequence[Event]) -> Album:
        """Take the events that the end of the footage closed."""
        self._end(last_events)
        for label in self._uncaught.values():
            self._file(label)
        return self._album

    def _see_labels(self, moment: Moment, labels: Labels) -> None:
        if moment.number == 0:
            self._coming, self._labelled_until = sorted(labels.get(moment.clip, ()), reverse=True), -1
        while self._coming and self._coming[-1][0] == moment.number:
            first, last = self._coming.pop()
            self._labelled_until = max(self._labelled_until, last)
            self._uncaught[moment.clip, first, last] = _subject(moment, "missed")
        if moment.number <= self._labelled_until:
            self._labelled_s = moment.frame.time_s
        score = moment.result.score or 0.0
        for (clip, _, last), label in self._uncaught.items():
            if clip == moment.clip and moment.number <= last:
                label.consider(moment, score)

    def _see_event(self, moment: Moment, event: Event) -> None:
        if event.incident not in self._events:
            self._events[event.incident] = _subject(moment, "event" if self._labels is None else "false")
        subject = self._events[event.incident]
        subject.follow(event.box, event.time)
        subject.consider(moment, event.score * (_AT_EDGE if _at_edge(event) else 1), event)
        if self._labelled_s >= event.start_time:
            subject.card = replace(subject.card, verdict="caught")
            self._uncaught = {
                k: label for k, label in self._uncaught.items() if label.end_s < event.start_time
            }

    def _end(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.type == "end":
                self._file(self._events.pop(event.incident), event)

    def _file(self, subject: _Subject, event: Event | None = None) -> None:
        score = event.top_score if event else subject.merit
        card = replace(subject.card, length_s=subject.end_s - subject.start_s, score=score, event=event)
        self._album.add(replace(card, shot=subject.shot()) if self._album.wants_picture(card) else card)


def _subject(moment: Moment, verdict: Verdict) -> _Subject:
    time_s = moment.frame.time_s
    card = Card(verdict, moment.clip, moment.number, time_s - moment.offset_s, 0.0, 0.0)
    return _Subject(card, time_s, time_s, moment.frame)


def _at_edge(event: Event) -> bool:
    (left, top, right, bottom), (width, height) = event.box, event.frame_size
    return min(left / width, top / height, 1 - right / width, 1 - bottom / height) < 0.03
