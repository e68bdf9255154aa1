"""The samples that sparse combinations learn and judge."""

import numpy as np

from oddwatch.edge.frames import Floats
from oddwatch.edge.motion.model import Habits
from oddwatch.kernels.blocks import AGAINST, ASTRAY, DIRECTIONS, FEATURES, SPEED_STEP, SPEEDS, describe
from oddwatch.kernels.trails import Cells

USUAL_REASON = "unusual movement here"
_BAND_SPEEDS = SPEED_STEP * np.arange(1, SPEEDS + 1)


class Blocks:
    """Describes the moving blocks of one frame at a time, in arrays that it reuses."""

    def __init__(self, habits: Habits) -> None:
        self._place = habits.place
        rows, columns = habits.speed.shape
        self.shape = ((rows + 1) // 2 + 1, (columns + 1) // 2 + 1)
        self._slots = np.zeros(self.shape, np.int32)
        self.index = np.zeros(self._slots.size, np.int32)
        self.X = np.zeros((self._slots.size, FEATURES), np.float32)

    def describe(self, cells: Cells, trails: Floats, count: int) -> int:
        """Fill the first rows of `X` and `index` from the first `count` moving cells; return how many."""
        return describe(cells, trails, count, self._place, self._slots, self.index, self.X)


def reason(sample: Floats, residual: Floats) -> str:
    """Name the bands in which a sample has most that the model cannot account for."""
    # The error is the sum of these products, since the residual is orthogonal to the rest of the sample.
    excess = (sample * residual).reshape(-1, DIRECTIONS).sum(axis=1)
    amounts = sample.reshape(-1, DIRECTIONS).sum(axis=1)[:SPEEDS]
    is_fast = amounts @ _BAND_SPEEDS > amounts.sum()
    causes = {
        "faster than usual here" if is_fast else USUAL_REASON: excess[:SPEEDS].sum(),
        "against the usual direction here": excess[AGAINST],
        "movement where there is rarely any": excess[ASTRAY],
    }
    return max(causes, key=lambda cause: causes[cause])
