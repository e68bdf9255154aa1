"""The look part of a bundle."""

from dataclasses import dataclass
from typing import ClassVar

from oddwatch.edge.frames import Bytes
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.look.thumbnails import thumbnail_shape
from oddwatch.edge.view import View

MOST_THUMBNAILS = 512


@dataclass(frozen=True, eq=False)
class LookModel:
    """A sample of how the whole view has looked."""

    thumbnails: Bytes
    """(n, 3, rows, columns) as `oddwatch.edge.look.thumbnails.thumbnail` makes them."""
    alarm: Alarm

    least_level: ClassVar[float] = 0.25
    """Three patches that are a quarter brighter or darker than they should be."""

    def __post_init__(self) -> None:
        if self.thumbnails.ndim != 4 or not 1 <= len(self.thumbnails) <= 16 * MOST_THUMBNAILS:
            raise ValueError(
                f"expected thumbnails of shape (n, 3, rows, columns), got {self.thumbnails.shape}"
            )

    def fits(self, view: View | None) -> bool:
        return view is not None and self.thumbnails.shape[1:] == thumbnail_shape(view)
