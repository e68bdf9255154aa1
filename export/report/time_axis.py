"""The axis of a timeline: the local clock where the footage is dated, and its running time where not."""

import math
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from oddwatch.edge.text import DAY_S
from oddwatch.export.report.charts import Axis, clock_step

_PARTS = 4
"""Ticks are about this share of the axis apart, or more, which leaves room for dates on a phone."""
_ZONE_STEP_S = 900
"""Every time zone is a multiple of this from UTC."""
_SLACK_S, _SLACK_SHARE = 2.0, 0.005
"""A clock that strays less than either from the timeline runs evenly along it."""

_Tick = tuple[float, float]
"""A place on the timeline, and the Unix time there."""


@dataclass(slots=True)
class PlacedClip:
    """A clip's place on the timeline."""

    name: str
    start_s: float
    wall_s: float | None = None
    """Unix time at its start."""
    length_s: float = 0.0


def time_axis(clips: Sequence[PlacedClip], low_s: float, high_s: float) -> Axis:
    """For a part of the timeline, on which `clips` lie in order."""
    axis = Axis.time(low_s, high_s)
    first = max(bisect_right(clips, axis.low, key=_start_s) - 1, 0)
    # The clip after the last says whether a gap at the end is drawn to scale.
    near = clips[first : bisect_left(clips, axis.high, key=_start_s) + 1]
    leads_s = [clip.wall_s - clip.start_s for clip in near if clip.wall_s is not None]
    if not leads_s:
        return axis
    span_s = axis.high - axis.low
    step_s = clock_step(span_s / _PARTS)
    if len(leads_s) == len(near) and max(leads_s) - min(leads_s) <= max(_SLACK_S, _SLACK_SHARE * span_s):
        walls_s = _round_times(axis.low + leads_s[0], axis.high + leads_s[0], step_s)
        ticks = [(wall_s - leads_s[0], float(wall_s)) for wall_s in walls_s]
    else:
        ticks = list(_spaced_ticks(near, axis))
    return replace(axis, ticks=tuple(_labelled(ticks, "%H:%M" if step_s >= 60 else "%H:%M:%S")))


def _start_s(clip: PlacedClip) -> float:
    return clip.start_s


def _round_times(low_s: float, high_s: float, step_s: int) -> Iterator[int]:
    """The Unix times at which the local clock shows a multiple of the step."""
    fine_s = min(step_s, 300 if step_s < _ZONE_STEP_S else _ZONE_STEP_S)
    for wall_s in range(math.ceil(low_s / fine_s) * fine_s, int(high_s) + 1, fine_s):
        local = datetime.fromtimestamp(wall_s)
        if (local.toordinal() * DAY_S + local.hour * 3600 + local.minute * 60 + local.second) % step_s == 0:
            yield wall_s


def _spaced_ticks(clips: Sequence[PlacedClip], axis: Axis) -> Iterator[_Tick]:
    """Where the clock jumps, no times are round. A tick that would fall in a gap moves to its end."""
    earliest_s = axis.low
    for clip in clips:
        while clip.wall_s is not None and earliest_s < clip.start_s + clip.length_s:
            at_s = max(earliest_s, clip.start_s)
            if at_s > axis.high:
                return
            yield at_s, clip.wall_s + at_s - clip.start_s
            earliest_s = at_s + (axis.high - axis.low) / _PARTS


def _labelled(ticks: Sequence[_Tick], form: str) -> Iterator[tuple[float, str]]:
    """Under the time stands the date if that is new, or else the zone if that is."""
    before = None
    for at_s, wall_s in ticks:
        local, below = time.localtime(round(wall_s, 3)), ""
        if before is None or local[:3] != before[:3]:
            below = time.strftime(f"\n{local.tm_mday} %b", local)
        elif local.tm_gmtoff != before.tm_gmtoff:
            below = f"\n{local.tm_zone}"
        before = local
        yield at_s, time.strftime(form, local) + below
