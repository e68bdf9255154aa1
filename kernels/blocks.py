"""From moving cells to one feature row for each block of them, and from the rows' errors to a heat map.

A block is 4x4 cells, and one starts at every second cell, so each cell lies in four. Block (r, c) covers
cell rows 2r - 2 to 2r + 1. A row of features is eight bands of eight directions: six for speed as a
multiple of the usual speed there, one for going against the usual way, one for being off the usual paths.
"""

from typing import Any, NamedTuple

import numpy as np

from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.simd import fma, load, store
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, TRUST, Cells, Floats, fade

DIRECTIONS = 8
SPEEDS = 6
AGAINST, ASTRAY = SPEEDS, SPEEDS + 1
FEATURES = (SPEEDS + 2) * DIRECTIONS
SPEED_STEP = 0.3
"""Band i is centred on (i + 1) times this share of the usual speed."""
FASTEST = 3.0
LEAST_CELLS = 3
OCTAVE_BINS, SPEED_BINS, SLOWEST = 4, 40, 0.5
"""Speeds are tallied in quarter octaves from half a pixel a second."""
_ONE_HOT = np.eye(DIRECTIONS, dtype=np.float32)


class Place(NamedTuple):
    """What is usual at each cell."""

    speed: Floats
    """(rows, columns) the speed that little exceeds, in pixels a second."""
    against: Floats
    """(rows, columns, DIRECTIONS) how unusual each direction is; 0 for ordinary ones."""
    astray: Floats
    """(rows, columns) how unusual any motion is."""
    weight: Floats
    """(rows, columns) how much a cell counts: more where things are far away, and so cover fewer cells."""
    squared: bool
    """Whether a cell counts by the square of its speed, rather than by its speed."""


@inline
def heading(x: float, y: float) -> tuple[int, int, np.float32]:
    """Return the two nearest of the directions, clockwise from rightward, and the second one's share."""
    across, down = abs(x), abs(y)
    turn = down / across if across > down else 2 - across / max(down, 1e-12)
    if x < 0:
        turn = 4 - turn
    if y < 0:
        turn = 8 - turn
    return int(turn) & 7, (int(turn) + 1) & 7, np.float32(turn - int(turn))


@lean_kernel
def tally(cells: Cells, trails: Floats, count: int, interval_s: float, seconds: Floats) -> None:
    """Add to `seconds` (rows, columns, DIRECTIONS + SPEED_BINS) the time in each direction and speed."""
    for i in range(count):
        bins, weight = seconds[cells[i, 0], cells[i, 1]], trails[i, TRUST] ** 2 * interval_s
        one, other, share = heading(trails[i, SPEED_X], trails[i, SPEED_Y])
        bins[one] += weight * (1 - share)
        bins[other] += weight * share
        speed = max(np.hypot(trails[i, SPEED_X], trails[i, SPEED_Y]), SLOWEST)
        bins[DIRECTIONS + min(int(np.log2(speed / SLOWEST) * OCTAVE_BINS), SPEED_BINS - 1)] += weight


@inline
def _add_to_band(X: Floats, slot: int, band: int, parts: Any, amount: Any) -> None:
    at = slot * FEATURES + band * DIRECTIONS
    store(X, at, fma(parts, amount, load(X, at, DIRECTIONS)))


@lean_kernel
def describe(
    cells: Cells, trails: Floats, count: int, place: Place, slots: Cells, blocks: Cells, X: Floats
) -> int:
    """Fill a row of `X` for each block with enough moving cells, and `blocks` with its flat index.

    `slots` (block rows, block columns) is scratch. Return the number of rows.
    """
    width, flat, found = slots.shape[1], slots.reshape(-1), 0
    flat[:] = 0
    for i in range(count):
        corner = cells[i, 0] // 2 * width + cells[i, 1] // 2
        for offset in (0, 1, width, width + 1):
            flat[corner + offset] += 1
    for block in range(len(flat)):
        if flat[block] >= LEAST_CELLS:
            blocks[found], flat[block] = block, found
            found += 1
        else:
            flat[block] = -1
    X.reshape(-1)[: found * FEATURES] = 0
    for i in range(count):
        row, column = np.uintp(cells[i, 0]), np.uintp(cells[i, 1])
        trust = trails[i, TRUST] ** 2 * place.weight[row, column]
        one, other, share = heading(trails[i, SPEED_X], trails[i, SPEED_Y])
        speed = np.sqrt(trails[i, SPEED_X] ** 2 + trails[i, SPEED_Y] ** 2) / place.speed[row, column]
        position = min(max(speed / SPEED_STEP - 1, 0), SPEEDS - 1)
        band = min(int(position), SPEEDS - 2)
        counted = min(speed, FASTEST)
        amount = np.float32(trust * counted * (counted if place.squared else 1))
        faster = np.float32(amount * (position - band))
        slower = amount - faster
        # The direction of something that hardly moves means little.
        decided = np.float32(trust * min(2 * speed * speed, 1))
        astray = trust * place.astray[row, column]
        parts = load(_ONE_HOT, one * DIRECTIONS, DIRECTIONS) * (np.float32(1) - share)
        parts += load(_ONE_HOT, other * DIRECTIONS, DIRECTIONS) * share
        against = load(
            place.against, (cells[i, 0] * place.against.shape[1] + cells[i, 1]) * DIRECTIONS, DIRECTIONS
        )
        corner = cells[i, 0] // 2 * width + cells[i, 1] // 2
        for offset in (0, 1, width, width + 1):
            slot = flat[np.uintp(corner + offset)]
            if slot >= 0:
                _add_to_band(X, slot, band, parts, slower)
                _add_to_band(X, slot, band + 1, parts, faster)
                _add_to_band(X, slot, AGAINST, parts * decided, against)
                _add_to_band(X, slot, ASTRAY, parts, astray)
    return found


@lean_kernel
def warm(
    heat: Floats, causes: Floats, blocks: Cells, X: Floats, errors: Floats, kept: float, squared: bool
) -> float:
    """Average a root of each block's error into `heat`, of which a share is `kept`. Return its 3-norm.

    That norm follows the strangest block, yet rises when a whole crowd is a little strange.
    Errors of `squared` features soar with speed. Their cube root keeps the tail of the peaks light enough
    to be extrapolated. `causes` (blocks, FEATURES) keeps the row of `X` that last raised each heat.
    """
    flat = heat.reshape(-1)
    fade(flat, np.float32(kept))
    for i in range(len(errors)):
        block, root = blocks[i], np.cbrt(errors[i]) if squared else np.sqrt(errors[i])
        if kept * root >= flat[block]:
            store(causes, block * FEATURES, load(X, i * FEATURES, FEATURES))
        flat[block] += (1 - kept) * root
    summed = 0.0
    for block in range(len(flat)):
        value = np.float64(max(np.float32(0), flat[block]))
        summed += value * value * value
    return float(summed ** (1 / 3))
