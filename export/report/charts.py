"""The geometry of charts and overlays, which the macros in `templates/charts.html` draw.

A chart is 100 units wide and high, and is stretched to fit. Its labels are HTML, and so keep their size.
"""

import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from oddwatch.edge.frames import Bytes, Doubles
from oddwatch.export.report.page import clock

_CLOCK_STEPS_S = 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200
_HEAT_COLOURS = (255, 235, 90, 0), (255, 220, 60, 130), (255, 130, 20, 175), (230, 20, 60, 200)


@dataclass(frozen=True)
class Axis:
    """A range of values, with labelled ticks."""

    low: float
    high: float
    ticks: tuple[tuple[float, str], ...] = ()
    title: str = ""
    warp: Callable[[Doubles], Doubles] = np.positive
    """Rising, such as `np.log`."""

    @classmethod
    def linear(cls, low: float, high: float, title: str = "", form: str = "{:g}") -> Self:
        """With up to six round ticks."""
        high = high if high > low else low + 1
        step = _round_step((high - low) / 5)
        values = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
        return cls(low, high, tuple((value, form.format(value)) for value in values), title)

    @classmethod
    def time(cls, low_s: float, high_s: float, title: str = "") -> Self:
        """With up to six ticks that read as a clock."""
        high_s = max(high_s, low_s + 1)
        step = clock_step((high_s - low_s) / 5)
        values = range(math.ceil(low_s / step) * step, int(high_s) + 1, step)
        ticks = ((value, f"{value // 3600} h" if step >= 3600 else clock(value)) for value in values)
        return cls(low_s, high_s, tuple(ticks), title)

    def at(self, values: ArrayLike) -> Doubles:
        """Where values lie, from 0 to 100. Those outside the range lie at its ends."""
        low, high = self.warp(np.array([self.low, self.high], np.float64))
        inside = np.clip(np.asarray(values, np.float64), self.low, self.high)
        places: Doubles = 100 * (self.warp(inside) - low) / (high - low)
        return places.round(2)


@dataclass(frozen=True)
class Chart:
    """Two axes. The methods give the `d` of an SVG path."""

    x: Axis
    y: Axis

    def line(self, xs: ArrayLike, ys: ArrayLike) -> str:
        """Through finite points, leaving out those that repeat."""
        places = np.column_stack([self.x.at(xs), 100 - self.y.at(ys)])
        return polyline(places[np.diff(places, axis=0, prepend=np.nan).any(axis=1)])

    def steps(self, edges: ArrayLike, heights: ArrayLike) -> str:
        """The outline of n bars between n + 1 edges. NaN is no bar."""
        xs, ys = self.x.at(edges), 100 - self.y.at(np.nan_to_num(heights, nan=self.y.low))
        bars = "".join(f"V{y:g}H{x:g}" for y, x in zip(ys, xs[1:], strict=True))
        return f"M{xs[0]:g} 100{bars}V100"

    def bands(self, spans: Iterable[tuple[float, float]], least: float = 0.3) -> str:
        """Stripes of full height, each at least `least` wide. Those that touch are joined."""
        joined: list[list[float]] = []
        for left, right in self.x.at(sorted(spans)).tolist():
            left = min(left, 100 - least)
            right = max(right, left + least)
            if joined and left <= joined[-1][1]:
                joined[-1][1] = max(joined[-1][1], right)
            else:
                joined.append([left, right])
        return "".join(f"M{left:g} 0H{right:g}V100H{left:g}Z" for left, right in joined)


def polyline(points: ArrayLike) -> str:
    """The `d` of an SVG path through (n, 2) points."""
    pairs = np.round(np.asarray(points, np.float64), 2).tolist()
    return "".join(f"{'L' if index else 'M'}{x:g} {y:g}" for index, (x, y) in enumerate(pairs))


def heat_png(heat: ArrayLike, low: float, high: float) -> bytes:
    """(rows, columns) values as an overlay that is clear up to `low`, then yellow, and red from `high`."""
    stops = np.linspace(low, high, len(_HEAT_COLOURS))
    values = np.nan_to_num(np.asarray(heat, np.float64), nan=low)
    channels = [np.interp(values, stops, channel) for channel in np.transpose(_HEAT_COLOURS)]
    return png(np.dstack(channels).astype(np.uint8))


def png(picture: Bytes) -> bytes:
    """Encode a grey, RGB or RGBA picture."""
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    return file.getvalue()


def clock_step(least_s: float) -> int:
    """The shortest round time that is at least this long."""
    return next((s for s in _CLOCK_STEPS_S if s >= least_s), math.ceil(least_s / 86400) * 86400)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * (1 - 1e-9))
