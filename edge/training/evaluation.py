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
    """Pool recordings that have at least one frame each. A missing score counts as 0."""
    truths, alarms = [], []
    caught = false = 0
    for recording in recordings:
        times_s = recording.times_s
        labelled = [slice(first, last + 1) for first, last in recording.intervals]
        events = [
            slice(*np.searchsorted(times_s, (start_s - _TIME_SLACK_S, end_s + _TIME_SLACK_S)))
            for start_s, end_s in recording.events_s
        ]
        truths.append(_covered(labelled, len(times_s)))
        alarms.append(_covered(events, len(times_s)))
        caught += sum(bool(alarms[-1][frames].any()) for frames in labelled)
        false += sum(not truths[-1][frames].any() for frames in events)

    truth, alarm = np.concatenate(truths), np.concatenate(alarms)
    scores = np.nan_to_num(np.concatenate([recording.scores for recording in recordings]))
    frame_auc, equal_error_rate = _ranking(truth, scores) if 0 < truth.sum() < truth.size else (None, None)
    return Evaluation(
        frames=truth.size,
        anomalous_frames=int(truth.sum()),
        duration_s=sum(float(np.ptp(recording.times_s)) for recording in recordings),
        frame_auc=frame_auc,
        equal_error_rate=equal_error_rate,
        intervals=sum(len(recording.intervals) for recording in recordings),
        events_caught=caught,
        events=sum(len(recording.events_s) for recording in recordings),
        false_events=false,
        time_in_alarm=None if truth.all() else float(alarm[~truth].mean()),
        health_ok=float(np.concatenate([recording.healthy for recording in recordings]).mean()),
    )


def _covered(spans: Sequence[slice], length: int) -> NDArray[np.bool_]:
    covered = np.zeros(length, np.bool_)
    for span in spans:
        covered[span] = True
    return covered


def _ranking(truth: NDArray[np.bool_], scores: Doubles) -> tuple[float, float]:
    """Area under the ROC curve, and the rate at which the curve has as many misses as false alarms."""
    false_rate, hit_rate, _ = roc_curve(truth, scores)
    return float(auc(false_rate, hit_rate)), float(np.interp(1, false_rate + hit_rate, false_rate))
