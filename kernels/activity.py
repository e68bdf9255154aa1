"""Where something is moving, at any speed, and how rare that is.

Flow cannot see what creeps. Here a cell is compared with the last few seconds instead: rain, leaves and
their shadows keep coming back to looks that the cell has had, and only what goes somewhere brings new ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import (
    CELL,
    WINDOW,
    level_top,
    pixel_covariance,
    unexplained,
    window_at,
    window_origin,
)
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.scaling import Bytes
from oddwatch.kernels.simd import maximum, minimum, patch, total
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, TRUST, Cells, Floats
from oddwatch.kernels.widening import byte_total

BLOCK = 2 * CELL
"""The side of a place, in working pixels."""
PICTURES, LAG = 13, 3
"""How many pictures are kept, and the age of the youngest that the latest is compared with."""
NEAR = 2
"""How many blocks each way belong to one thing."""
LASTING_S = 1.4
"""Movement counts once it has gone on this long, which a flash, an insect or a switched light does not."""
VISIT_S = 20.0
"""Movement at one place within this time is one visit."""
LOOK_SIDE = 4
"""The light is described by the brightness of so many parts of the view each way."""
OLD, SWAYING, NEW, NEW_AGAIN = range(4)
"""How a cell looks, beside how it has looked lately."""
_TEXTURE, _LIGHT = 0.2, 0.5
"""The shares of a window's own contrast, and of its change in brightness, that a new look must exceed."""
_SWAY = 2
"""What has gone only about this many pixels since the oldest picture sways, as in a gust after a calm."""
_BUILD_S, _FADE_S = 4.0, 2.0
"""The time constants with which heat follows a moving thing, and leaves a place where nothing moves."""


class Places(NamedTuple):
    """What is known of each block. All are (block rows, block columns)."""

    cells: Bytes
    """How many of its cells move."""
    reach: Bytes
    """From how many blocks away what moves there may have come since the last step."""
    age_s: Floats
    """For how long that has been moving, up to twice `LASTING_S`."""
    lasting: Bytes
    """`cells` where the movement has lasted, and otherwise 0."""
    visited_s: NDArray[np.float64]
    """When the latest visit began."""


@inline
def _outside(past: Bytes, latest: int, at: int) -> int:
    """Return by how much a cell's pixels lie outside the range that they had in the older pictures."""
    pitch, size = past.shape[2], past.shape[1] * past.shape[2]
    now = patch(past, latest * size + at, pitch, CELL)
    low = high = patch(past, (latest - LAG) % PICTURES * size + at, pitch, CELL)
    for age in range(LAG + 1, PICTURES):
        earlier = patch(past, (latest - age) % PICTURES * size + at, pitch, CELL)
        low, high = minimum(low, earlier), maximum(high, earlier)
    excess: int = byte_total((maximum(now, high) - high) + (low - minimum(now, low)))
    return excess


@inline
def _alike(window: Any, earlier: Any, allowed: float) -> bool:
    """Return whether two windows show the same, in whatever light."""
    relit = np.float32(total(window) - total(earlier)) ** 2 / WINDOW**2
    return bool(unexplained(window, earlier)[0] <= allowed + _LIGHT * relit)


@inline
def _judge(past: Bytes, latest: int, x: int, y: int, width: int, noise: float) -> int:
    """Return OLD if an older picture has the window at (x, y), SWAYING if the oldest nearly has, or NEW."""
    height, pitch = past.shape[1:]
    window = window_at(past[latest], y * pitch + x)
    allowed = noise + _TEXTURE * float(pixel_covariance(window, window))
    for age in range(LAG, PICTURES):
        if _alike(window, window_at(past[(latest - age) % PICTURES], y * pitch + x), allowed):
            return OLD
    oldest = past[(latest + 1) % PICTURES]
    for top in (max(y - _SWAY, 0), y, min(y + _SWAY, height - WINDOW)):
        for left in (max(x - _SWAY, 0), x, min(x + _SWAY, width - WINDOW)):
            if _alike(window, window_at(oldest, top * pitch + left), allowed):
                return SWAYING
    return NEW


@lean_kernel
def find_new_looks(
    past: Bytes, latest: int, width: int, height: int, change: NDArray[np.uint16], gate: int, looks: Bytes
) -> int:
    """Update `looks` (cell rows, cell columns), and return how many are new.

    `past` (PICTURES, height, pitch) is a ring. A cell whose `change` is within `gate`, the noise, is OLD.
    """
    pitch, count = past.shape[2], 0
    for row in range(looks.shape[0]):
        for column in range(looks.shape[1]):
            look = OLD
            if change[row, column] > gate and _outside(past, latest, CELL * (row * pitch + column)) > gate:
                x, y = window_origin(column, width), window_origin(row, height)
                look = _judge(past, latest, x, y, width, gate * gate / 4)
                if look == NEW:
                    count += 1
                    look = NEW_AGAIN if looks[row, column] >= NEW else NEW
            looks[row, column] = look
    return count


@inline
def _mostly_sways(looks: Bytes, row: int, column: int) -> bool:
    """Return whether more cells sway than are new, in a block and those around it."""
    balance = 0
    for y in range(max(2 * row - 2, 0), min(2 * row + 4, looks.shape[0])):
        for x in range(max(2 * column - 2, 0), min(2 * column + 4, looks.shape[1])):
            balance += int(looks[y, x] == SWAYING) - int(looks[y, x] >= NEW)
    return balance > 0


