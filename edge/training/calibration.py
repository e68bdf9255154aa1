"""Sets a threshold from the peaks of the incidents that a detector would raise on held-out footage."""

import math
from typing import NamedTuple

import numpy as np

from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.text import DAY_S

_LEAST_PEAKS = 3
"""No tail is fitted to fewer."""
_LONG_TAIL, _SHORT_TAIL = 40, 12
_FITS = (
    *((4.0**power, _LONG_TAIL) for power in range(-20, 0)),
    (1, _SHORT_TAIL),
    *((float(times), math.ceil(3 * times)) for times in 2 ** np.arange(2, 20, 0.25)),
)
"""Numbers of alarms at which a level is fitted, each with the number of peaks that it is fitted to.
Reaching far takes many peaks. Where few will do they are better, since real tails are heavy."""
_USUAL_SCALE, _USUAL_SCALE_PEAKS = 0.3, 4
"""A tail's scale as a share of its base, before any peak is seen, and how many peaks that guess is worth."""
_MOST_ODDITIES, _MOST_LONE_ODDITIES = 10, 3
_ODD_CHANCES = (0.07, 0.14)
"""Between these chances that the others' tail reaches a peak, it goes from odd to ordinary."""
_HABIT_S = (1800, 7200)
"""Between these lengths of footage, a rare habit comes to show as many high peaks."""
_APART = (1.4, 1.6)
"""Between these ratios to the next peak, a group of peaks comes to stand apart from the rest."""
_TINY = 1e-12
_MOST_A_DAY = DAY_S / 10
"""Incidents can hardly come more often than every 10 s. What comes as often as that has next to no rarity."""


def set_alarm(peaks: Floats, seconds: float, per_day: float, least: float) -> Alarm:
    """Choose the level, at least `least`, that `peaks` (highest first) would exceed `per_day` times a day.

    Footage is rarely long enough to count that, so an exponential tail is fitted to the highest peaks.
    The level never rises with `per_day`, and has no jump in `per_day`, `seconds` or a peak's height.
    """
    level = float(peaks[0]) * 2 if len(peaks) else least
    if len(peaks) < _LEAST_PEAKS:
        return Alarm(max(level, least), np.ascontiguousarray(peaks), seconds)
    allowed = per_day * seconds / DAY_S
    level = sum(
        weight * _level(peaks[count:], allowed) for count, weight in _oddities(peaks, seconds).items()
    )
    curve = _rarity_curve(peaks, seconds, per_day, level, max(level, least))
    return Alarm(max(level, least), np.ascontiguousarray(peaks), seconds, curve)


def most_a_day(peaks: Floats, seconds: float, least: float) -> float:
    """Return how many false alarms a day a cue can use: those that it would raise at its `least` level."""
    if len(peaks) < _LEAST_PEAKS:
        return 0.0
    times = sum(
        weight * max(_Tail.of(peaks[count:], length).times(least) for length in (_LONG_TAIL, _SHORT_TAIL))
        for count, weight in _oddities(peaks, seconds).items()
    )
    return times * DAY_S / seconds


def _rarity_curve(
    peaks: Floats, seconds: float, per_day: float, fitted: float, level: float
) -> Doubles | None:
    """Return the line from raw scores to their rarity, which is 1 at the level.

    Rarity is the logarithm of the time between peaks that high, so cues that score alike are equally rare.
    It is counted at the middle peak. From there it rises in a straight line, as an exponential tail's does.
    """
    rank = len(peaks) // 2
    rate, middle = (rank + 1) * DAY_S / seconds, float(peaks[rank])
    if not (rate > per_day and 0 < middle < fitted):
        return None
    rarity = math.log1p(_MOST_A_DAY / rate) / math.log1p(_MOST_A_DAY / per_day)
    # Where the level was raised to its least, peaks are rare only because they are tiny, and claim less.
    return np.array([[0, middle, level], [0, rarity * fitted / level, 1]])


def _oddities(peaks: Floats, seconds: float) -> dict[int, float]:
    """Return each number of highest peaks that may be oddities, with weights that sum to 1.

    Oddities are peaks that the tail of the others would hardly ever reach. The budget has no say in this,
    and a close call is shared between both answers, since either would make the level jump.
    """
    # Over hours, many peaks that shade into the rest are a rare habit, which would keep raising alarms.
    # They also show how heavy the top of the tail is, which the short tail follows.
    maturity = float(np.interp(seconds, _HABIT_S, (0, 1)))
    most = _MOST_ODDITIES + maturity * (_MOST_LONE_ODDITIES - _MOST_ODDITIES)
    weights, undecided = {}, 1.0
    for count in range(min(_MOST_ODDITIES, len(peaks) // 5), 0, -1):
        lowest = float(peaks[count - 1])
        chances = [_Tail.of(peaks[count:], length).times(lowest) for length in (_LONG_TAIL, _SHORT_TAIL)]
        unreached = np.interp(chances, _ODD_CHANCES, (1, 0)) @ (1 - maturity, maturity)
        few = np.interp(count, (most, most + 1), (1, 0))
        apart = np.interp(lowest / max(float(peaks[count]), _TINY), _APART, (0, 1))
        weights[count] = undecided * float(unreached * max(few, apart))
        undecided -= weights[count]
    return {count: weight for count, weight in {**weights, 0: undecided}.items() if weight}


def _level(peaks: Floats, allowed: float) -> float:
    """Return the level that footage like that behind `peaks` would exceed `allowed` times."""
    times = np.array([times for times, _ in _FITS])
    levels = [_Tail.of(peaks, length).level(times) for times, length in _FITS]
    # Tails of different lengths may disagree. Fewer alarms then take the higher level.
    falling = np.maximum.accumulate(levels[::-1])[::-1]
    return float(np.interp(math.log(max(allowed, times[0])), np.log(times), falling))


class _Tail(NamedTuple):
    """The highest peaks, taken to exceed the next one by exponential amounts."""

    length: int
    base: float
    scale: float

    @classmethod
    def of(cls, peaks: Floats, most: int) -> "_Tail":
        length = min(most, len(peaks) // 2)
        base = float(peaks[length])
        seen = (float(np.median(peaks[:length])) - base) / math.log(2)
        scale = (length * seen + _USUAL_SCALE_PEAKS * _USUAL_SCALE * base) / (length + _USUAL_SCALE_PEAKS)
        return cls(length, base, max(scale, _TINY))

    def level(self, times: float) -> float:
        """Return the level that is expected to be exceeded so many times."""
        return self.base + self.scale * math.log(self.length / times)

    def times(self, level: float) -> float:
        """Return how many times a level above the base is expected to be exceeded."""
        return self.length * math.exp((self.base - level) / self.scale)
