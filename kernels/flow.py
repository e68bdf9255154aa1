"""Pyramidal optical flow, computed only where the picture changed.

A pyramid is one (rows, pitch) array that holds the working picture with its two halvings below it.
Each level is divided into cells of 4x4 of its own pixels, and a cell is matched by the 8x8 window
around it. Whole pixels come from block matching, coarse to fine, and the fraction from one
Lucas-Kanade step that allows for a change of brightness and contrast.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.scaling import RUN, Bytes, halve
from oddwatch.kernels.simd import convert, load, maximum, minimum, patch, store, total
from oddwatch.kernels.widening import byte_dot, byte_total, pair_sums

CELL = 4
LEVELS = 3
WINDOW = 8
REACH = 2
"""How many pixels of the coarsest level, each a cell wide, are searched each way."""
_AREA = WINDOW * WINDOW
_BYTES = 2 * RUN
_UNMATCHED = 1 << 20
_PULL = 6
"""What a pixel of displacement adds to a match's cost, so that flow does not slide along an edge."""
LEAST_CHANGE = 48
"""The summed difference of a cell's 16 pixels that counts as change in a picture without noise."""
_LIGHT = 0.25
"""A cell is only lit differently when the rest of its change is under this share of that in brightness."""
_EXPLAINED = 0.6
"""A cell moves when displacing it leaves less than this share of its change."""


class Flow(NamedTuple):
    """The flow between two pictures, and the scratch that finding it needs."""

    change: NDArray[np.uint16]
    """(cell rows, pitch / 4) summed absolute difference of each cell."""
    steps: NDArray[np.int16]
    """(LEVELS, cell rows, cell columns, 4) whole-pixel x and y, then the stamp of the frame they are for."""
    cells: NDArray[np.int32]
    """(cells, 2) row and column of each moving cell, in reading order."""
    shift: NDArray[np.float32]
    """(cells, 2) how far each moving cell came, x then y, in working pixels."""


@inline
def level_top(level: int, height: int) -> int:
    """Return the pyramid row at which a level starts."""
    return 0 if level == 0 else height if level == 1 else height + height // 2


@lean_kernel
def build_pyramid(pyramid: Bytes, width: int, height: int) -> None:
    """Fill the coarser levels from the picture at the top."""
    pitch = pyramid.shape[1]
    for level in range(1, LEVELS):
        source, target = level_top(level - 1, height) * pitch, level_top(level, height) * pitch
        halve(pyramid, source, pitch, pyramid, target, pitch, max(width >> level, RUN), height >> level)


@inline
def _distance(a: Any, b: Any) -> Any:
    return maximum(a, b) - minimum(a, b)


