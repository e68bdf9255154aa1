"""How well scores and events agree with labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

from oddwatch.edge.frames import Doubles

_TIME_SLACK_S = 1e-6


class Recording(NamedTuple):
    """What one pipeline made of one stretch of footage, and the truth."""

    times_s: Doubles
    """(frames,), rising."""
    scores: Doubles
    """(frames,), NaN where there is none."""
    healthy: NDArray[np.bool_]
    """(frames,)"""
    events_s: Sequence[tuple[float, float]]
    """Start and end time of each event. It covers the frames at both."""
    intervals: Sequence[tuple[int, int]]
    """First and last frame of each labelled anomaly."""

    def labelled_frames(self) -> list[slice]:
        """The frames of each interval."""
        return [slice(first, last + 1) for first, last in self.intervals]

    def event_frames(self) -> list[slice]:
        """The frames of each event."""
        return [
            slice(*np.searchsorted(self.times_s, (start_s - _TIME_SLACK_S, end_s + _TIME_SLACK_S)))
            for start_s, end_s in self.events_s
        ]


class Roc(NamedTuple):
    """For each score that occurs, the shares of normal and of labelled frames that reach it."""

    false_rate: Doubles
    hit_rate: Doubles
    levels: Doubles
    """The scores, falling from infinity."""

    def area(self) -> float:
        """The area under the curve."""
        return float(auc(self.false_rate, self.hit_rate))

    def equal_error_rate(self) -> float:
        """The rate at which the curve has as many misses as false alarms."""
        return float(np.interp(1, self.false_rate + self.hit_rate, self.false_rate))

    def at(self, level: float) -> tuple[float, float]:
        """The shares of normal and of labelled frames that score `level` or more."""
        point = np.count_nonzero(self.levels >= level) - 1
        return float(self.false_rate[point]), float(self.hit_rate[point])


@dataclass(frozen=True)
class Evaluation:
    """Figures over all frames pooled. One that the labels leave undefined is None."""

    frames: int
    anomalous_frames: int
    duration_s: float
    frame_auc: float | None
    equal_error_rate: float | None
    intervals: int
    events_caught: int
    """Labelled intervals that an event overlaps."""
    events: int
    false_events: int
    """Events that overlap no labelled interval."""
    time_in_alarm: float | None
    """Share of normal frames inside an event."""
    health_ok: float
    """Share of all frames."""


def evaluate(recordings: Sequence[Recording]) -> Evaluation:
    """Pool recordings that have at least one frame each."""
    truths, alarms = [], []
    caught = false = 0
    for recording in recordings:
        labelled, events = recording.labelled_frames(), recording.event_frames()
        truths.append(_covered(labelled, len(recording.times_s)))
        alarms.append(_covered(events, len(recording.times_s)))
        caught += sum(bool(alarms[-1][frames].any()) for frames in labelled)
        false += sum(not truths[-1][frames].any() for frames in events)

    truth, alarm = np.concatenate(truths), np.concatenate(alarms)
    curve = roc(recordings)
    return Evaluation(
        frames=truth.size,
        anomalous_frames=int(truth.sum()),
        duration_s=sum(float(np.ptp(recording.times_s)) for recording in recordings),
        frame_auc=curve.area() if curve else None,
        equal_error_rate=curve.equal_error_rate() if curve else None,
        intervals=sum(len(recording.intervals) for recording in recordings),
        events_caught=caught,
        events=sum(len(recording.events_s) for recording in recordings),
        false_events=false,
        time_in_alarm=None if truth.all() else float(alarm[~truth].mean()),
        health_ok=float(np.concatenate([recording.healthy for recording in recordings]).mean()),
    )


def roc(recordings: Sequence[Recording]) -> Roc | None:
    """The curve of all frames pooled, or None if all are of one kind. A missing score counts as 0."""
    truth = np.concatenate([_covered(each.labelled_frames(), len(each.times_s)) for each in recordings])
    if truth.all() or not truth.any():
        return None
    scores = np.nan_to_num(np.concatenate([each.scores for each in recordings]))
    return Roc(*roc_curve(truth, scores, drop_intermediate=False))


def _covered(spans: Sequence[slice], length: int) -> NDArray[np.bool_]:
    covered = np.zeros(length, np.bool_)
    for span in spans:
        covered[span] = True
    return covered
