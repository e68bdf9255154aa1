"""Joining the stretches of a recording, as if one pipeline had seen them all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, cast

from oddwatch.device.batch.pieces import HealthChange, Report, ScannedClip, shifted
from oddwatch.edge.results import Box, Event
from oddwatch.export.report.album import Album, Card

NUMBERED = ("incident", "group")
"""The fields of `Event` that each pipeline counts for itself."""
_SAME_START_S = 1.5


@dataclass
class ScannedStretch:
    """What one pipeline made of its stretch, in its own stream time and numbers."""

    pieces: list[ScannedClip]
    """From the clip in which the stretch begins to that in which it ends, even if they give no frame."""
    open_before: Sequence[Event]
    """The incidents that were open when the run-up ended."""
    open_after: Sequence[Event]


def stitched(stretches: Iterable[ScannedStretch]) -> Iterator[ScannedClip]:
    """Yield the pieces on one stream time. An incident that crosses a cut has one `new` and one `end`."""
    stitcher = _Stitcher()
    for stretch in stretches:
        yield from stitcher.add(stretch)


class _Stitcher:
    def __init__(self) -> None:
        self._counters = {name: count(1) for name in NUMBERED}
        self._status: HealthChange | None = None
        self._offset_s = 0.0
        """The stream time at the start of the latest clip."""
        self._open: list[Event] = []
        """The incidents that were open at the latest cut."""
        self._cards: dict[int, Card] = {}
        """Their cards so far."""
        # These hold for one stretch.
        self._shift_s = 0.0
        self._numbers: dict[tuple[str, int], int] = {}
        self._earlier: dict[int, Event] = {}
        """For each incident that began before the stretch, how it stood at the cut."""

    def add(self, stretch: ScannedStretch) -> list[ScannedClip]:
        first = stretch.pieces[0]
        self._shift_s, self._numbers, self._earlier = self._offset_s - first.offset_s, {}, {}
        at_cut, stale = self._cross(stretch)
        pieces = []
        for piece in stretch.pieces:
            reports = [*at_cut, *self._reports(piece.reports, stale)]
            at_cut, self._offset_s = [], piece.offset_s + self._shift_s
            times_s = piece.times_s + self._shift_s
            pieces.append(replace(piece, offset_s=self._offset_s, times_s=times_s, reports=tuple(reports)))
        self._open = [self._continued(event) for event in stretch.open_after if event.incident not in stale]
        if album := pieces[-1].album:
            self._finish_cards(album, pieces)
        return pieces

    def _cross(self, stretch: ScannedStretch) -> tuple[list[Event], set[int]]:
        """Pair the incidents on both sides of the cut, and settle those on which the pipelines disagree.

        Return the reports that this takes, and the later pipeline's incidents that are to be left out.
        """
        first = stretch.pieces[0]
        own_cut_s = next((float(p.times_s[0]) for p in stretch.pieces if len(p.times_s)), first.offset_s)
        cut_s = own_cut_s + self._shift_s
        later = {event.incident: self._shifted(event) for event in stretch.open_before}
        earlier = {event.incident: event for event in self._open}
        for before, after in _pairs(self._open, list(later.values())):
            self._earlier[after.incident] = earlier.pop(before.incident)
            del later[after.incident]
            for name in NUMBERED:
                self._numbers.setdefault((name, getattr(after, name)), getattr(before, name))

        reports = [replace(event, type="end", time=cut_s, end_time=event.time) for event in earlier.values()]
        # One that only dies down after the cut was the earlier pipeline's to report.
        ends = _ends(stretch.pieces)
        stale = {end.incident for end in ends if end.incident in later and _end_s(end) < own_cut_s}
        for incident, event in later.items():
            if incident not in stale:
                new = self._renumbered(replace(event, type="new", time=cut_s, start_time=cut_s))
                self._earlier[incident] = new
                reports.append(new)
        return reports, stale

    def _reports(self, reports: Sequence[Report], stale: set[int]) -> Iterator[Report]:
        for report in reports:
            if isinstance(report, Event):
                if report.incident not in stale:
                    yield self._continued(report)
            elif self._status is None or report[:2] != self._status[:2]:
                self._status = report
                yield shifted(report, self._shift_s)

    def _continued(self, own: Event) -> Event:
        """The event in the recording's time and numbers, with what its incident had been before the cut."""
        event, earlier = self._renumbered(self._shifted(own)), self._earlier.get(own.incident)
        if earlier is None:
            return event
        return replace(
            event,
            start_time=earlier.start_time,
            end_time=None if event.end_time is None else max(event.end_time, earlier.time),
            top_score=max(event.top_score, earlier.top_score),
            reason=earlier.reason if earlier.top_score >= event.top_score else event.reason,
            zones=tuple(dict.fromkeys((*earlier.zones, *event.zones))),
        )

    def _shifted(self, event: Event) -> Event:
        return cast(Event, shifted(event, self._shift_s))

    def _renumbered(self, event: Event) -> Event:
        numbers: dict[str, Any] = {}
        for name in NUMBERED:
            key = name, getattr(event, name)
            if key not in self._numbers:
                self._numbers[key] = next(self._counters[name])
            numbers[name] = self._numbers[key]
        return replace(event, **numbers)

    def _finish_cards(self, album: Album, pieces: Sequence[ScannedClip]) -> None:
        """Join the parts of the cards that cross a cut, and add to the album those that have ended."""
        for own, part in album.partial.items():
            incident = self._numbers.get(("incident", own))
            if incident in self._cards:
                self._cards[incident] = _joined(self._cards[incident], part)
            elif incident is not None:
                self._cards[incident] = _from_start_of(pieces, part) if own in self._earlier else part
        album.partial = {}
        for end in _ends(pieces):
            if card := self._cards.pop(end.incident, None):
                album.add(
                    replace(card, length_s=_end_s(end) - end.start_time, score=end.top_score, event=end)
                )


