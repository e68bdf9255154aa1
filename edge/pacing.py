"""Which frames of a stream are analysed, and which come after a gap."""

import math

from oddwatch.edge.errors import InputError
from oddwatch.edge.rates import GAP_S, MOST_GAPS, RateError, too_slow
from oddwatch.edge.settled import UPDATE_S

__all__ = ["GAP_S", "Pacer"]

MOST_EQUAL_TIMES = 300
"""So many in a row are no coarse clock."""
_SLACK = 0.3
"""A frame this share of an interval early still counts, since sources jitter around the working rate."""


class Pacer:
    """Follows one stream's times."""

    def __init__(self) -> None:
        self.latest_s = -math.inf
        self.unusable = 0
        """Frames in a row whose time kept them from being compared with the one before."""
        self.restart()

    def set_rate(self, rate_hz: float) -> None:
        """Analyse this many frames a second."""
        self._period_s = 1 / rate_hz
        self._gap_s = max(GAP_S, 3 * self._period_s)

    def restart(self) -> None:
        """Make the next frame due, whatever its time."""
        self._due_s = self._settled_s = -math.inf

    def is_gap(self, time_s: float) -> bool:
        """Whether the stream broke before this frame. Raises InputError if it never does anything else."""
        step_s = time_s - self.latest_s
        if 0 < step_s <= self._gap_s:
            self.unusable = 0
            return False
        self.unusable += 1
        if self.unusable >= (MOST_GAPS if step_s else MOST_EQUAL_TIMES):
            self.latest_s = time_s
            if step_s > 0:
                raise RateError(f"{too_slow(step_s)} (from Python, give times in seconds)")
            raise InputError(
                f"{self.unusable} frames in a row have times that do not rise; give times in seconds"
            )
        return step_s != 0

    def is_due(self, time_s: float) -> bool:
        """Whether to analyse this frame."""
        if time_s < self._due_s - _SLACK * self._period_s:
            return False
        self._due_s = max(self._due_s + self._period_s, time_s + (1 - _SLACK) * self._period_s)
        return True

    def is_settling_due(self, time_s: float) -> bool:
        """Whether this frame is the settled picture's next turn."""
        return time_s - self._settled_s >= UPDATE_S - _SLACK * self._period_s

    def settling_interval(self, time_s: float) -> float:
        """Return the time since the settled picture's last turn if this frame is its next, or else 0."""
        if not self.is_settling_due(time_s):
            return 0.0
        interval_s, self._settled_s = time_s - self._settled_s, time_s
        return min(interval_s, self._gap_s)
