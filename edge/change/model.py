"""The change part of a bundle."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.view import View
from oddwatch.kernels.appearance import AREA, VISIT_COLUMNS
from oddwatch.kernels.dwelling import KEPT_S

MOST_PATTERNS = 256
STILL_BINS = int(KEPT_S)
_ENOUGH_S = 60.0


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
    stillness: Floats | None = None
    """(STILL_BINS,) how often what stayed in a tile had not stirred for each number of seconds."""

    @property
    def least_level(self) -> float:
        """About one tile that looks wholly wrong, and more if there was too little footage to know them."""
        shortfall = max(_ENOUGH_S / self.seconds, 1)
        # Where things do stay, it takes longer still to learn for how long.
        busy = self.stillness is not None and self.stillness.any()
        return 0.6 * (shortfall**1.5 if busy else math.sqrt(shortfall))

    def __post_init__(self) -> None:
        shape = self.patterns.shape
        if len(shape) != 4 or shape[3] != AREA or not 1 <= shape[2] <= MOST_PATTERNS:
            raise ValueError(f"expected patterns of shape (rows, columns, k, {AREA}), got {shape}")
        if (
            self.visits.shape != (*shape[:2], VISIT_COLUMNS)
            or (self.visits < 0).any()
            or not self.seconds > 1e-6
        ):
            raise ValueError("the stays do not fit the patterns")
        if self.stillness is not None and (self.stillness.shape != (STILL_BINS,) or self.stillness.min() < 0):
            raise ValueError(f"expected {STILL_BINS} counts of stillness")

    def fits(self, view: View | None) -> bool:
        return view is not None and self.patterns.shape[:2] == view.tiles
