"""The colour of each cell, from a decoder's plane of any size."""

import numpy as np
from numba import types

from oddwatch.kernels.flow import CELL
from oddwatch.kernels.jit import kernel_for
from oddwatch.kernels.scaling import Bytes
from oddwatch.kernels.trails import Floats


@kernel_for(types.Array(types.uint8, 2, "A", readonly=True), *[types.int64] * 4, types.float32[:, ::1])
def sample_cells(plane: Bytes, width: int, height: int, x: int, y: int, out: Floats) -> None:
    """Write each cell's mean less 128, for a working picture of that size that lies `x`, `y` off.

    Two by two samples of a cell are enough, since video keeps colour coarse.
    """
    rows, columns = out.shape
    across = np.empty(2 * columns, np.uint32)
    for i in range(len(across)):
        across[i] = min(max(((i + 0.5) * (CELL / 2) + x) * (plane.shape[1] / width), 0), plane.shape[1] - 1)
    out[:] = -128
    for i in range(2 * rows):
        down = min(max(((i + 0.5) * (CELL / 2) + y) * (plane.shape[0] / height), 0), plane.shape[0] - 1)
        line, means = plane[int(down)], out[i // 2]
        for column in range(columns):
            means[column] += np.float32(line[across[2 * column]] + line[across[2 * column + 1]]) / 4
