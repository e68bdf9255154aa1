"""For how long each tile has looked wrong, whether what is in it stirs, and when that goes."""

import numpy as np

from oddwatch.kernels.appearance import (
    ABSORB_S,
    AREA,
    COLOURS,
    FAINT,
    NOTICED,
    STAYING_S,
    STAYS,
    STAYS_S,
    Tiles,
    unit,
)
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.simd import load, store, total
from oddwatch.kernels.trails import Floats

LIGHT_S = 3.0
"""For this long a new look may yet turn out to be light, which the median shows late and unevenly."""
KEPT_S = 30.0
"""What has not stirred for this long is a thing, not a person. It is missed for as long when it goes."""
FOLLOW_S = 4.0
"""The time constant with which a tile's background follows it. Things come faster, sky and shadows slower."""
_RELIT_SHARE = 0.08
"""Light counts as changed by as much as it has on this share of the view."""
OTHER = 0.5
"""Looks that differ by more than this are of different things."""
USUAL_S, LONG_S, WEIGHT, WATCHED, USUAL_PLANES = range(5)
"""What a stay at a tile is measured against: after how long it counts in full, how long a stillness is
long there, what the tile counts for until then, and 0 if it is ignored."""


@inline
def _is_widely_relit(tiles: Tiles, least_gain: float) -> bool:
    """Whether so much of the view has changed in brightness by more than this that the light has.

    A plain thing on plain ground also keeps the texture and changes the brightness, but of few tiles.
    """
    (rows, columns), relit = tiles.gain.shape, 0
    for row in range(rows):
        for column in range(columns):
            relit += (abs(tiles.gain[row, column]) > least_gain) & (
                tiles.difference[row, column] < 2 * NOTICED
            )
    return bool(relit >= rows * columns - int((1 - _RELIT_SHARE) * (rows * columns)))


@inline
def _is_light(tiles: Tiles, row: int, column: int) -> bool:
    """Whether the light on the tiles around has changed by enough to explain this one's new texture.

    Shadows that come or go alter a texture by at most half as much as the light changes.
    """
    rows, columns = tiles.gain.shape
    nearby = 0.0
    for y in range(max(row - 2, 0), min(row + 3, rows)):
        for x in range(max(column - 2, 0), min(column + 3, columns)):
            if tiles.difference[y, x] < 2 * NOTICED:
                nearby = max(nearby, abs(tiles.gain[y, x]))
    at = (row * columns + column) * AREA
    now, before = load(tiles.looks, at, AREA), load(tiles.background, at, AREA)
    # Scaled so that their constants are `FAINT` again, looks are in log brightness.
    step = (now * (1 / total(now)) - before * (1 / total(before))) * (FAINT * AREA)
    least_gain = 2 * np.sqrt(total(step * step) / AREA)
    return bool(least_gain < nearby and _is_widely_relit(tiles, least_gain))


@inline
def _unlike(one: Floats, other: Floats, at: int) -> float:
    return float(1 - total(load(one, at, AREA) * load(other, at, AREA)) ** 2)


@inline
def _blend(looks: Floats, towards: Floats, at: int, share: float) -> None:
    look = load(looks, at, AREA)
    store(looks, at, unit(look + (load(towards, at, AREA) - look) * share))


@inline
def _hold(tiles: Tiles, tile: tuple[int, int], at: int, interval_s: float) -> None:
    """Time how long what stays in a tile keeps one look."""
    share = min(interval_s / KEPT_S, 1.0)
    if tiles.still_s[tile] and _unlike(tiles.looks, tiles.held, at) < NOTICED:
        tiles.still_s[tile] += interval_s
    elif tiles.still_s[tile] >= KEPT_S:
        return
    elif tiles.still_s[tile] > 2 * interval_s:
        # It may only be hidden by a passer-by.
        tiles.still_s[tile] /= 2
        return
    else:
        tiles.still_s[tile], share = interval_s, 1.0
    _blend(tiles.held, tiles.looks, at, share)
    tiles.held_error[tile] += share * (tiles.error[tile] - tiles.held_error[tile])


@inline
def _follow(tiles: Tiles, tile: tuple[int, int], at: int, share: float, colour_share: float) -> None:
    """Move a tile's background towards how it looks now."""
    _blend(tiles.background, tiles.looks, at, share)
    tiles.usual_error[tile] += share * (tiles.error[tile] - tiles.usual_error[tile])
    tiles.usual_brightness[tile] += share * tiles.gain[tile]
    tiles.still_s[tile], at = 0, at // AREA * COLOURS
    usual = load(tiles.usual_colours, at, COLOURS)
    store(tiles.usual_colours, at, usual + (load(tiles.colours, at, COLOURS) - usual) * colour_share)


