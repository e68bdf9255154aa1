"""How each tile of the settled picture looks, and for how long it has looked wrong.

The settled picture is the median of the last five pictures at half the working size, so it holds what
stays and not what passes. A tile is 8x8 of its pixels, and one starts at every fourth.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.scaling import RUN, Bytes
from oddwatch.kernels.simd import convert, load, maximum, minimum, patch, store, total
from oddwatch.kernels.trails import Floats

MEDIAN_OF = 5
TILE, TILE_STEP = 8, 4
AREA = TILE * TILE
PATTERN_UNIT = 200
"""Patterns are unit vectors, stored as 8-bit multiples of one part in this many."""
FAINT = 0.05
"""Contrast, as a ratio of brightness, below which a tile counts as more flat than textured."""
NOTICED = 0.1
"""A smaller difference, as one minus a squared cosine, is none."""
ABSORB_S = 300.0
"""What has stayed this long is part of the scene."""
LOG = np.log(np.arange(256, dtype=np.float32) + 16)
_RAMPS = (np.indices((TILE, TILE), np.float32) - (TILE - 1) / 2).reshape(2, AREA)
_RAMPS /= np.linalg.norm(_RAMPS, axis=1, keepdims=True)
_RELIT = 0.15
STAYS, STAYS_S, STAYING_S, VISIT_COLUMNS = range(4)
"""A tile's visits: the stays that ended, their seconds, and all seconds of staying."""


class Tiles(NamedTuple):
    """Each array starts with (tile rows, tile columns)."""

    looks: Floats
    """(..., AREA) unit vectors that describe the settled picture now."""
    brightness: Floats
    """The mean of its logarithm."""
    background: Floats
    """(..., AREA) how the tile looked lately, with nothing staying in it."""
    difference: Floats
    """From the background."""
    error: Floats
    """Under the trained patterns."""
    gain: Floats
    """In brightness, over the background's."""
    usual_error: Floats
    usual_brightness: Floats
    """These two are the background's."""
    stay_s: Floats
    """For how long the tile has looked wrong."""
    steady_s: Floats
    """For how long it has been unchanged."""

    @classmethod
    def zeros(cls, grid: tuple[int, ...]) -> "Tiles":
        """Return empty tiles."""
        shapes = ((*grid, AREA) if name in ("looks", "background") else grid for name in cls._fields)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


@kernel
def settle(latest: Bytes, out: Bytes) -> None:
    """Write the median of `latest` (5, rows, pitch) to `out`."""
    size = out.size
    for at in range(0, size, RUN):
        a, b = load(latest, at, RUN), load(latest, at + size, RUN)
        c, d = load(latest, at + 2 * size, RUN), load(latest, at + 3 * size, RUN)
        # The least and the greatest of any four cannot be the median.
        one, other = maximum(minimum(a, b), minimum(c, d)), minimum(maximum(a, b), maximum(c, d))
        last = load(latest, at + 4 * size, RUN)
        store(out, at, maximum(minimum(one, other), minimum(maximum(one, other), last)))


@inline
def _unit(vector: Any) -> Any:
    return vector * (np.float32(1) / np.sqrt(total(vector * vector)))


@kernel
def describe_tiles(picture: Bytes, logs: Floats, looks: Floats, brightness: Floats) -> None:
    """Describe each tile by its texture alone, without the level and slope that lighting gives it.

    A constant takes the place of the level, so that a flat tile does not lie in every subspace.
    `logs` is scratch of the picture's shape.
    """
    rows, columns = brightness.shape
    for y in range(rows * TILE_STEP + TILE_STEP):
        for x in range(columns * TILE_STEP + TILE_STEP):
            logs[y, x] = LOG[picture[y, x]]
    pitch, down, across = logs.shape[1], load(_RAMPS, 0, AREA), load(_RAMPS, AREA, AREA)
    for row in range(rows):
        for column in range(columns):
            tile = patch(logs, (row * pitch + column) * TILE_STEP, pitch, TILE)
            brightness[row, column] = total(tile) / AREA
            tile -= brightness[row, column]
            tile -= down * total(tile * down) + across * total(tile * across)
            store(looks, (row * columns + column) * AREA, _unit(tile + FAINT))


