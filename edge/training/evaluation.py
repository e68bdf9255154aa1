"""How well scores and events agree with labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.frames import Doubles

_TIME_SLACK_S = 1e-6
_DROPPED_BITS = 10
"""Frames are counted by score, as a float32 without this many bits. That is exact to 1 part in 8,192."""
_HIGHEST_SCORE = 2.0**20


class Passage(NamedTuple):
    """What was made of some footage, and the truth. No event or label reaches beyond it."""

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
    follows_s: float | None = None
    """The time of the frame before the first, if the passage goes on with a recording."""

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
        return float(np.diff(self.false_rate) @ (self.hit_rate[1:] + self.hit_rate[:-1]) / 2)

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


def evaluate(passages: Iterable[Passage]) -> tuple[Evaluation, Roc | None]:
    """Pool passages that have at least one frame each, keeping only counts.

    There is no curve if all frames are of one kind. A missing score counts as 0.
    """
    # Normal frames in row 0, and labelled ones in row 1.
    counts = np.zeros((2, _bins(np.array([_HIGHEST_SCORE]))[0] + 1), np.int64)
    intervals = caught = events = false = in_alarm = healthy = 0
    duration_s = 0.0
    for passage in passages:
        times_s, labelled, raised = passage.times_s, passage.labelled_frames(), passage.event_frames()
        truth, alarm = _covered(labelled, len(times_s)), _covered(raised, len(times_s))
        np.add.at(counts, (truth.astype(np.intp), _bins(passage.scores)), 1)
        intervals += len(labelled)
        caught += sum(bool(alarm[frames].any()) for frames in labelled)
        events += len(raised)
        false += sum(not truth[frames].any() for frames in raised)
        in_alarm += int((alarm & ~truth).sum())
        healthy += int(passage.healthy.sum())
        duration_s += float(times_s[-1] - (times_s[0] if passage.follows_s is None else passage.follows_s))

    normal, anomalous = counts.sum(axis=1).tolist()
    curve = _roc(counts) if normal and anomalous else None
    figures = Evaluation(
        frames=normal + anomalous,
        anomalous_frames=anomalous,
        duration_s=duration_s,
        frame_auc=curve.area() if curve else None,
        equal_error_rate=curve.equal_error_rate() if curve else None,
        intervals=intervals,
        events_caught=caught,
        events=events,
        false_events=false,
        time_in_alarm=in_alarm / normal if normal else None,
        health_ok=healthy / (normal + anomalous),
    )
    return figures, curve


def _bins(scores: Doubles) -> NDArray[np.int32]:
    """The bits of positive floats rise with their values."""
    bounded = np.where(scores > 0, np.minimum(scores, _HIGHEST_SCORE), 0)
    return bounded.astype(np.float32).view(np.int32) >> _DROPPED_BITS


def _roc(counts: NDArray[np.int64]) -> Roc:
    bins = np.flatnonzero(counts.any(axis=0))[::-1]
    reaching = np.pad(counts[:, bins].cumsum(axis=1), ((0, 0), (1, 0)))
    false_rate, hit_rate = reaching / reaching[:, -1:]
    levels = (bins << _DROPPED_BITS).astype(np.int32).view(np.float32)
    return Roc(false_rate, hit_rate, np.append(np.inf, levels))


def _covered(spans: Sequence[slice], length: int) -> NDArray[np.bool_]:
    covered = np.zeros(length, np.bool_)
    for span in spans:
        covered[span] = True
    return covered
