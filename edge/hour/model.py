"""The part of a bundle that knows the hour."""

import time
from dataclasses import dataclass
from typing import ClassVar

from oddwatch.edge.activity import blocks
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.presence.model import LEAST_LEVEL, check_visits
from oddwatch.edge.view import View

HOURS = 24
SLOTS = 2 * HOURS
"""The hours of a weekday, and then those of a Saturday or Sunday."""
_YEAR_2000_S, _YEAR_3000_S = 946_684_800, 32_503_680_000


def clock_at(wall_s: float | None, zone_s: int | None = None) -> time.struct_time | None:
    """Return the date and time at a Unix time. None without one, or from a clock that was never set.

    It goes by local time. A machine in another zone than `zone_s`, such as a container on UTC, goes by
    that zone's standard time, so that the hours stay those that were learned.
    """
    if wall_s is None or not _YEAR_2000_S < wall_s < _YEAR_3000_S:
        return None
    is_local = zone_s is None or zone_s == -time.timezone
    return time.localtime(wall_s) if is_local else time.gmtime(wall_s + (zone_s or 0))


def slot_at(wall_s: float | None, zone_s: int | None = None) -> int | None:
    """Return the slot of that time."""
    clock = clock_at(wall_s, zone_s)
    return None if clock is None else clock.tm_hour + HOURS * (clock.tm_wday >= 5)


@dataclass(frozen=True, eq=False)
class HourModel:
    """How often each place is visited around each hour, counted as in `PresenceModel`."""

    visits: Floats
    """(SLOTS, block rows, block columns)"""
    anytime: Floats
    """(block rows, block columns) at any hour."""
    alarm: Alarm
    zone_s: int = 0
    """How far ahead of UTC standard time was on the machine that trained it."""

    least_level: ClassVar[float] = LEAST_LEVEL

    def __post_init__(self) -> None:
        check_visits(self.visits, self.anytime, SLOTS)
        if abs(self.zone_s) > HOURS * 3600:
            raise ValueError("a time zone is within a day of UTC")

    def fits(self, view: View | None) -> bool:
        return view is not None and self.anytime.shape == blocks(view)
