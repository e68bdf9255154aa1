"""The look part of a bundle."""

from dataclasses import dataclass

from oddwatch.edge.frames import Bytes
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.look.thumbnails import thumbnail_shape
from oddwatch.edge.text import DAY_S
from oddwatch.edge.view import View

MOST_THUMBNAILS = 2048
SLIGHT = 0.2
"""The score of four patches that are a fifth brighter or darker than they should be."""


@dataclass(frozen=True, eq=False)
class LookModel:
    """A sample of how the whole view has looked."""

    thumbnails: Bytes
    """(n, 3, rows, columns) as `oddwatch.edge.look.thumbnails.thumbnail` makes them."""
    alarm: Alarm
    seconds: float
    """The length of the footage that they were drawn from."""

    @property
    def least_level(self) -> float:
        """Less than a day of footage has missed some lights. A minute of it claims a third as much."""
        return float(SLIGHT * max(DAY_S / self.seconds, 1) ** 0.155)

    def __post_init__(self) -> None:
        if self.thumbnails.ndim != 4 or not 1 <= len(self.thumbnails) <= 4 * MOST_THUMBNAILS:
            raise ValueError(
                f"expected thumbnails of shape (n, 3, rows, columns), got {self.thumbnails.shape}"
            )
        if not self.seconds > 0:
            raise ValueError("thumbnails must come from some footage")

    def fits(self, view: View | None) -> bool:
        return view is not None and self.thumbnails.shape[1:] == thumbnail_shape(view)
