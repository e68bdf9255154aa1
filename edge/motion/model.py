"""The motion part of a bundle."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.view import View
from oddwatch.kernels.blocks import DIRECTIONS, FEATURES, SPEED_BINS, Place


@dataclass(frozen=True, eq=False)
class Habits:
    """How things usually move at each cell of a view. `Place` describes the maps."""

    speed: Floats
    against: Floats
    astray: Floats
    seconds: Floats
    """(rows, columns, DIRECTIONS + SPEED_BINS) the tally from which the maps are derived."""
    squared: bool | None = None
    """As in `Place`. The combinations of a format 1 bundle were learned without it."""

    def __post_init__(self) -> None:
        cells = self.speed.shape
        expected = [(*cells, DIRECTIONS), cells, (*cells, DIRECTIONS + SPEED_BINS)]
        if len(cells) != 2 or [self.against.shape, self.astray.shape, self.seconds.shape] != expected:
            raise ValueError("the maps of usual motion do not share one grid")
        # A kernel divides by the usual speed to get an index, which must never be NaN.
        if not (self.speed > 1e-6).all():
            raise ValueError("usual speeds must be above 0")
        if (self.seconds < 0).any() or any((np.abs(m) > 1e6).any() for m in (self.against, self.astray)):
            raise ValueError("the maps of usual motion are out of range")

    @property
    def place(self) -> Place:
        """The maps as the kernels take them."""
        # What is far away is slow in the picture, so usual speed stands in for perspective.
        middle = np.average(np.log(self.speed), weights=self.seconds.sum(axis=2, dtype=np.float64) + 1e-9)
        weight = np.sqrt(np.clip(np.exp(middle) / self.speed, 0.5, 2))
        maps = self.speed, self.against, self.astray, weight
        speed, against, astray, weight = (np.array(part, np.float32, order="C") for part in maps)
        return Place(speed, against, astray, weight, bool(self.squared))


@dataclass(frozen=True, eq=False)
class MotionModel:
    """Sparse combinations, and for a camera's model what its features and scores are measured against."""

    combinations: Combinations = field(metadata={"inline": True})
    habits: Habits | None = None
    alarm: Alarm | None = None

    least_level: ClassVar[float] = 4 ** (1 / 3)
    """One cell of motion that nothing accounts for, which lies in four blocks."""

    def __post_init__(self) -> None:
        if self.habits is not None and self.combinations.Q.shape[1] != FEATURES:
            raise ValueError(f"a camera's combinations must have {FEATURES} features")

    def fits(self, view: View | None) -> bool:
        return self.habits is None or (view is not None and self.habits.speed.shape == view.cells)
