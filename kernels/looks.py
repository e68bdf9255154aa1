"""Thumbnails of the whole view, and how far each patch of one lies from those that are most like it."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.appearance import LOG
from oddwatch.kernels.jit import kernel, lean_kernel
from oddwatch.kernels.scaling import Bytes
from oddwatch.kernels.trails import Floats

_TAKEN = 2**62
UNIT = 64
"""A thumbnail's steps for each unit of log brightness."""
CHROMA_STEPS = 0.4
"""Its steps for each of U and V. A strong colour then counts like a doubling of brightness."""
NEIGHBOURS = 24


@lean_kernel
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


@lean_kernel
def level(thumbnails: Bytes, watched: NDArray[np.bool_], out: NDArray[np.int16]) -> None:
    """Write `thumbnails` (n, 3, rows, columns) less each plane's mean, and 0 where they are not `watched`."""
    flags = watched.reshape(-1)
    planes, levelled, count = thumbnails.reshape(-1, len(flags)), out.reshape(-1, len(flags)), 0
    for flag in flags:
        count += int(flag)
    for i in range(len(planes)):
        summed = 0
        for j in range(len(flags)):
            summed += int(planes[i, j] * flags[j])
        mean = summed // max(count, 1)
        for j in range(len(flags)):
            levelled[i, j] = (planes[i, j] - mean) * flags[j]


@lean_kernel
def average_misfit(now: Floats, shares: Floats, accepted: Floats, averages: Floats, lately: Floats) -> None:
    """Move `accepted` towards the misfit `now`, and both `averages` towards what exceeds it.

    `shares` are the steps of `accepted` up and down, and of each average. `lately` gets their geometric mean.
    """
    for row, column in np.ndindex(now.shape):
        new = now[row, column] - accepted[row, column]
        accepted[row, column] += new * shares[0 if new > 0 else 1]
        for k in range(2):
            averages[k, row, column] += (max(new, 0) - averages[k, row, column]) * shares[2 + k]
        lately[row, column] = np.sqrt(averages[0, row, column] * averages[1, row, column])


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
