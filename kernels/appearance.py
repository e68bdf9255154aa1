"""How each tile of the settled picture looks, and how it differs from what is usual there.

The settled picture is the median of the last five pictures at half the working size, so it holds what
stays and not what passes. A tile is 8x8 of its pixels, and one starts at every fourth.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, lean_kernel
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
COLOURS, FAINT_COLOUR = 2 * TILE_STEP**2, 6.0
"""A tile has a U and a V for each of its cells. Below this contrast, out of 255, they count as flat."""
NOTICED = 0.1
"""A smaller difference, as one minus a squared cosine, is none."""
STAYS, STAYS_S, STAYING_S, VISIT_COLUMNS = range(4)
"""A tile's visits: the stays that ended, their seconds, and all seconds of staying."""
ABSORB_S = 300.0
"""What has stayed this long is part of the scene."""
LIGHT_STEP, _RELIT = 4, np.float32(0.08)
"""Light is followed at every so many pixels, and has changed at one whose logarithm has by more."""
LOG = np.log(np.arange(256, dtype=np.float32) + 16)
_RAMPS = (np.indices((TILE, TILE), np.float32) - (TILE - 1) / 2).reshape(2, AREA)
_RAMPS /= np.linalg.norm(_RAMPS, axis=1, keepdims=True)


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
    held: Floats
    """(..., AREA) the look of what is staying in it."""
    held_error: Floats
    still_s: Floats
    """For how long that has not stirred."""
    colours: Floats
    usual_colours: Floats
    """(..., COLOURS) U and V less their means, now and in the background."""
    recoloured: Floats
    """How much colour is new, on the scale of `difference`."""

    @classmethod
    def zeros(cls, grid: tuple[int, ...]) -> "Tiles":
        """Return empty tiles."""
        depths = dict.fromkeys(("looks", "background", "held"), (AREA,))
        depths |= dict.fromkeys(("colours", "usual_colours"), (COLOURS,))
        return cls(*(np.zeros((*grid, *depths.get(name, ())), np.float32) for name in cls._fields))


@lean_kernel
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


@lean_kernel
def count_relit(picture: Bytes, logs: Floats) -> int:
    """Replace `logs` with those of every `LIGHT_STEP`th pixel each way, and return how many changed much."""
    count = 0
    for row, column in np.ndindex(logs.shape):
        log = LOG[picture[LIGHT_STEP * row, LIGHT_STEP * column]]
        count += abs(log - logs[row, column]) > _RELIT
        logs[row, column] = log
    return count


@inline
def unit(vector: Any) -> Any:
    return vector * (np.float32(1) / np.sqrt(total(vector * vector)))


@lean_kernel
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
            store(looks, (row * columns + column) * AREA, unit(tile + FAINT))


@lean_kernel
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


@lean_kernel
def compare_colours(chroma: Bytes, usual_colours: Floats, colours: Floats, recoloured: Floats) -> None:
    """Fill in the `colours` and `recoloured` of `Tiles` from `chroma` (2, cell rows, pitch).

    Light makes the colours that are there stronger or weaker, and tints a tile evenly. Neither is new colour.
    """
    rows, columns = recoloured.shape
    _, height, pitch = chroma.shape
    for row, column in np.ndindex(rows, columns):
        at = (row * columns + column) * COLOURS
        for plane in range(2):
            cells = patch(chroma, (plane * height + 2 * row) * pitch + 2 * column, pitch, TILE_STEP)
            values = convert(cells, np.float32)
            store(colours, at + plane * (COLOURS // 2), values - total(values) / (COLOURS // 2))
        now, usual = load(colours, at, COLOURS), load(usual_colours, at, COLOURS)
        energy, explained = total(now * now), max(total(now * usual), 0) ** 2 / (total(usual * usual) + 1)
        recoloured[row, column] = (energy - explained) / (energy + COLOURS * FAINT_COLOUR**2)
