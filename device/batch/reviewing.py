"""Summing up a scan for its report, piece by piece."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oddwatch.device.batch.pieces import HealthChange, Labels, ScannedClip
from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import join
from oddwatch.export.report.review import MOST_FAULTS, MOST_GAPS, Fault, Gap, Review
from oddwatch.export.report.time_axis import PlacedClip

_FIRST_INTERVAL_S = 0.1
_LEAST_GAP_S = 3.0
"""Names give whole seconds, so clips that follow each other may seem this far apart."""


def reviewed(pieces: Iterable[ScannedClip], review: Review, labels: Labels) -> Iterator[ScannedClip]:
    """Pass the pieces on, adding each to `review`."""
    reviewer = _Reviewer(review, labels)
    for piece in pieces:
        reviewer.add(piece)
        yield piece
    reviewer.end_fault(review.length_s)


def widest_gap_s(clips: Sequence[VideoClip]) -> float:
    """The width at which the gaps between recordings would take half of the timeline."""
    recordings, total_s = join(clips), 0.0
    for recording in recordings:
        first, last = recording.clips[0], recording.clips[-1]
        if first.start_s is not None and last.start_s is not None:
            total_s += last.start_s - first.start_s + last.stated_length_s()
    return total_s / max(len(recordings) - 1, 1)


class _Reviewer:
    def __init__(self, review: Review, labels: Labels) -> None:
        self._review, self._labels = review, labels
        self._shift_s = 0.0
        """From stream time to the timeline. It changes with each recording, and at each gap."""
        self._earlier_shift_s = self._shifted_at_s = 0.0
        self._recording: int | None = None
        self._latest: PlacedClip | None = None
        self._fault: Fault | None = None

    def add(self, piece: ScannedClip) -> None:
        review = self._review
        if piece.number not in review.clips:
            self._place(piece)
        if len(piece.times_s):
            self._add_frames(piece)
        for report in piece.reports:
            if isinstance(report, HealthChange):
                self._change_health(piece, report)
            elif report.end_time is not None:
                # An incident that a gap cut short is reported after the gap.
                shift_s = self._shift_s if report.end_time >= self._shifted_at_s else self._earlier_shift_s
                review.timeline.mark("event", shift_s + report.start_time, shift_s + report.end_time)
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

    def _place(self, piece: ScannedClip) -> None:
        review, gap = self._review, self._gap_before(piece)
        if gap or piece.recording != self._recording:
            self.end_fault(review.length_s)
            if gap:
                self._add_gap(gap)
            self._earlier_shift_s, self._shifted_at_s = self._shift_s, piece.offset_s
            self._shift_s, self._recording = review.length_s - piece.offset_s, piece.recording
        self._latest = PlacedClip(piece.name, self._shift_s + piece.offset_s, piece.wall_s)
        review.clips[piece.number] = self._latest

    def _add_gap(self, gap: Gap) -> None:
        review, width_s = self._review, min(gap.length_s, self._review.widest_gap_s)
        review.timeline.mark("gap", review.length_s, review.length_s + width_s)
        review.length_s += width_s
        review.shortened_gaps |= width_s < gap.length_s
        review.gap_count += 1
        if len(review.gaps) < MOST_GAPS:
            review.gaps.append(gap)

    def _gap_before(self, piece: ScannedClip) -> Gap | None:
        if self._latest is None or self._latest.wall_s is None or piece.wall_s is None:
            return None
        ended_s = self._latest.wall_s + self._latest.length_s
        return Gap(ended_s, piece.wall_s - ended_s) if piece.wall_s - ended_s >= _LEAST_GAP_S else None

    def _add_frames(self, piece: ScannedClip) -> None:
        review, times_s = self._review, piece.times_s + self._shift_s
        review.timeline.add_scores(times_s, piece.scores)
        interval_s = np.median(np.diff(times_s)) if len(times_s) > 1 else _FIRST_INTERVAL_S
        review.length_s = float(times_s[-1] + interval_s)
        clip = review.clips[piece.number]
        clip.length_s = review.length_s - clip.start_s
        review.unread.discard(piece.name)
        review.frames += len(times_s)
        review.healthy_frames += int(piece.healthy.sum())
        if review.first_scored_clip is None and piece.healthy.any():
            review.first_scored_clip = piece.number
        review.damaged_frames += piece.damaged_frames
        for first, last in self._labels.get(piece.number, ()):
            labelled_s = times_s[max(first - piece.first_frame, 0) : max(last + 1 - piece.first_frame, 0)]
            if len(labelled_s):
                review.timeline.mark("label", labelled_s[0], labelled_s[-1] + interval_s)

    def _change_health(self, piece: ScannedClip, change: HealthChange) -> None:
        if change.notice and change.health != "learning":
            self._review.notices[change.notice] += 1
        if self._fault and self._fault.health == change.health:
            return
        self.end_fault(self._shift_s + change.time_s)
        if change.health not in ("ok", "starting"):
            self._fault = Fault(change.health, piece.number, change.time_s - piece.offset_s, 0.0)
