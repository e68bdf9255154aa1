"""Checks a live camera's clock against this machine's."""

import logging
import math
from collections import deque
from itertools import pairwise

log = logging.getLogger(__name__)

_BLOCK_S, _BLOCKS = 2.0, 4
_AGREEMENT = 1.06
"""The most that the blocks' rates may differ. A stall, a backlog or a jump of the clock spoils only some."""
_TOLERANCE = 0.03
"""A smaller error changes no event, and is left."""
_MOST_FACTOR = 4.0
_LEAST_WAITING = 0.1
"""A reader that waits for less of its time is working off a backlog, and measures only its own speed."""


class Drift:
    """The network can only delay packets, so the least delayed one of each block is compared."""

    def __init__(self) -> None:
        self._factor = 1.0
        self._since_s = self._correction_s = 0.0
        self._points: deque[tuple[float, float]] = deque(maxlen=_BLOCKS)
        self._best = (0.0, math.inf)
        self._block_at: float | None = None
        self._waited_s = 0.0

    def correction_s(self, time_s: float) -> float:
        """What to add to a time on the camera's clock."""
        return self._correction_s + (self._factor - 1) * (time_s - self._since_s)

    def observe(self, time_s: float, arrived_at: float, waited_s: float) -> None:
        """Take in a packet: its time, the monotonic time of its arrival, and how long it was waited for."""
        if self._block_at is None:
            self._block_at = arrived_at
        self._waited_s += waited_s
        if (length_s := arrived_at - self._block_at) >= _BLOCK_S:
            if self._waited_s < _LEAST_WAITING * length_s:
                self._points.clear()
            else:
                self._points.append(self._best)
                self._compare(time_s)
            self._block_at, self._waited_s, self._best = arrived_at, 0.0, (0.0, math.inf)
        if arrived_at - self._factor * time_s < self._best[1] - self._factor * self._best[0]:
            self._best = time_s, arrived_at

    def _compare(self, time_s: float) -> None:
        points = self._points
        rates = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in pairwise(points)]
        if len(points) < _BLOCKS or not 0 < max(rates) <= _AGREEMENT * min(rates):
            return
        factor = (points[-1][1] - points[0][1]) / (points[-1][0] - points[0][0])
        if abs(factor - 1) < _TOLERANCE:
            factor = 1.0
        elif abs(factor / self._factor - 1) < _TOLERANCE or not 1 / _MOST_FACTOR < factor < _MOST_FACTOR:
            return
        elif self._factor == 1:
            log.info("The camera's clock runs at %.2f times real time, which is corrected.", 1 / factor)
        self._correction_s, self._since_s, self._factor = self.correction_s(time_s), time_s, factor
