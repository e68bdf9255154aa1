"""Sets each detector's threshold from the incidents that it would raise on held-out footage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddwatch.edge.alarms import HOLD_S, RELEASE, Alarm
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Floats
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.results import Kind
from oddwatch.edge.training.folds import Part

DAY_S = 86_400
UNCALIBRATED = Alarm(2.0**100, np.zeros(0, np.float32), 0.0)
"""An alarm that never fires, for models that are replayed to find their level."""
KEPT_PEAKS = 2000
_LONG_TAIL, _SHORT_TAIL = 40, 12
_USUAL_SCALE, _USUAL_SCALE_PEAKS = 0.3, 4
"""A tail's scale as a share of its base, before any peak is seen, and how many peaks that guess is worth."""
_MOST_ODDITIES, _ODD_CHANCE = 10, 0.1


class Peaks:
    """Finds the top score of each incident that a stream of scores would raise at some threshold."""

    def __init__(self) -> None:
        self.found: list[float] = []
        self._top, self._high_s, self._trough = 0.0, 0.0, 0.0

    def add(self, score: float, time_s: float) -> None:
        """Take the next raw score."""
        if not self._top:
            # The slope down from one peak is not another.
            self._trough = min(self._trough, score)
            if RELEASE * score <= self._trough:
                return
        if score >= RELEASE * self._top:
            self._top, self._high_s = max(self._top, score), time_s
        elif time_s - self._high_s >= HOLD_S:
            self.found.append(self._top)
            self._top, self._trough = 0.0, score

    def finish(self) -> list[float]:
        """Return all the peaks."""
        return [*self.found, self._top] if self._top else self.found


class Replay(NamedTuple):
    """What models made of footage that they had not seen."""

    seconds: float
    peaks: dict[Kind, Floats]

    def joined(self, other: "Replay") -> "Replay":
        """Return the outcome of both pieces of footage."""
        peaks = dict(self.peaks)
        for kind, more in other.peaks.items():
            peaks[kind] = np.sort(np.concatenate([peaks.get(kind, more[:0]), more]))[::-1][:KEPT_PEAKS]
        return Replay(self.seconds + other.seconds, peaks)


def replay_part(bundles: Sequence[Bundle | None], part: Part) -> Replay:
    """Run each stretch of a clip through the real pipeline, with the bundle fitted without its fold."""
    replay = Replay(0.0, {})
    for fold, frames in part.stretches():
        if (bundle := bundles[fold]) is None:
            continue
        pipeline, seconds = Pipeline(bundle), 0.0
        finders = [(watch, Peaks()) for watch in pipeline.watches]
        for frame in frames:
            if pipeline.step(*frame).analysed:
                seconds += pipeline.scene.interval_s
                for watch, peaks in finders:
                    peaks.add(watch.score * watch.detector.level, frame.time_s)
        found = {watch.detector.kind: np.array(peaks.finish(), np.float32) for watch, peaks in finders}
        replay = replay.joined(Replay(seconds, found))
    return replay


def set_alarm(peaks: Floats, seconds: float, per_day: float, least: float) -> Alarm:
    """Choose the level, at least `least`, that `peaks` (highest first) would exceed `per_day` times a day.

    Footage is rarely long enough to count that, so an exponential tail is fitted to the highest peaks.
    A few peaks that the tail of the others would hardly ever reach are oddities, and are left out.
    """
    level = float(peaks[0]) * 2 if len(peaks) else least
    if len(peaks) >= 3:
        allowed = per_day * seconds / DAY_S
        # Reaching far takes many peaks. Where few will do they are better, since real tails are heavy.
        tail = max(_LONG_TAIL if allowed < 0.5 else _SHORT_TAIL, math.ceil(3 * allowed))
        suspects = range(min(_MOST_ODDITIES, len(peaks) // 5), 0, -1)
        oddities = next((n for n in suspects if peaks[n - 1] > _reached(peaks[n:], tail, _ODD_CHANCE)), 0)
        level = _reached(peaks[oddities:], tail, allowed)
    return Alarm(max(level, least), np.ascontiguousarray(peaks), seconds)


def _reached(peaks: Floats, tail: int, times: float) -> float:
    """Return the level that footage like that behind `peaks` is expected to exceed so many times."""
    count = min(tail, len(peaks) // 2)
    base = float(peaks[count])
    seen = float(np.median(peaks[:count]) - base) / math.log(2)
    scale = (count * seen + _USUAL_SCALE_PEAKS * _USUAL_SCALE * base) / (count + _USUAL_SCALE_PEAKS)
    return base + scale * math.log(count / times)
