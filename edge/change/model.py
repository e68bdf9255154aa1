"""The change part of a bundle."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.alarms import Alarm
from oddwatch.edge.frames import Floats
from oddwatch.edge.view import View
from oddwatch.kernels.appearance import AREA, TILE, TILE_STEP

MOST_PATTERNS = 256


def tile_grid(view: View) -> tuple[int, int]:
    """Return the rows and columns of tiles."""
    return (view.height // 2 - TILE) // TILE_STEP + 1, (view.width // 2 - TILE) // TILE_STEP + 1


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """For each tile, sparse combinations of one atom that hold its usual looks, and how long things stay."""

    patterns: NDArray[np.int8]
    """(rows, columns, k, AREA) in units of 1 / PATTERN_UNIT."""
    visits: Floats
    """(rows, columns, 3) stays that ended, their seconds, and all seconds of staying."""
    seconds: float
    """The length of the footage behind `visits`."""
    alarm: Alarm

    def __post_init__(self) -> None:
        shape = self.patterns.shape
        if len(shape) != 4 or shape[3] != AREA or not 1 <= shape[2] <= MOST_PATTERNS:
            raise ValueError(f"expected patterns of shape (rows, columns, k, {AREA}), got {shape}")
        if self.visits.shape != (*shape[:2], 3) or (self.visits < 0).any() or not self.seconds > 1e-6:
            raise ValueError("the stays do not fit the patterns")
