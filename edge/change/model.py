"""The change part of a bundle."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.view import View
from oddwatch.kernels.appearance import AREA, VISIT_COLUMNS

MOST_PATTERNS = 256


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

    least_level: ClassVar[float] = 0.6
    """About one tile that looks wholly wrong."""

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

    def fits(self, view: View | None) -> bool:
        return view is not None and self.patterns.shape[:2] == view.tiles
