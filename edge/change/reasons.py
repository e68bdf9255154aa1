"""Says what kind of change a place shows."""

import numpy as np

from oddwatch.edge.frames import Floats
from oddwatch.edge.regions import HotSpot
from oddwatch.edge.settled import SettledPicture
from oddwatch.kernels.appearance import FAINT, NOTICED, TILE, TILE_STEP


def reason(settled: SettledPicture, spot: HotSpot, restored: bool) -> str:
    """`restored` is whether the place has just come to look as it did in training."""
    tiles = settled.tiles
    if tiles.still_s[spot.peak] < tiles.stay_s[spot.peak] / 2:
        return "something is staying here longer than usual"
    area = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in (spot.rows, spot.columns))
    by_colour = tiles.recoloured[spot.peak] > tiles.difference[spot.peak] + NOTICED
    gone = not by_colour and _outline_was_in(_texture(tiles.background[area]), _texture(tiles.looks[area]))
    if restored:
        return "something that was left here is gone" if gone else "something that was missing here is back"
    return "something that is usually here is gone" if gone else "something new is here, and is not moving"


def _texture(looks: Floats) -> Floats:
    """Return the steps in log brightness, down and across, of the picture that tiles were cut from."""
    rows, columns, _ = looks.shape
    # The mean of a look is what is left of the constant that was added to it.
    tiles = (looks * (FAINT / looks.mean(axis=2, keepdims=True))).reshape(rows, columns, TILE, TILE)
    middle = slice((TILE - TILE_STEP) // 2, (TILE + TILE_STEP) // 2)
    steps = np.stack(np.gradient(tiles, axis=(2, 3)))[..., middle, middle]
    return steps.swapaxes(2, 3).reshape(2, rows * TILE_STEP, columns * TILE_STEP)


def _outline_was_in(before: Floats, now: Floats) -> bool:
    """Whether the outline of what changed belongs to the earlier picture.

    A thing's outline shows in the picture that has the thing in it, however plain the thing is and however
    busy what it hides.
    """
    change = np.hypot(*(now - before))
    changed, outline = change > change.mean(), np.zeros(change.shape, np.bool_)
    for axis in (0, 1):
        count = changed.cumsum(axis)
        outline |= changed & ((count == 1) | (count == changed.sum(axis, keepdims=True)))
    return bool(np.hypot(*before)[outline].sum() > np.hypot(*now)[outline].sum())
