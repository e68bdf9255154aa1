"""Thumbnails of the whole view, and how far each patch of one lies from those that are most like it."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.appearance import LOG
from oddwatch.kernels.jit import kernel
from oddwatch.kernels.scaling import Bytes
from oddwatch.kernels.trails import Floats

_TAKEN = 2**62
UNIT = 64
"""A thumbnail's steps for each unit of log brightness."""
CHROMA_STEPS = 0.4
"""Its steps for each of U and V. A strong colour then counts like a doubling of brightness."""
NEIGHBOURS = 24


@kernel
def shrink(half: Bytes, chroma: Floats, cell_rows: int, cell_columns: int, out: Bytes) -> None:
    """Fill `out` (3, rows, columns) with each patch's mean log brightness, U and V.

    `half` has 2x2 pixels for each cell. `chroma` is (2, cell_rows, cell_columns), or empty for grey.
    """
    _, rows, columns = out.shape
    for row, column in np.ndindex(rows, columns):
        top, bottom = row * cell_rows // rows, (row + 1) * cell_rows // rows
        left, right = column * cell_columns // columns, (column + 1) * cell_columns // columns
        logs, u, v, cells = 0.0, 0.0, 0.0, (bottom - top) * (right - left)
        for y in range(top, bottom):
            for x in range(left, right):
                upper, lower = half[2 * y], half[2 * y + 1]
                logs += LOG[(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) // 4]
                if len(chroma):
                    u, v = u + chroma[0, y, x], v + chroma[1, y, x]
        out[0, row, column] = round(UNIT * (logs / cells - LOG[0]))
        out[1, row, column] = round(128 + CHROMA_STEPS * u / cells)
        out[2, row, column] = round(128 + CHROMA_STEPS * v / cells)


@kernel
def misfit(known: NDArray[np.int16], seen: NDArray[np.int16], out: Floats) -> None:
    """Write each patch's least distance from that patch in the `NEIGHBOURS` nearest of `known`.

    `known` is (n, 3 * patches), plane after plane, and `seen` is one such row. Distances are in `UNIT`s.
    """
    # Each rank holds a distance and then its row. NumPy's `argmin` would make Numba load SciPy.
    ranks, patches = np.empty(len(known), np.int64), len(out)
    for i in range(len(known)):
        summed = np.int32(0)
        for j in range(len(seen)):
            step = np.int32(np.int16(known[i, j] - seen[j]))
            summed = np.int32(summed + step * step)
        ranks[i] = summed * len(known) + i
    out[:] = np.inf
    for _ in range(min(NEIGHBOURS, len(known))):
        first = _TAKEN
        for i in range(len(ranks)):
            first = min(first, ranks[i])
        nearest = first % len(known)
        ranks[nearest] = _TAKEN
        row, now = known[nearest].reshape(3, patches), seen.reshape(3, patches)
        for patch in range(patches):
            squared = np.float32(0)
            for plane in range(3):
                squared += np.float32(row[plane, patch] - now[plane, patch]) ** 2
            out[patch] = min(out[patch], np.sqrt(squared) / UNIT)
