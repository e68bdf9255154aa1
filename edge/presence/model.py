"""The presence part of a bundle."""

from dataclasses import dataclass

import numpy as np

from oddwatch.edge.activity import blocks
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.text import DAY_S
from oddwatch.edge.view import View
from oddwatch.kernels.activity import LOOK_SIDE

FEW_VISITS = 2.0
"""So many visits take three quarters off a place's rarity. One leaves it odd, and one a day does not."""
LEAST_LEVEL = 0.4
"""About two seconds of a small figure where nothing ever moved."""


def rarity(visits: Floats) -> Floats:
    """Return 1 for a place that is never visited, and next to 0 for one that often is."""
    return np.asarray((1 + visits / FEW_VISITS) ** -2, np.float32)


def check_visits(visits: Floats, anytime: Floats, count: int) -> None:
    """Refuse anything but `count` maps of visits, and one more of the same size."""
    if anytime.ndim != 2 or visits.shape != (count, *anytime.shape):
        raise ValueError(f"expected {count} maps of visits of shape {anytime.shape}, got {visits.shape}")
    if (visits < 0).any() or (anytime < 0).any():
        raise ValueError("counts of visits cannot be under 0")


@dataclass(frozen=True, eq=False)
class PresenceModel:
    """How often each place is visited in a week, or in all the footage if that is shorter."""

    lights: Floats
    """(k, LOOK_SIDE ** 2) the usual ways in which the view is lit."""
    visits: Floats
    """(k, block rows, block columns) in each of them."""
    anytime: Floats
    """(block rows, block columns) in any light."""
    alarm: Alarm

    @property
    def least_level(self) -> float:
        """It halves as the footage grows to a day, whose own peaks then show what stirs in vain."""
        return LEAST_LEVEL / (1 + min(self.alarm.seconds / DAY_S, 1))

    def __post_init__(self) -> None:
        if self.lights.shape[1:] != (LOOK_SIDE**2,) or not len(self.lights):
            raise ValueError(f"expected lights of shape (k, {LOOK_SIDE**2}), got {self.lights.shape}")
        check_visits(self.visits, self.anytime, len(self.lights))

    def fits(self, view: View | None) -> bool:
        return view is not None and self.anytime.shape == blocks(view)
