"""Taking a report's pictures while the footage is scanned."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oddwatch.device.batch.pieces import Labels, ScannedFrame
from oddwatch.device.frames.pictures import to_jpeg, to_rgb
from oddwatch.edge.frames import Floats, Frame
from oddwatch.edge.results import Box, Event
from oddwatch.export.report.album import VIDEO_AFTER_S, VIDEO_BEFORE_S, Album, Card, Category, Instant, Shot
from oddwatch.export.report.charts import heat_png

PICTURE_SIDE, PICTURE_BYTES = 640, 30_000
_LEAST_HEAT = 0.5
_MOST_TRAIL_POINTS = 40
_TRAIL_STEP_S = 0.4
_AT_EDGE = 0.25
"""Something half out of view makes a poor picture, so its score counts for this much in choosing one."""


@dataclass
class _OpenCard:
    """An open event or a label, with its best frame so far."""

    card: Card
    start_s: float
    end_s: float
    frame: Frame
    taken: Instant
    heat: Floats | None = None
    event: Event | None = None
    merit: float = -math.inf
    trail: list[tuple[int, int]] = field(default_factory=list)
    """The middles of the boxes, since they last jumped to something else."""
    pictured_trail: list[tuple[int, int]] = field(default_factory=list)
    trail_box: Box | None = None
    trail_s: float = -math.inf
    recent_boxes: deque[tuple[float, Box]] = field(default_factory=deque)
    pictured_boxes: list[tuple[float, Box]] = field(default_factory=list)
    """Those around the best frame. Both have stream times."""

    def consider(self, scanned: ScannedFrame, merit: float, event: Event | None = None) -> None:
        self.end_s = scanned.frame.time_s
        if merit > self.merit:
            self.merit, self.frame, self.event, self.pictured_trail = merit, scanned.frame, event, self.trail
            self.taken, self.pictured_boxes = _instant(scanned), list(self.recent_boxes)
            self.heat = None if scanned.result.score is None else scanned.result.explain().heat

    def follow(self, box: Box, time_s: float) -> None:
        self.recent_boxes.append((time_s, box))
        while self.recent_boxes[0][0] < time_s - VIDEO_BEFORE_S:
            self.recent_boxes.popleft()
        if time_s <= self.frame.time_s + VIDEO_AFTER_S:
            self.pictured_boxes.append((time_s, box))
        last, self.trail_box = self.trail_box, box
        if last and not (box[0] <= last[2] and last[0] <= box[2] and box[1] <= last[3] and last[1] <= box[3]):
            self.trail = []
        if not self.trail or time_s - self.trail_s >= _TRAIL_STEP_S:
            self.trail_s = time_s
            self.trail.append(((box[0] + box[2]) // 2, (box[1] + box[3]) // 2))
            if len(self.trail) > _MOST_TRAIL_POINTS:
                del self.trail[1::2]

    def part(self) -> Card:
        """The card of an incident that crosses a cut. Its score is the merit of its picture."""
        return replace(self.card, score=self.merit, shot=self.shot())

    def shot(self) -> Shot:
        height, width = self.frame.luma.shape
        return Shot(
            self.taken,
            picture_of(self.frame),
            b"" if self.heat is None else heat_png(self.heat, _LEAST_HEAT, max(float(self.heat.max()), 1.0)),
            (width, height),
            self.event.box if self.event else None,
            (self.event and self.event.path) or tuple(self.pictured_trail),
            tuple((time_s - self.frame.time_s, box) for time_s, box in self.pictured_boxes),
        )


class CardMaker:
    """Makes a card of each event that one pipeline raises and, given `labels`, of each that it misses."""

    def __init__(self, labels: Labels | None = None) -> None:
        self._album = Album()
        self._labels = labels
        self._coming: list[tuple[int, int]] = []
        self._labelled_until, self._labelled_s = -1, -math.inf
        self._events: dict[int, _OpenCard] = {}
        self._uncaught: dict[tuple[int, int, int], _OpenCard] = {}
        self._inherited: set[int] = set()

    def add(self, scanned: ScannedFrame) -> None:
        self._end(scanned.result.events)
        if self._labels is not None:
            self._add_labels(scanned, self._labels)
        for event in scanned.incidents:
            if event.time == scanned.frame.time_s:
                self._add_event(scanned, event)
        for key, label in list(self._uncaught.items()):
            over = scanned.clip != key[0] or scanned.number > key[2]
            # An event in a lull may yet go on, and then covers the label.
            if over and all(event.start_time > label.end_s for event in scanned.incidents):
                self._close(self._uncaught.pop(key))

    def end_run_up(self) -> None:
        """Drop the cards made so far, which belong to the stretch before."""
        self._album, self._inherited = Album(), set(self._events)

    def hand_over(self) -> Album:
        """Stop at a cut. The next stretch sees the undecided labels in its run-up, and judges them."""
        for incident, opened in self._events.items():
            self._album.partial[incident] = opened.part()
        return self._album

    def finish(self, last_events: Sequence[Event]) -> Album:
        """Take the events that the end of the footage closed."""
        self._end(last_events)
        for label in self._uncaught.values():
            self._close(label)
        return self._album

    def _add_labels(self, scanned: ScannedFrame, labels: Labels) -> None:
        if scanned.number == 0:
            self._coming, self._labelled_until = sorted(labels.get(scanned.clip, ()), reverse=True), -1
        while self._coming and self._coming[-1][0] == scanned.number:
            first, last = self._coming.pop()
            self._labelled_until = max(self._labelled_until, last)
            self._uncaught[scanned.clip, first, last] = _open_card(scanned, "missed")
        if scanned.number <= self._labelled_until:
            self._labelled_s = scanned.frame.time_s
        score = scanned.result.score or 0.0
        for (clip, _, last), label in self._uncaught.items():
            if clip == scanned.clip and scanned.number <= last:
                label.consider(scanned, score)

    def _add_event(self, scanned: ScannedFrame, event: Event) -> None:
        if event.incident not in self._events:
            self._events[event.incident] = _open_card(scanned, "event" if self._labels is None else "false")
        opened = self._events[event.incident]
        opened.follow(event.box, event.time)
        opened.consider(scanned, event.score * (_AT_EDGE if _at_edge(event) else 1), event)
        if self._labelled_s >= event.start_time:
            opened.card = replace(opened.card, category="caught")
            self._uncaught = {
                k: label for k, label in self._uncaught.items() if label.end_s < event.start_time
            }

    def _end(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.type != "end":
                continue
            opened = self._events.pop(event.incident)
            if event.incident in self._inherited:
                self._album.partial[event.incident] = opened.part()
            else:
                self._close(opened, event)

    def _close(self, opened: _OpenCard, event: Event | None = None) -> None:
        score = event.top_score if event else opened.merit
        card = replace(opened.card, length_s=opened.end_s - opened.start_s, score=score, event=event)
        self._album.add(replace(card, shot=opened.shot()) if self._album.wants_picture(card) else card)


def picture_of(frame: Frame) -> bytes:
    """A JPEG for a report."""
    return to_jpeg(to_rgb(frame, PICTURE_SIDE), PICTURE_BYTES)


def _instant(scanned: ScannedFrame) -> Instant:
    return Instant(scanned.clip, scanned.number, scanned.frame.time_s - scanned.offset_s)


def _open_card(scanned: ScannedFrame, category: Category) -> _OpenCard:
    time_s, began = scanned.frame.time_s, _instant(scanned)
    return _OpenCard(Card(category, *began, 0.0, 0.0), time_s, time_s, scanned.frame, began)


def _at_edge(event: Event) -> bool:
    (left, top, right, bottom), (width, height) = event.box, event.frame_size
    return min(left / width, top / height, 1 - right / width, 1 - bottom / height) < 0.03
