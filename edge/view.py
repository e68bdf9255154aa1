"""The size and rate at which a camera is analysed, whatever its stream delivers."""

import math
from dataclasses import dataclass
from typing import Self

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes
from oddwatch.edge.rates import GAP_S, RateError, too_slow
from oddwatch.kernels.appearance import TILE, TILE_STEP
from oddwatch.kernels.flow import CELL

LEAST_SIDE, MOST_SIDE = 48, 16384
"""The limits of a source's width and height, in pixels."""
MOST_PIXELS = 320 * 240
FASTEST_HZ = 10.0


@dataclass(frozen=True, eq=False)
class View:
    """The working picture of one camera."""

    width: int
    height: int
    rate_hz: float
    watched: Bytes | None = None
    """(cell rows, cell columns) 0 where the picture is ignored."""

    def __post_init__(self) -> None:
        if min(self.width, self.height) < LEAST_SIDE or self.width * self.height > 4 * MOST_PIXELS:
            raise ValueError(f"a working size of {self.width}x{self.height} is out of range")
        if not 0.01 <= self.rate_hz <= 120:
            raise ValueError(f"a working rate of {self.rate_hz} frames a second is out of range")
        if self.watched is not None and self.watched.shape != self.cells:
            raise ValueError("the mask does not fit the working size")

    @classmethod
    def for_source(cls, width: int, height: int, rate_hz: float) -> Self:
        """Choose the working picture: the source's, divided by the least whole number that makes it small."""
        check_source_size(width, height)
        if 0 < rate_hz < 1 / GAP_S:
            raise RateError(too_slow(1 / rate_hz))
        factor = math.ceil(math.sqrt(width * height / MOST_PIXELS))
        sides = (max(side // factor, LEAST_SIDE) for side in (width, height))
        return cls(next(sides), next(sides), min(max(round(rate_hz, 2), 0.01), FASTEST_HZ))

    @property
    def cells(self) -> tuple[int, int]:
        """Rows and columns of the grid on which motion is measured."""
        return self.height // CELL, self.width // CELL

    @property
    def tiles(self) -> tuple[int, int]:
        """Rows and columns of the grid on which the settled picture is described."""
        return (self.height // 2 - TILE) // TILE_STEP + 1, (self.width // 2 - TILE) // TILE_STEP + 1


def check_source_size(width: int, height: int) -> None:
    """Refuse pictures too small to hold a pyramid, or larger than any camera's."""
    if min(width, height) < LEAST_SIDE or max(width, height) > MOST_SIDE:
        raise InputError(
            f"the picture is {width}x{height}; use video with sides from {LEAST_SIDE} to {MOST_SIDE} pixels"
        )