@lean_kernel
def count_moving(
    looks: Bytes, cells: Cells, trails: Floats, count: int, shaken: bool, interval_s: float, places: Places
) -> None:
    """Fill `places.cells` and `places.reach`.

    A cell with a new look moves if it had one a step ago too, or if it is among the `count` with flow, as
    fast things are. While the camera is `shaken` every look is new, and only trusted flow counts.
    """
    places.cells[:], places.reach[:] = 0, NEAR
    if not shaken:
        for row in range(looks.shape[0]):
            for column in range(looks.shape[1]):
                if looks[row, column] == NEW_AGAIN:
                    places.cells[row // 2, column // 2] += 1
    for i in range(count):
        row, column = cells[i, 0], cells[i, 1]
        if looks[row, column] >= NEW and (trails[i, TRUST] > 0.5 or not shaken):
            block = row // 2, column // 2
            places.cells[block] += shaken or looks[row, column] == NEW
            travel = max(abs(trails[i, SPEED_X]), abs(trails[i, SPEED_Y])) * interval_s / BLOCK
            reach: int = min(NEAR + int(trails[i, TRUST] * travel), 255)
            places.reach[block] = max(places.reach[block], reach)
    for row, column in np.ndindex(places.cells.shape):
        if places.cells[row, column] and not shaken and _mostly_sways(looks, row, column):
            places.cells[row, column] = 0


@inline
def _highest(values: Floats, row: int, column: int, reach: int) -> float:
    highest = np.float32(0)
    for y in range(max(row - reach, 0), min(row + reach + 1, values.shape[0])):
        for x in range(max(column - reach, 0), min(column + reach + 1, values.shape[1])):
            highest = max(highest, values[y, x])
    return float(highest)


@lean_kernel
def age_movement(
    places: Places, time_s: float, interval_s: float, earlier: Floats, visits: NDArray[np.uint16]
) -> tuple[int, int]:
    """Carry ages along with what moves, and fill `places.lasting`. `earlier` is scratch of their shape.

    List in `visits` the flat index of each block at which a visit begins. Return how many blocks have
    lasting movement, and how many are listed.
    """
    rows, columns = earlier.shape
    lasting = listed = 0
    for row, column in np.ndindex(rows, columns):
        earlier[row, column] = places.age_s[row, column]
    for row, column in np.ndindex(rows, columns):
        block = row, column
        places.lasting[block] = 0
        if not places.cells[block]:
            places.age_s[block] = max(float(earlier[block]) - interval_s / 2, 0.0)
            continue
        age_s = _highest(earlier, row, column, int(places.reach[block])) + interval_s
        places.age_s[block] = min(age_s, 2 * LASTING_S)
        # However far apart the steps are, one is not enough.
        if age_s > max(LASTING_S, 1.25 * min(interval_s, 2 * LASTING_S)):
            places.lasting[block] = places.cells[block]
            lasting += 1
            if time_s - places.visited_s[block] >= VISIT_S:
                places.visited_s[block], visits[listed] = time_s, row * columns + column
                listed += 1
    return lasting, listed


@lean_kernel
def warm_places(places: Places, rarity: Floats, interval_s: float, earlier: Floats, heat: Floats) -> float:
    """Advance `heat`, which travels with what moves, and return its top. `earlier` is scratch.

    It tends to the mean `rarity` under a thing, times the fourth root of its count of cells: being somewhere
    matters far more than being large.
    """
    rows, columns = heat.shape
    kept, faded, top = np.exp(-interval_s / _BUILD_S), np.exp(-interval_s / _FADE_S), 0.0
    for row, column in np.ndindex(rows, columns):
        earlier[row, column] = heat[row, column]
    for row, column in np.ndindex(rows, columns):
        value = earlier[row, column] * faded
        if places.lasting[row, column]:
            cells = summed = 0.0
            for y in range(max(row - NEAR, 0), min(row + NEAR + 1, rows)):
                for x in range(max(column - NEAR, 0), min(column + NEAR + 1, columns)):
                    cells += places.lasting[y, x]
                    summed += places.lasting[y, x] * rarity[y, x]
            carried = _highest(earlier, row, column, int(places.reach[row, column]))
            target = summed / cells * np.sqrt(np.sqrt(cells))
            # Someone on the usual path must not carry off the heat of someone beside it.
            value = max(value, min(kept * carried + (1 - kept) * target, 2 * target))
        heat[row, column] = value if value > 1e-4 else 0
        top = max(top, float(heat[row, column]))
    return top


@lean_kernel
def describe_light(pyramid: Bytes, width: int, height: int, light: Floats) -> None:
    """Write the logarithm of each part's brightness to `light` (LOOK_SIDE ** 2,). Near black, little."""
    top, rows, columns = level_top(2, height), height // CELL // LOOK_SIDE, width // CELL // LOOK_SIDE
    for part in range(LOOK_SIDE**2):
        first_row, first_column, summed = top + part // LOOK_SIDE * rows, part % LOOK_SIDE * columns, 0
        for y in range(rows):
            line = pyramid[first_row + y, first_column : first_column + columns]
            for x in range(columns):
                summed += line[x]
        light[part] = np.log(summed / (rows * columns) + 8)