@lean_kernel
def dwell(tiles: Tiles, interval_s: float, strange: Floats, visits: Floats) -> None:
    """Advance each tile's memory, add to its `visits`, and write to `strange` by how much it looks wrong.

    That is negative where the tile looks as in training again, because a thing has gone from it.
    """
    difference, stay_s, steady_s = tiles.difference, tiles.stay_s, tiles.steady_s
    recoloured = 0
    for row, column in np.ndindex(strange.shape):
        recoloured += int(tiles.recoloured[row, column] > NOTICED)
    # New colour on much of the view is a lamp, or the end of a night in infrared.
    trust_colour = recoloured < _RELIT_SHARE * strange.size
    for row, column in np.ndindex(strange.shape):
        tile, at = (row, column), (row * strange.shape[1] + column) * AREA
        excess, was_thing = tiles.error[tile] - tiles.usual_error[tile], tiles.still_s[tile] >= KEPT_S
        # Colour adds only what brightness cannot see, since no pattern says which colours are usual.
        unseen = max(float(tiles.recoloured[tile] - difference[tile]), 0.0) if trust_colour else 0
        # Something that came after training, and had become part of the scene, is gone.
        gone = excess < -NOTICED and steady_s[tile] >= ABSORB_S and difference[tile] > OTHER
        follow = 0.0
        if gone and stay_s[tile] < KEPT_S:
            stay_s[tile] += interval_s
            tiles.still_s[tile] = max(float(tiles.still_s[tile]), KEPT_S)
        elif gone:
            stay_s[tile], steady_s[tile], follow = 0, 0, 1.0
        elif min(float(excess), float(difference[tile])) + unseen <= NOTICED:
            if stay_s[tile] >= LIGHT_S and strange[tile] > 0:
                visits[row, column, STAYS] += 1
                visits[row, column, STAYS_S] += stay_s[tile]
                visits[row, column, STAYING_S] += stay_s[tile]
            if was_thing and strange[tile] > 0 and _unlike(tiles.looks, tiles.held, at) > OTHER:
                # With the thing as the background, the next update finds it gone.
                _blend(tiles.background, tiles.held, at, 1.0)
                tiles.usual_error[tile], steady_s[tile] = tiles.held_error[tile], ABSORB_S
            else:
                follow = min(interval_s / FOLLOW_S, 1.0)
                steady_s[tile] = steady_s[tile] + interval_s if difference[tile] < OTHER else 0
            stay_s[tile] = 0
        elif stay_s[tile] < LIGHT_S and unseen < NOTICED and _is_light(tiles, row, column):
            stay_s[tile], steady_s[tile], follow = 0, 0, 1.0
        elif stay_s[tile] > ABSORB_S:
            visits[row, column, STAYING_S] += stay_s[tile]
            stay_s[tile], steady_s[tile], follow = 0, ABSORB_S * was_thing, 1.0
        else:
            stay_s[tile] += interval_s
            _hold(tiles, tile, at, interval_s)
        strange[tile] = (excess + NOTICED if gone else excess + unseen - NOTICED) if stay_s[tile] else 0
        if follow:
            _follow(tiles, tile, at, follow, follow if trust_colour else 1.0)


@lean_kernel
def weigh_stays(
    strange: Floats, stay_s: Floats, still_s: Floats, usual: Floats, rarity: Floats, heat: Floats
) -> tuple[bool, bool]:
    """Fill `heat` (2, rows, columns) for what has come and what has gone. Return whether each has any.

    `usual` is (USUAL_PLANES, rows, columns). `rarity` is a factor for each whole second of stillness.
    """
    came = gone = False
    for row, column in np.ndindex(strange.shape):
        tile, signed = (row, column), 0.0
        if strange[tile] and usual[WATCHED, row, column]:
            # That a place is busy excuses nothing that keeps still for far longer than anything stays there.
            weight = min(max(still_s[tile] / usual[LONG_S, row, column] - 1, usual[WEIGHT, row, column]), 1)
            lasted = min(stay_s[tile] / usual[USUAL_S, row, column], 1)
            signed = strange[tile] * weight * rarity[min(int(still_s[tile]), len(rarity) - 1)] * lasted
        heat[0, row, column], heat[1, row, column] = max(signed, 0), max(-signed, 0)
        came, gone = came or signed > 0, gone or signed < 0
    return came, gone


@lean_kernel
def count_stillness(strange: Floats, still_s: Floats, steady_s: Floats, counts: Floats) -> None:
    """Add each tile in which something stays to `counts`, by the whole seconds that it has kept still."""
    for tile in np.ndindex(strange.shape):
        # A look that has outlasted its background may be the ground, where someone stood at first.
        if strange[tile] > 0 and still_s[tile] <= steady_s[tile] and still_s[tile] < len(counts):
            counts[int(still_s[tile])] += 1
