"""Turns a source's timestamps into stream time, across restarts of its clock."""

import math

_MOST_REORDERED_FRAMES = 16
"""The most that H.264 and H.265 allow."""


def most_reordered_s(interval_s: float) -> float:
    """How far a packet's time can lie before an earlier packet's. A stated rate can be far too high."""
    return max(_MOST_REORDERED_FRAMES * interval_s, 1.0)


class StreamClock:
    """Times one series of packets or of pictures, from 0.

    Where a timestamp is missing, or the source's clock restarts, time goes on by `interval_s`.
    """

    def __init__(self, tick_s: float, interval_s: float) -> None:
        self.latest_s = -interval_s
        self._tick_s, self._interval_s = tick_s, interval_s
        self._most_reordered_s = most_reordered_s(interval_s)
        # `_base_ticks` is the timestamp at time `_base_s`.
        self._base_ticks: int | None = None
        self._base_s = 0.0
        self._unstamped_s = -math.inf

    def time_s(self, ticks: int | None, *, reordered: bool = False) -> float:
        """The time of the next item. It always rises, unless the item may be `reordered`, as a B-frame is."""
        if ticks is not None and self._base_ticks is not None:
            time_s = self._base_s + (ticks - self._base_ticks) * self._tick_s
            if time_s > self.latest_s:
                self.latest_s = time_s
                return time_s
            if reordered and self.latest_s - time_s <= self._most_reordered_s:
                # RTSP's first keyframe has no timestamp, and what builds on it must not come before it.
                return max(time_s, self._unstamped_s)
        self.latest_s += self._interval_s
        self._base_ticks, self._base_s = ticks, self.latest_s
        if ticks is None:
            self._unstamped_s = self.latest_s
        return self.latest_s
