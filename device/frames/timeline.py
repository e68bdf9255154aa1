"""Gives pictures the times at which they were filmed. `docs/methods/time.md` explains the rules."""

import math
from bisect import bisect_right
from collections import deque
from itertools import islice
from statistics import median
from typing import Generic

from oddwatch.device.frames.clock import StreamClock
from oddwatch.device.frames.strays import Item, Strays

_LATE, _CROWDED = 1.5, 0.5
"""In usual intervals: the step that may open a burst, and the steps within one."""
_FILLED = 1.05
"""A burst is complete once its frames, spread out, are no more usual intervals apart than this."""
_SLOWEST_BURST_S = 1.0
"""A burst that would have to be spread more thinly follows a real gap."""
_OPENING_S = 0.2
"""The step within a first burst, before any rate is known. Too short a one would look like haste."""

_ROUNDING_S = 0.0011
"""Many cameras and containers count in milliseconds."""
_FINEST_GRID_S = 0.008
_CHANGES, _EVEN_S = 4, 3.0
"""Stamps are uneven after so many changes of step within a window, until there is none for so long."""
_WINDOW_S, _LEAST_STEPS, _MOST_STEPS = 10.0, 12, 300
"""Over how much of the stream the interval is averaged."""
_YOUNG_S = 4.0
"""A shorter average may hold only the quick half of a pulse."""
_DROPPED = 1.6, 1.3
"""A step spans dropped frames if it is this many times the median, and the ninth decile."""
_SLOWED, _SLOWED_STEPS = (1.4, 1.1), 5
"""The same for the median of the latest steps, when the camera has lowered its rate."""
_MOST_PULL = 0.08
"""The share by which an interval may be changed to bring time back to the stamps."""


class Timeline(Generic[Item]):
    """Times one stream's pictures, in the order of showing. Times start at 0 and always rise.

    With `by_arrival`, the stamps are times of arrival, and `interval_s` is only a guess.
    """

    def __init__(self, tick_s: float, interval_s: float, by_arrival: bool = False) -> None:
        self._strays = Strays[Item](tick_s, interval_s)
        self._clock = StreamClock(tick_s, interval_s)
        self._bursts = _Bursts[Item](interval_s)
        self._smoother = _Smoother(interval_s, max(interval_s, _OPENING_S) if by_arrival else interval_s)
        self._ticks: int | None = None

    def push(self, ticks: int | None, item: Item) -> list[tuple[float, Item]]:
        """Return the pictures whose times are now known. With even stamps, that is just this one."""
        return self._smoothed(self._spread(self._strays.push(ticks, item)))

    def flush(self) -> list[tuple[float, Item]]:
        """Return those that were held back, at the end of the stream."""
        return self._smoothed(self._spread(self._strays.flush()) + self._bursts.flush())

    def _spread(self, stamped: list[tuple[int | None, Item]]) -> list[tuple[float, Item]]:
        timed = []
        for ticks, item in stamped:
            # A repeated stamp is part of a burst, where the clock would take it for a restart.
            repeated = ticks is not None and ticks == self._ticks
            timed += self._bursts.push(self._clock.latest_s if repeated else self._clock.time_s(ticks), item)
            self._ticks = ticks
        return timed

    def _smoothed(self, timed: list[tuple[float, Item]]) -> list[tuple[float, Item]]:
        return [(self._smoother.time_s(time_s), item) for time_s, item in timed]