@kernel
def compare_tiles(patterns: NDArray[np.int8], telling: Floats, tiles: Tiles) -> tuple[float, float]:
    """Fill in difference, error and gain. Return the mean error and the share of wrong tiles, by `telling`.

    `patterns` (rows, columns, k, AREA) are each tile's combinations of one atom. With k = 0 the error is the
    difference from the background.
    """
    rows, columns, k, _ = patterns.shape
    summed, upset, seen = 0.0, 0.0, 1e-9
    for row in range(rows):
        for column in range(columns):
            tile = row * columns + column
            look = load(tiles.looks, tile * AREA, AREA)
            difference = 1 - total(look * load(tiles.background, tile * AREA, AREA)) ** 2
            rounded, best = convert(convert(look * 4096, np.int16), np.int32), 0
            for i in range(k):
                best = max(
                    best, abs(total(rounded * convert(load(patterns, (tile * k + i) * AREA, AREA), np.int32)))
                )
            error = max(1 - (best / (4096 * PATTERN_UNIT)) ** 2, 0) if k else difference
            tiles.difference[row, column], tiles.error[row, column] = difference, error
            tiles.gain[row, column] = tiles.brightness[row, column] - tiles.usual_brightness[row, column]
            seen += telling[row, column]
            summed += telling[row, column] * error
            upset += telling[row, column] * (error - tiles.usual_error[row, column] > 2 * NOTICED)
    return summed / seen, upset / seen


@inline
def _at_edge_of_light(difference: Floats, gain: Floats, row: int, column: int) -> bool:
    """Whether tiles nearby kept their texture while the light on them changed by different amounts."""
    low, high = np.inf, -np.inf
    for y in range(max(row - 2, 0), min(row + 3, gain.shape[0])):
        for x in range(max(column - 2, 0), min(column + 3, gain.shape[1])):
            if difference[y, x] < 2 * NOTICED:
                low, high = min(low, gain[y, x]), max(high, gain[y, x])
    return high - low > _RELIT


@kernel
def dwell(tiles: Tiles, interval_s: float, strange: Floats, visits: Floats) -> None:
    """Advance each tile's memory, add to its `visits`, and write to `strange` by how much it looks wrong."""
    difference, gain, stay_s, steady_s = tiles.difference, tiles.gain, tiles.stay_s, tiles.steady_s
    relit = 0
    for row, column in np.ndindex(strange.shape):
        relit += int(difference[row, column] < 2 * NOTICED and abs(gain[row, column]) > _RELIT)
    light_changed = relit > 0.08 * strange.size
    for row, column in np.ndindex(strange.shape):
        tile, at = (row, column), (row * strange.shape[1] + column) * AREA
        excess = tiles.error[tile] - tiles.usual_error[tile]
        if steady_s[tile] > ABSORB_S and difference[tile] > 0.5:
            # Something that came after training, and had long been part of the scene, is gone.
            excess = abs(excess)
        follow = 0.0
        if excess <= NOTICED:
            if stay_s[tile] > 2:
                visits[row, column, STAYS] += 1
                visits[row, column, STAYS_S] += stay_s[tile]
                visits[row, column, STAYING_S] += stay_s[tile]
            stay_s[tile], follow = 0, min(0.02 * interval_s, 1.0)
            steady_s[tile] = steady_s[tile] + interval_s if difference[tile] < 0.5 else 0
        elif light_changed and stay_s[tile] < 3 and _at_edge_of_light(difference, gain, row, column):
            stay_s[tile], steady_s[tile], follow = 0, 0, 1.0
        elif stay_s[tile] > ABSORB_S:
            visits[row, column, STAYING_S] += stay_s[tile]
            stay_s[tile], steady_s[tile], follow = 0, 0, 1.0
        else:
            stay_s[tile] += interval_s
        strange[tile] = excess - NOTICED if stay_s[tile] else 0
        if follow:
            background = load(tiles.background, at, AREA)
            background += (load(tiles.looks, at, AREA) - background) * follow
            store(tiles.background, at, _unit(background))
            tiles.usual_error[tile] += follow * (tiles.error[tile] - tiles.usual_error[tile])
            tiles.usual_brightness[tile] += follow * gain[tile]
