"""Velocities averaged along the paths that things take.

One frame's flow is noisy, and swinging legs outrun their owner. Following each cell back to where it
came from averages both away, and shows how long the thing has kept moving, which rain never does,
and how steadily, which leaves and their shadows never do.
"""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import CELL
from oddwatch.kernels.jit import lean_kernel
from oddwatch.kernels.simd import load, store

Floats = NDArray[np.float32]
Cells = NDArray[np.int32]
SPEED_X, SPEED_Y, TRUST = range(3)
"""The columns of a trail. A fourth is scratch."""
_AGE, _SQUARED = 2, 3
"""In the memory of trails, these follow the velocity."""
AVERAGE_S = 0.5
FORGET_S = 0.15
"""The time constant with which a cell that stopped moving loses its trail."""
FLEETING, GROWN = 0.3, 0.55
"""The age of a snowflake's trail, which counts for nothing, and that from which a trail counts in full."""


@lean_kernel
def follow(
    cells: Cells, shift: Floats, count: int, interval_s: float, memory: Floats, trails: Floats
) -> None:
    """Fill `trails` (cells, 4) with x and y velocity in pixels a second, and a trust from 0 to 1.

    Trust grows with a trail's age, which nears 1, and with its steadiness: the share of its mean squared
    speed that its mean velocity accounts for. `memory` (rows + 1, columns + 1, 4) carries the age-weighted
    velocity, the age and the age-weighted squared speed between frames.
    """
    rows, columns = memory.shape[0] - 1, memory.shape[1] - 1
    fresh = np.float32(min(1 - np.exp(-interval_s / AVERAGE_S), FLEETING))
    for i in range(count):
        y = min(max(cells[i, 0] - shift[i, 1] / CELL, 0), rows - 1)
        x = min(max(cells[i, 1] - shift[i, 0] / CELL, 0), columns - 1)
        above = 4 * (int(y) * (columns + 1) + int(x))
        below = above + 4 * (columns + 1)
        left = load(memory, above, 4) + (load(memory, below, 4) - load(memory, above, 4)) * (y - int(y))
        right = load(memory, above + 4, 4) + (load(memory, below + 4, 4) - load(memory, above + 4, 4)) * (
            y - int(y)
        )
        store(trails, 4 * i, (left + (right - left) * (x - int(x))) * (1 - fresh))
        trails[i, SPEED_X] += fresh * shift[i, 0] / interval_s
        trails[i, SPEED_Y] += fresh * shift[i, 1] / interval_s
        trails[i, _AGE] += fresh
        trails[i, _SQUARED] += fresh * (shift[i, 0] ** 2 + shift[i, 1] ** 2) / interval_s**2
    fade(memory.reshape(-1), np.float32(np.exp(-interval_s / FORGET_S)))
    for i in range(count):
        store(memory, 4 * (cells[i, 0] * (columns + 1) + cells[i, 1]), load(trails, 4 * i, 4))
        age = trails[i, _AGE]
        trails[i, SPEED_X] /= age
        trails[i, SPEED_Y] /= age
        steadiness = (
            age
            * (trails[i, SPEED_X] ** 2 + trails[i, SPEED_Y] ** 2)
            / (trails[i, _SQUARED] + np.float32(1e-4))
        )
        trails[i, TRUST] = min(max((age - FLEETING) / (GROWN - FLEETING), 0), 1) * min(steadiness, 1) ** 3


@lean_kernel
def fade(values: Floats, share: np.float32) -> None:
    """Multiply a flat array by `share`, dropping to 0 long before slow subnormal numbers are reached."""
    for i in range(len(values)):
        values[i] = values[i] * share if abs(values[i]) > np.float32(1e-6) else np.float32(0)
