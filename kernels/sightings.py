"""Sightings: where something strange was, how large it was and how it moved, and which of them are alike.

A sighting is a row of `COLUMNS` numbers. Lengths are in widths of the view, so it holds at any working size.
"""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import CELL
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, TRUST, Cells, Floats

STATE, X, Y, WIDTH, HEIGHT, ACROSS, DOWN, HOUR, COLUMNS = range(9)
"""`X` and `Y` are its centre, and `ACROSS` and `DOWN` its velocity.
`HOUR` is the local time of day, or `NO_HOUR`."""
MOVING, STAYING, GONE = range(3)
NO_HOUR = -1.0

_PLACE, _SIZE, _VELOCITY = 0.05, 0.25, 0.4
"""By how much alike sightings may differ: in place, beyond half their size, and as shares of the greater."""
_SMALL, _SLOW = 0.005, 0.015
"""Differences in size and in velocity that say nothing."""
_KEEPS = 0.7
"""The cells of one thing differ by at most this share of what alike things may."""


@inline
def _same_velocity(across: float, down: float, other_across: float, other_down: float, share: float) -> bool:
    faster = max(np.hypot(across, down), np.hypot(other_across, other_down))
    return bool(np.hypot(across - other_across, down - other_down) <= share * (_VELOCITY * faster + _SLOW))


@inline
def _alike(one: Floats, other: Floats, share: float) -> bool:
    """Whether two sightings differ by at most this `share` of what is allowed. The hour has no say."""
    wider, taller = max(one[WIDTH], other[WIDTH]), max(one[HEIGHT], other[HEIGHT])
    return bool(
        one[STATE] == other[STATE]
        and abs(one[X] - other[X]) <= share * (_PLACE + wider / 2)
        and abs(one[Y] - other[Y]) <= share * (_PLACE + taller / 2)
        and abs(one[WIDTH] - other[WIDTH]) <= share * (_SIZE * wider + _SMALL)
        and abs(one[HEIGHT] - other[HEIGHT]) <= share * (_SIZE * taller + _SMALL)
        and _same_velocity(one[ACROSS], one[DOWN], other[ACROSS], other[DOWN], share)
    )


@inline
def _hours_apart(one: Floats, other: Floats) -> float:
    """Return 0 if the first has no hour, and 12 if only the other has none."""
    if one[HOUR] == NO_HOUR or other[HOUR] == NO_HOUR:
        return 0.0 if one[HOUR] == NO_HOUR else 12.0
    apart = abs(float(one[HOUR]) - float(other[HOUR]))
    return min(apart, 24 - apart)


@inline
def _is_inside(cells: Cells, i: int, box: tuple[float, float, float, float]) -> bool:
    x, y = CELL * (cells[i, 1] + 0.5), CELL * (cells[i, 0] + 0.5)
    return bool(box[0] <= x <= box[2] and box[1] <= y <= box[3])


@lean_kernel
def measure_movement(
    cells: Cells,
    trails: Floats,
    box: tuple[float, float, float, float],
    width: int,
    counts: Cells,
    sighting: Floats,
) -> None:
    """Give a sighting the velocity of the `cells` in the box, and the size of those that keep to it.

    Its width is how many of them share a row with one, on average, and its height how many share a column.
    A passer-by adds little to either. `counts` is (2, cells on the longer side) zeros, and is left so.
    """
    trust = across = down = 0.0
    for i in range(len(cells)):
        if _is_inside(cells, i, box):
            trust += trails[i, TRUST] ** 2
            across += trails[i, TRUST] ** 2 * trails[i, SPEED_X] / width
            down += trails[i, TRUST] ** 2 * trails[i, SPEED_Y] / width
    across, down, count = across / max(trust, 1e-9), down / max(trust, 1e-9), 0
    for i in range(len(cells) if trust else 0):
        own = trails[i, SPEED_X] / width, trails[i, SPEED_Y] / width
        if _is_inside(cells, i, box) and _same_velocity(across, down, own[0], own[1], _KEEPS):
            counts[0, cells[i, 0]] += 1
            counts[1, cells[i, 1]] += 1
            count += 1
    sighting[ACROSS], sighting[DOWN] = across, down
    for side in range(2):
        pairs = 0
        for line in range(counts.shape[1]):
            pairs, counts[side, line] = pairs + counts[side, line] ** 2, 0
        sighting[WIDTH + side] = CELL * pairs / max(count, 1) / width


@lean_kernel
def has_alike(known: Floats, sighting: Floats, hours: float, share: float) -> bool:
    """Return whether a row of `known` is like the sighting, and at most so many `hours` from it."""
    for i in range(len(known)):
        if _hours_apart(known[i], sighting) <= hours and _alike(known[i], sighting, share):
            return True
    return False


@lean_kernel
def count_days(
    sightings: Floats, times_s: NDArray[np.float64], hours: float, apart_s: float, out: NDArray[np.int32]
) -> None:
    """Count for each sighting the times, at least `apart_s` apart, that its like came at about its hour.

    The sightings are in the order of their times.
    """
    for i in range(len(sightings)):
        out[i], latest_s = 0, -np.inf
        for j in range(len(sightings)):
            is_due = times_s[j] - latest_s >= apart_s and _hours_apart(sightings[i], sightings[j]) <= hours
            if is_due and _alike(sightings[i], sightings[j], 1.0):
                out[i], latest_s = out[i] + 1, times_s[j]
