"""Summing up a scan for its report, piece by piece."""

from collections.abc import Iterable, Iterator

import numpy as np

from oddwatch.device.batch.scan import HealthChange, Labels, ScannedClip
from oddwatch.export.report.review import MOST_FAULTS, Fault, Review, Stretch

_FIRST_INTERVAL_S = 0.1


def reviewed(pieces: Iterable[ScannedClip], review: Review, labels: Labels) -> Iterator[ScannedClip]:
    """Pass the pieces on, adding each to `review`."""
    reviewer = _Reviewer(review, labels)
    for piece in pieces:
        reviewer.add(piece)
        yield piece
    reviewer.end_fault(review.length_s)


class _Reviewer:
    def __init__(self, review: Review, labels: Labels) -> None:
        self._review, self._labels = review, labels
        self._shift_s = 0.0
        self._fault: Fault | None = None

    def add(self, piece: ScannedClip) -> None:
        review = self._review
        if piece.number not in review.clips:
            # Stream time starts again with each clip, unless the clips are one recording.
            if piece.offset_s == 0:
                self._shift_s = review.length_s
            review.clips[piece.number] = Stretch(piece.name, self._shift_s + piece.offset_s)
        if len(piece.times_s):
            self._add_frames(piece)
        for report in piece.reports:
            if isinstance(report, HealthChange):
                self._change_health(piece, report)
            elif report.end_time is not None:
                review.timeline.mark(
                    "event", self._shift_s + report.start_time, self._shift_s + report.end_time
                )
        if piece.album:
            review.album.merge(piece.album)

    def end_fault(self, time_s: float) -> None:
        review, fault, self._fault = self._review, self._fault, None
        if fault:
            start_s = review.clips[fault.clip].start_s + fault.start_s
            review.timeline.mark("fault", start_s, time_s)
            review.fault_count += 1
            if len(review.faults) < MOST_FAULTS:
                review.faults.append(fault._replace(length_s=time_s - start_s))

    def _add_frames(self, piece: ScannedClip) -> None:
        review, times_s = self._review, piece.times_s + self._shift_s
        review.timeline.add_scores(times_s, piece.scores)
        interval_s = np.median(np.diff(times_s)) if len(times_s) > 1 else _FIRST_INTERVAL_S
        review.length_s = float(times_s[-1] + interval_s)
        review.unread.discard(piece.name)
        review.frames += len(times_s)
        review.healthy_frames += int(piece.healthy.sum())
        review.damaged_frames += piece.damaged_frames
        for first, last in self._labels.get(piece.number, ()):
            labelled_s = times_s[max(first - piece.first_frame, 0) : max(last + 1 - piece.first_frame, 0)]
            if len(labelled_s):
                review.timeline.mark("label", labelled_s[0], labelled_s[-1] + interval_s)

    def _change_health(self, piece: ScannedClip, change: HealthChange) -> None:
        if change.notice:
            self._review.notices[change.notice] += 1
        if self._fault and self._fault.health == change.health:
            return
        self.end_fault(self._shift_s + change.time_s)
        if change.health not in ("ok", "starting"):
            self._fault = Fault(change.health, piece.number, change.time_s - piece.offset_s, 0.0)
