"""Tracks to rows of features. `points` is (rows, 3): time, x and y, track after track."""

import math

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel

Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]

POINTS = 16
FEATURES = 2 * POINTS + 1
"""Each point's x, then each point's y, then the logarithm of the duration."""
_FINE = 2 * POINTS


@inline
def _sample(points: Doubles, first: int, last: int, start: float, out: Doubles, count: int) -> None:
    """Write `count` x and then `count` y, at equal steps from `start` to the time of row `last`."""
    step, at = (points[last, 0] - start) / (count - 1), first
    for i in range(count):
        time = start + i * step
        while at + 1 < last and points[at + 1, 0] < time:
            at += 1
        gap = points[at + 1, 0] - points[at, 0]
        share = min((time - points[at, 0]) / gap, 1.0) if gap > 0 else 0.0
        out[i] = points[at, 1] + share * (points[at + 1, 1] - points[at, 1])
        out[count + i] = points[at, 2] + share * (points[at + 1, 2] - points[at, 2])


@inline
def _strides(fine: Doubles, still: float, out: Doubles) -> int:
    """Write rows of distance, x and y along the smoothed samples, less stand-stills. Return the last row."""
    last = 0
    out[0, 0], out[0, 1], out[0, 2] = 0.0, fine[0], fine[_FINE]
    for i in range(1, _FINE):
        x, y, end = fine[i], fine[_FINE + i], i == _FINE - 1
        if not end:
            x = (fine[i - 1] + x + fine[i + 1]) / 3
            y = (fine[_FINE + i - 1] + y + fine[_FINE + i + 1]) / 3
        squared = (x - out[last, 1]) ** 2 + (y - out[last, 2]) ** 2
        if end or squared >= still * still:
            last += 1
            out[last, 0], out[last, 1], out[last, 2] = out[last - 1, 0] + math.sqrt(squared), x, y
    return last


@kernel
def resample_one(points: Doubles, span: float, still: float, out: Doubles) -> None:
    """Describe the last `span` of time of one track, which has at least two rows, in `out` (FEATURES,).

    The points are at equal times. If `still` is above 0 they are at equal distances instead, and moves
    shorter than that count as standing still.
    """
    last = len(points) - 1
    start, first = max(points[0, 0], points[last, 0] - span), last - 1
    while points[first, 0] > start:
        first -= 1
    if still > 0:
        fine, strides = np.empty(2 * _FINE), np.empty((_FINE, 3))
        _sample(points, first, last, start, fine, _FINE)
        _sample(strides, 0, _strides(fine, still, strides), 0.0, out, POINTS)
    else:
        _sample(points, first, last, start, out, POINTS)
    out[FEATURES - 1] = math.log(points[last, 0] - start)


@kernel
def resample(
    points: Doubles, firsts: Indices, lasts: Indices, span: float, still: float, out: Doubles
) -> None:
    """Do the same for each run of rows, in `out` (n, FEATURES)."""
    for i in range(len(out)):
        resample_one(points[firsts[i] : lasts[i] + 1], span, still, out[i])


@kernel
def mark_ends(
    points: Doubles, firsts: Indices, lasts: Indices, span: float, step: float
) -> NDArray[np.bool_]:
    """Mark each run's last row, and earlier ones `step` apart in time that have `span` behind them."""
    ends = np.zeros(len(points), np.bool_)
    for i in range(len(firsts)):
        ends[lasts[i]], due = True, points[firsts[i], 0] + span
        for row in range(firsts[i] + 1, lasts[i]):
            if points[row, 0] >= due:
                ends[row], due = True, points[row, 0] + step
    return ends
