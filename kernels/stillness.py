"""Whether two pictures of a view, taken a second or two apart, show the same."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import CELL, covariance, unexplained, window_at, window_origin
from oddwatch.kernels.jit import lean_kernel
from oddwatch.kernels.scaling import Bytes

TEXTURE = 0.2
"""The share of a window's own contrast by which coarse coding may alter it."""


@lean_kernel
def count_unlike(
    now: Bytes, before: Bytes, width: int, change: NDArray[np.uint16], least: int, sure: int, noise: float
) -> int:
    """Count the cells whose `change` is above `sure`, or above `least` in a window that looks different.

    It does if, at one contrast, its squared difference exceeds `noise` and a share of its own texture.
    """
    (height, pitch), count = now.shape, 0
    for row in range(height // CELL):
        for column in range(width // CELL):
            if change[row, column] > sure:
                count += 1
            elif change[row, column] > least:
                at = window_origin(row, height) * pitch + window_origin(column, width)
                window = window_at(now, at)
                error = unexplained(window, window_at(before, at))[0]
                count += int(error > noise + TEXTURE * covariance(window, window))
    return count
