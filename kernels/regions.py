"""Connected regions of a map."""

import numpy as np

from oddwatch.kernels.jit import kernel
from oddwatch.kernels.trails import Floats


@kernel
def hottest(heat: Floats, share: float) -> tuple[int, int, int, int]:
    """Return left, top, right and bottom (exclusive) of what touches the peak and exceeds `share` of it."""
    rows, columns = heat.shape
    peak, flat = 0, heat.reshape(-1)
    for at in range(len(flat)):
        peak = at if flat[at] > flat[peak] else peak
    floor = flat[peak] * share
    seen, stack, depth = np.zeros(heat.size, np.bool_), np.empty(heat.size, np.int32), 1
    seen[peak], stack[0] = True, peak
    left, top, right, bottom = columns, rows, 0, 0
    while depth:
        depth -= 1
        row, column = divmod(int(stack[depth]), columns)
        left, top, right, bottom = (
            min(left, column),
            min(top, row),
            max(right, column + 1),
            max(bottom, row + 1),
        )
        for y in range(max(row - 1, 0), min(row + 2, rows)):
            for x in range(max(column - 1, 0), min(column + 2, columns)):
                if heat[y, x] > floor and not seen[y * columns + x]:
                    seen[y * columns + x], stack[depth] = True, y * columns + x
                    depth += 1
    return left, top, right, bottom
