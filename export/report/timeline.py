"""Scores and marks over any length of footage, in a fixed amount of memory."""

import math
from typing import Literal, NamedTuple

import numpy as np

from oddwatch.edge.frames import Doubles
from oddwatch.edge.pacing import GAP_S
from oddwatch.export.report.charts import Axis, Chart

Mark = Literal["label", "fault", "event", "gap"]

_MARKS: tuple[Mark, ...] = "label", "fault", "event", "gap"
_BINS = 2**15
_BARS = 600
_SCORE_TICKS = 0, 1, 2, 5, 10, 20, 50, 100


class Drawing(NamedTuple):
    """A stretch of the timeline as SVG paths."""

    chart: Chart
    scores: str
    marks: dict[Mark, str]


class Timeline:
    """Keeps each bin's highest score, so that no peak is lost. The bins widen as the footage grows."""

    def __init__(self) -> None:
        self.top_score = 0.0
        self._bin_s = 1 / 32
        self._scores = np.full(_BINS, np.nan)
        self._marks = np.zeros((len(_MARKS), _BINS), np.bool_)

    def add_scores(self, times_s: Doubles, scores: Doubles) -> None:
        """Take rising times and their scores, NaN where there is none."""
        bins, scores = self._bins(times_s), np.nan_to_num(scores)
        np.fmax.at(self._scores, bins, scores)
        self.top_score = max(self.top_score, float(scores.max()))

    def mark(self, mark: Mark, start_s: float, end_s: float) -> None:
        first, last = self._bins(np.array([start_s, end_s]))
        self._marks[_MARKS.index(mark), first : last + 1] = True

    def draw(self, axis: Axis) -> Drawing:
        chart, start_s, end_s = Chart(axis, self._score_axis()), axis.low, axis.high
        first, last = int(start_s / self._bin_s), min(math.ceil(end_s / self._bin_s), _BINS)
        bars = np.arange(0, last - first, math.ceil((last - first) / _BARS))
        edges_s = np.append(first + bars, last) * self._bin_s
        heights = np.fmax.reduceat(self._held_scores()[first:last], bars)
        marks = {}
        for mark, marked in zip(_MARKS, self._marks[:, first:last], strict=True):
            runs = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
            marks[mark] = chart.bands(((first + runs) * self._bin_s).tolist(), least=0.2)
        return Drawing(chart, chart.steps(edges_s, heights), marks)

    def _held_scores(self) -> Doubles:
        """A frame's score holds until the next frame, but not across a gap in the footage."""
        bins = np.arange(_BINS)
        latest = np.maximum.accumulate(np.where(np.isnan(self._scores), 0, bins))
        return np.where((bins - latest) * self._bin_s <= GAP_S, self._scores[latest], np.nan)

    def _score_axis(self) -> Axis:
        top = next((tick for tick in _SCORE_TICKS[2:] if tick >= self.top_score), _SCORE_TICKS[-1])
        ticks = tuple((tick, str(tick)) for tick in _SCORE_TICKS if tick <= top)
        return Axis(0, top, ticks, warp=np.log1p)

    def _bins(self, times_s: Doubles) -> np.ndarray:
        while times_s[-1] >= _BINS * self._bin_s:
            self._bin_s *= 2
            halved = np.fmax(self._scores[::2], self._scores[1::2])
            self._scores = np.pad(halved, (0, _BINS // 2), constant_values=np.nan)
            self._marks = np.pad(self._marks[:, ::2] | self._marks[:, 1::2], ((0, 0), (0, _BINS // 2)))
        return (times_s / self._bin_s).astype(np.intp)
