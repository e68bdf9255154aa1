"""The separate places in a detector's map of strangeness."""

from typing import NamedTuple

import numpy as np

from oddwatch.edge.frames import Floats, Region
from oddwatch.kernels.regions import REGION_COLUMNS, find_regions

MOST_SPOTS = 8


class HotSpot(NamedTuple):
    """One hot region of a map."""

    score: float
    rows: slice
    columns: slice
    peak: tuple[int, int]
    """Row and column."""

    def box(self, step: float, start: float = 0.0, margin: float = 0.0) -> Region:
        """In working pixels, for a map whose entry i covers `step` of them from `start + i * step`."""
        rows, columns = self.rows, self.columns
        left, top = start + step * columns.start - margin, start + step * rows.start - margin
        return left, top, start + step * columns.stop + margin, start + step * rows.stop + margin


def hot_spots(heat: Floats, power: float, score: float, least: float) -> list[HotSpot]:
    """Return the places whose own raw score is at least `least`, the hottest first.

    `score` is the whole map's, which must grow with its `power`-norm. The hottest place gets all of it, since
    a crowd can be strange although no part of it is. The others get their share.
    """
    if not score:
        return []
    out = np.empty((MOST_SPOTS, REGION_COLUMNS), np.float32)
    count = find_regions(heat, float(power), least / score, out)
    places: list[HotSpot] = []
    for *numbers, share in out[:count].tolist():
        left, top, right, bottom, row, column = map(int, numbers)
        own = score * share if places else score
        places.append(HotSpot(own, slice(top, bottom), slice(left, right), (row, column)))
    return places