def _pairs(earlier: Sequence[Event], later: Sequence[Event]) -> list[tuple[Event, Event]]:
    """Match two pipelines' open incidents: by place, by start, or as the only ones of their kind."""
    kinds = Counter(event.kind for event in (*earlier, *later))
    candidates = [
        (before, after)
        for before in earlier
        for after in later
        if before.kind == after.kind
        and (
            _overlap(before.box, after.box) > 0
            or abs(before.start_time - after.start_time) <= _SAME_START_S
            or kinds[before.kind] == 2
        )
    ]
    candidates.sort(key=lambda pair: -_overlap(pair[0].box, pair[1].box))
    pairs: list[tuple[Event, Event]] = []
    for before, after in candidates:
        if not any(before is taken[0] or after is taken[1] for taken in pairs):
            pairs.append((before, after))
    return pairs


def _overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    if width <= 0 or height <= 0:
        return 0.0
    areas = sum((right - left) * (bottom - top) for left, top, right, bottom in (one, other))
    return width * height / (areas - width * height)


def _ends(pieces: Sequence[ScannedClip]) -> Iterator[Event]:
    reports = (report for piece in pieces for report in piece.reports)
    return (report for report in reports if isinstance(report, Event) and report.type == "end")


def _end_s(end: Event) -> float:
    return end.time if end.end_time is None else end.end_time


def _joined(earlier: Card, later: Card) -> Card:
    better = later if later.score > earlier.score else earlier
    category = "caught" if later.category == "caught" else earlier.category
    return replace(earlier, category=category, score=better.score, shot=better.shot)


def _from_start_of(pieces: Sequence[ScannedClip], card: Card) -> Card:
    first = next((piece for piece in pieces if len(piece.times_s)), pieces[0])
    start_s = float(first.times_s[0]) - first.offset_s if len(first.times_s) else 0.0
    return replace(card, clip=first.number, first_frame=first.first_frame, start_s=start_s)