@lean_kernel
def measure_change(now: Bytes, before: Bytes, change: NDArray[np.uint16]) -> None:
    """Sum the absolute difference of two pictures over each cell."""
    pitch = now.shape[1]
    for row in range(change.shape[0]):
        for x in range(0, pitch, _BYTES):
            at = row * CELL * pitch + x
            summed = pair_sums(_distance(load(now, at, _BYTES), load(before, at, _BYTES)))
            for _ in range(1, CELL):
                at += pitch
                summed += pair_sums(_distance(load(now, at, _BYTES), load(before, at, _BYTES)))
            store(change, (row * pitch + x) // CELL, convert(pair_sums(summed), np.uint16))


@inline
def window_origin(cell: int, extent: int) -> int:
    """Return where a cell's window starts, leaving a pixel on each side for gradients."""
    return max(1, min(cell * CELL - 2, extent - WINDOW - 1))


class _Site(NamedTuple):
    """A window within one level."""

    at: int
    x: int
    y: int
    width: int
    height: int


@inline
def _site(level: int, row: int, column: int, width: int, height: int, pitch: int) -> _Site:
    x, y = window_origin(column, width >> level), window_origin(row, height >> level)
    return _Site((level_top(level, height) + y) * pitch + x, x, y, width >> level, height >> level)


@inline
def _better(window: Any, before: Bytes, site: _Site, dx: int, dy: int, best: Any) -> Any:
    """Return (cost, dx, dy) if coming from that far matches better than `best`, else `best`."""
    if not (0 <= site.x - dx <= site.width - WINDOW and 0 <= site.y - dy <= site.height - WINDOW):
        return best
    pitch = before.shape[1]
    earlier = patch(before, site.at - dy * pitch - dx, pitch, WINDOW)
    cost = byte_total(_distance(window, earlier)) + _PULL * (abs(dx) + abs(dy))
    return (cost, dx, dy) if cost < best[0] else best


@inline
def _match(
    now: Bytes,
    before: Bytes,
    flow: Flow,
    level: int,
    row: int,
    column: int,
    site: _Site,
    stamp: int,
    reach: int,
) -> None:
    """Find a cell's whole-pixel step: the best of its neighbours' and its parent's, then downhill."""
    window, steps = patch(now, site.at, now.shape[1], WINDOW), flow.steps
    best = _better(window, before, site, 0, 0, (_UNMATCHED, 0, 0))
    if level == LEVELS - 1:
        for dy in range(-reach, reach + 1):
            for dx in range(-reach, reach + 1):
                best = _better(window, before, site, dx, dy, best)
    for guess in range(3 if level == LEVELS - 1 else 4):
        # This cell a frame ago, the cells to the left and above, and the parent.
        up, y, x = (
            (1, row // 2, column // 2) if guess == 3 else (0, row - (guess == 2), column - (guess == 1))
        )
        if y >= 0 and x >= 0 and steps[level + up, y, x, 2] == stamp - (guess == 0):
            dx, dy = steps[level + up, y, x, 0] << up, steps[level + up, y, x, 1] << up
            if (dx != best[1] or dy != best[2]) and (dx != 0 or dy != 0):
                best = _better(window, before, site, dx, dy, best)
    for _ in range(3):
        cost, dx, dy = best
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            best = _better(window, before, site, dx + x, dy + y, best)
        if best[0] == cost:
            break
    steps[level, row, column, 0], steps[level, row, column, 1] = best[1], best[2]
    steps[level, row, column, 2] = stamp


@inline
def window_at(picture: Bytes, at: int) -> Any:
    """Return the window that starts at an offset, as 16-bit lanes."""
    return convert(patch(picture, at, picture.shape[1], WINDOW), np.int16)


@inline
def _sum(a: Any) -> np.float32:
    return np.float32(total(a))


@inline
def _about_means(products: int, a: Any, b: Any) -> np.float32:
    return np.float32(products * _AREA - total(a) * total(b)) * np.float32(1 / _AREA)


@inline
def covariance(a: Any, b: Any) -> np.float32:
    """Return the sum of products of two windows about their means."""
    return _about_means(total(convert(a, np.int32) * convert(b, np.int32)), a, b)


@inline
def pixel_covariance(a: Any, b: Any) -> np.float32:
    """Return the same for windows of pixels, which fit in bytes."""
    return _about_means(byte_dot(convert(a, np.uint8), convert(b, np.uint8)), a, b)


@inline
def unexplained(now: Any, before: Any) -> tuple[np.float32, np.float32]:
    """Return the squared difference of two windows once brought to one contrast, and the gain used."""
    own, other = pixel_covariance(now, now), pixel_covariance(before, before)
    gain = min(
        max(np.sqrt((own + np.float32(_AREA)) / (other + np.float32(_AREA))), np.float32(0.3)), np.float32(3)
    )
    return own + gain * (gain * other - np.float32(2) * pixel_covariance(now, before)), gain


@inline
def refine(now: Bytes, at: int, earlier: Any) -> tuple[np.float32, np.float32, np.float32]:
    """Return the fraction of a pixel that a window moved from `earlier`, and the error that remains."""
    window, pitch = window_at(now, at), now.shape[1]
    across = window_at(now, at + 1) - window_at(now, at - 1)
    down = window_at(now, at + pitch) - window_at(now, at - pitch)
    error, gain = unexplained(window, earlier)
    xx, yy, xy = covariance(across, across), covariance(down, down), covariance(across, down)
    damping = np.float32(0.02) * (xx + yy) + np.float32(4 * _AREA)
    xx, yy = xx + damping, yy + damping
    bx = gain * covariance(across, earlier) - covariance(across, window)
    by = gain * covariance(down, earlier) - covariance(down, window)
    determinant = xx * yy - xy * xy
    u, v = (yy * bx - xy * by) / determinant, (xx * by - xy * bx) / determinant
    # The gradients span two pixels, so the step is twice the solution.
    one = np.float32(1)
    return min(max(u + u, -one), one), min(max(v + v, -one), one), error - u * bx - v * by


@lean_kernel
def find_flow(
    now: Bytes,
    before: Bytes,
    width: int,
    height: int,
    least_change: int,
    stamp: int,
    flow: Flow,
    reach: int = REACH,
) -> int:
    """List the cells that moved, among those whose `flow.change` exceeds `least_change`; return how many.

    `stamp` counts the calls, from 2, and tells fresh steps from stale ones without clearing them.
    """
    pitch, count = now.shape[1], 0
    noise = np.float32(least_change * least_change / 8)
    for row in range(height // CELL):
        for column in range(width // CELL):
            if flow.change[row, column] <= least_change:
                continue
            site = _site(0, row, column, width, height, pitch)
            window, earlier = window_at(now, site.at), window_at(before, site.at)
            standing = unexplained(window, earlier)[0]
            # Under the soft edge of a cloud's shadow, most of the change is one of brightness.
            if standing < max(noise, _LIGHT * _sum(window - earlier) ** 2 / _AREA):
                continue
            for level in range(LEVELS - 1, -1, -1):
                y, x = row >> level, column >> level
                if flow.steps[level, y, x, 2] != stamp:
                    _match(
                        now, before, flow, level, y, x, _site(level, y, x, width, height, pitch), stamp, reach
                    )
            dx, dy = flow.steps[0, row, column, 0], flow.steps[0, row, column, 1]
            u, v, error = refine(now, site.at, window_at(before, site.at - dy * pitch - dx))
            if error < _EXPLAINED * standing:
                flow.cells[count, 0], flow.cells[count, 1] = row, column
                flow.shift[count, 0], flow.shift[count, 1] = dx + u, dy + v
                count += 1
    return count
