"""The chart of a camera's scores today."""

import math
from datetime import datetime, time
from typing import NamedTuple

import numpy as np

from oddwatch.device.live.latest import SLOT_S, RecentScores
from oddwatch.export.report.charts import Axis, Chart
from oddwatch.export.report.time_axis import PlacedClip, time_axis

MOST_BARS = 240
_LEAST_SPAN_S = 600
_TOP = 3.0
"""Higher scores are cut off, so that the threshold of 1 stays easy to see."""


class Today(NamedTuple):
    """The paths are for `chart`."""

    chart: Chart
    bars: str
    unwatched: str
    top: float


def today(scores: RecentScores, now_s: float) -> Today | None:
    """From the day's first score until now, or None without one."""
    midnight_s = datetime.combine(datetime.fromtimestamp(now_s), time.min).timestamp()
    peaks = scores.between(midnight_s, now_s)
    if not len(judged := np.flatnonzero(~np.isnan(peaks))):
        return None
    peaks, start_s = peaks[judged[0] :], midnight_s + SLOT_S * int(judged[0])
    starts = np.arange(0, len(peaks), math.ceil(len(peaks) / MOST_BARS))
    heights, edges_s = np.fmax.reduceat(peaks, starts), SLOT_S * np.append(starts, len(peaks))
    span_s = max(float(edges_s[-1]), _LEAST_SPAN_S)
    clock = time_axis([PlacedClip("", 0, start_s, span_s)], 0, span_s)
    chart = Chart(clock, Axis(0, _TOP, ((0, "0"), (1, "1"), (2, "2"), (_TOP, f"{_TOP:g}+"))))
    # The last bar may have only just begun.
    gaps = [(edges_s[bar], edges_s[bar + 1]) for bar in np.flatnonzero(np.isnan(heights[:-1]))]
    return Today(chart, chart.steps(edges_s, heights), chart.bands(gaps), float(np.nanmax(heights)))
