"""The size part of a bundle."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.view import View
from oddwatch.kernels.pieces import CIRCUMSTANCES, PATCH, TRAITS, Usual

MOMENTS = (CIRCUMSTANCES + TRAITS,) * 2


def patches(view: View) -> tuple[int, int]:
    """Return the rows and columns of the grid on which usual sizes are kept."""
    rows, columns = view.cells
    return -(-rows // PATCH), -(-columns // PATCH)


@dataclass(frozen=True, eq=False)
class SizeModel:
    """How large things usually are at each place, and how much they glide. `Usual` describes the maps."""

    slopes: Floats
    offset: Floats
    spread: Floats
    moments: Doubles
    """(patch rows, patch columns, 6, 6) the tally from which the maps are derived."""
    alarm: Alarm

    least_level: ClassVar[float] = 3.0
    """Standard deviations."""

    def __post_init__(self) -> None:
        grid = self.offset.shape[:2]
        shapes = [part.shape for part in (self.slopes, self.offset, self.spread, self.moments)]
        if shapes != [(CIRCUMSTANCES, TRAITS), (*grid, TRAITS), (*grid, TRAITS), (*grid, *MOMENTS)]:
            raise ValueError("the maps of usual sizes do not share one grid")
        if not (self.spread > 1e-6).all() or any((np.abs(m) > 1e6).any() for m in (self.slopes, self.offset)):
            raise ValueError("the maps of usual sizes are out of range")

    @property
    def usual(self) -> Usual:
        """The maps as the kernel takes them."""
        return Usual(*(np.array(m, np.float32, order="C") for m in (self.slopes, self.offset, self.spread)))

    def fits(self, view: View | None) -> bool:
        return view is not None and self.offset.shape[:2] == patches(view)