class _Bursts(Generic[Item]):
    """Spreads frames that come all at once over the pause before them."""

    def __init__(self, interval_s: float) -> None:
        self._usual_s, self._steps = interval_s, 0
        self._passed_s: float | None = None
        self._held: list[Item] = []
        self._held_s = 0.0

    def push(self, time_s: float, item: Item) -> list[tuple[float, Item]]:
        if self._passed_s is None:
            self._passed_s = time_s
            return [(time_s, item)]
        step_s = time_s - self._passed_s
        if not self._held and step_s <= _LATE * self._usual_s:
            self._pass(time_s, step_s, 1)
            return [(time_s, item)]
        ended = self.flush() if self._held and time_s - self._held_s >= _CROWDED * self._usual_s else []
        self._held.append(item)
        self._held_s = time_s
        most = _LATE if len(self._held) == 1 else _FILLED
        unfilled = time_s - self._passed_s > most * self._usual_s * len(self._held)
        return ended if unfilled and len(self._held) < _MOST_STEPS else ended + self.flush()

    def flush(self) -> list[tuple[float, Item]]:
        held, self._held = self._held, []
        if not held or self._passed_s is None:
            return []
        step_s = (self._held_s - self._passed_s) / len(held)
        if len(held) > 1 and step_s > max(_SLOWEST_BURST_S, _LATE * self._usual_s):
            step_s = self._usual_s
        self._pass(self._held_s, step_s, len(held))
        return [(self._held_s - (len(held) - n) * step_s, item) for n, item in enumerate(held, 1)]

    def _pass(self, time_s: float, step_s: float, count: int) -> None:
        """Note that `count` frames, each a step after the one before, have been passed on up to this time."""
        # The stated rate may be wrong, so the first steps count for more. A gap counts for little.
        self._steps = min(self._steps + count, _LEAST_STEPS)
        if step_s > _ROUNDING_S or self._steps == _LEAST_STEPS:
            weight = min(count / (self._steps + 1), 1)
            self._usual_s += weight * (min(max(step_s, _FINEST_GRID_S), 3 * self._usual_s) - self._usual_s)
        self._passed_s = time_s


class _Smoother:
    """Leaves times on a grid as they are, and replaces steps that keep changing with their mean."""

    def __init__(self, interval_s: float, opening_s: float) -> None:
        self._opening_s = opening_s
        self._stated_s = self._interval_s = self._grid_s = interval_s
        self._instant_s = min(interval_s / 4, _FINEST_GRID_S)
        self._steps: deque[float] = deque(maxlen=_MOST_STEPS)
        """The latest first."""
        self._changes = deque([-math.inf] * _CHANGES, _CHANGES)
        self._uneven_until_s = -math.inf
        self._stamp_s: float | None = None
        self._ahead_s = 0.0

    def time_s(self, stamp_s: float) -> float:
        before_s, self._stamp_s = self._stamp_s, stamp_s
        if before_s is None:
            return stamp_s
        step_s = stamp_s - before_s
        if step_s <= self._instant_s:
            self._ahead_s += (self._mended(step_s) if self._steps else self._opening_s) - step_s
        else:
            self._steps.appendleft(step_s)
            self._note_change(step_s, stamp_s)
            if stamp_s < self._uneven_until_s:
                pull = min(max(self._ahead_s / _WINDOW_S, -_MOST_PULL), _MOST_PULL)
                self._ahead_s += self._mended(step_s) - pull * self._interval_s - step_s
        return stamp_s + self._ahead_s

    def _note_change(self, step_s: float, stamp_s: float) -> None:
        # Half steps come from thinning, as of 25 frames a second to 10.
        if _is_multiple(step_s, self._grid_s) or _is_multiple(step_s, self._stated_s):
            return
        if _is_multiple(2 * step_s, self._grid_s) and stamp_s >= self._uneven_until_s:
            return
        self._grid_s = step_s
        self._changes.append(stamp_s)
        if stamp_s - self._changes[0] < max(_WINDOW_S, _LEAST_STEPS * self._interval_s):
            self._uneven_until_s = stamp_s + max(_EVEN_S, _CHANGES * self._interval_s)

    def _mended(self, step_s: float) -> float:
        """The true length of a step between uneven stamps."""
        count = max(round(_WINDOW_S / self._interval_s), _LEAST_STEPS)
        steps = sorted(islice(self._steps, count))
        middle_s, long_s = steps[len(steps) // 2], steps[9 * (len(steps) - 1) // 10]
        latest = list(islice(self._steps, _SLOWED_STEPS))
        if median(latest) > max(_SLOWED[0] * middle_s, _SLOWED[1] * long_s):
            self._steps = deque(latest, _MOST_STEPS)
            self._interval_s = median(latest)
            return max(step_s, self._interval_s)
        longest_s = max(_DROPPED[0] * middle_s, _DROPPED[1] * long_s)
        usual = steps[: bisect_right(steps, longest_s)]
        total_s = sum(usual)
        self._interval_s = total_s / len(usual)
        if total_s < _YOUNG_S and self._interval_s < self._stated_s < 3 * self._interval_s:
            self._interval_s = self._stated_s
        return max(step_s, self._interval_s) if step_s > longest_s else self._interval_s


def _is_multiple(step_s: float, grid_s: float) -> bool:
    count = round(step_s / grid_s)
    return count > 0 and grid_s > _FINEST_GRID_S and abs(step_s - count * grid_s) <= count * _ROUNDING_S
