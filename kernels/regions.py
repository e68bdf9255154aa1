"""The separate hot regions of a map."""

import numpy as np

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.trails import Floats

LEFT, TOP, RIGHT, BOTTOM, PEAK_ROW, PEAK_COLUMN, SHARE, REGION_COLUMNS = range(8)
"""A region's box, whose right and bottom are exclusive, its peak, and its norm as a share of the map's."""
CORE, SKIRT = 0.4, 0.1
"""The shares of its peak above which a region's box lies, and down to which its slopes belong to it."""


@inline
def _raised(value: np.float32, power: float) -> float:
    """A whole power takes a few multiplications, and any other takes far longer."""
    return float(np.float64(value) ** int(power) if power == int(power) else np.float64(value) ** power)


@inline
def _hottest(values: Floats) -> int:
    hottest, top = 0, values[0]
    for index, value in enumerate(values):
        if value > top:
            hottest, top = index, value
    return hottest


@kernel
def find_regions(heat: Floats, power: float, least: float, out: Floats) -> int:
    """Fill rows of `out` with regions, by falling peak, and return how many.

    A region is what touches its peak above `CORE` of it, with the slopes that fall away from there. The
    search ends at the first one after the hottest whose `power`-norm is under `least` times the map's.
    """
    rows, columns = heat.shape
    left_over, stack = heat.reshape(-1).copy(), np.empty(heat.size, np.int32)
    whole = 0.0
    for value in left_over:
        if value > 0:
            whole += _raised(value, power)
    for count in range(len(out)):
        peak = _hottest(left_over)
        top_value, summed, depth = left_over[peak], 0.0, 1
        if top_value <= 0:
            return count
        left, top, right, bottom = columns, rows, 0, 0
        left_over[peak], stack[0] = 0, peak
        while depth:
            depth -= 1
            row, column = divmod(int(stack[depth]), columns)
            value = heat[row, column]
            summed += _raised(value, power)
            in_core = value > CORE * top_value
            if in_core:
                left, right = min(left, column), max(right, column + 1)
                top, bottom = min(top, row), max(bottom, row + 1)
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    beside = left_over[y * columns + x]
                    if beside > SKIRT * top_value and (in_core or beside <= value):
                        left_over[y * columns + x], stack[depth] = 0, y * columns + x
                        depth += 1
        share = (summed / whole) ** (1 / power)
        if count and share < least:
            return count
        out[count, LEFT], out[count, TOP], out[count, RIGHT], out[count, BOTTOM] = left, top, right, bottom
        out[count, PEAK_ROW], out[count, PEAK_COLUMN] = divmod(peak, columns)
        out[count, SHARE] = share
    return len(out)
