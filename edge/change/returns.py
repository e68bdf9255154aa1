"""Recognises a look that keeps coming back to one place, such as a screen's slides."""

import math

import numpy as np

from oddwatch.edge.recurrence import clock_s
from oddwatch.edge.regions import HotSpot
from oddwatch.edge.scene import Scene
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.appearance import TILE_STEP

_PICTURES = 24
"""One is kept for each `DWELL_S`, so no look that could raise an event is missed."""
_TIMES = 2
"""A look is known once it has come and gone so many times."""
_ALIKE = 0.35
"""A picture shows the same if it differs by under this share of the most that any does."""


class Returns:
    """The settled pictures of the last few minutes."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._count = scene, 0
        self._pictures = np.zeros((_PICTURES, *scene.small_picture.shape), np.uint8)
        self._times_s = np.full(_PICTURES, -math.inf)
        self._known = np.zeros(scene.view.tiles, np.bool_)
        """The tiles whose present stay has been recognised."""

    def note(self) -> None:
        """Take in an update of the settled picture."""
        self._known &= self._scene.settled.tiles.stay_s > 0
        picture, now_s = self._scene.settled.picture, clock_s(self._scene)
        if picture is not None and abs(now_s - self._times_s[(self._count - 1) % _PICTURES]) >= DWELL_S:
            slot, self._count = self._count % _PICTURES, self._count + 1
            self._pictures[slot], self._times_s[slot] = picture, now_s

    def keeps_returning(self, spot: HotSpot, stay_s: float) -> bool:
        """Whether what has stayed in these tiles for so long is known."""
        if not self._known[spot.peak] and self._times_seen(spot, stay_s) >= _TIMES:
            self._known[spot.rows, spot.columns] = True
        return bool(self._known[spot.peak])

    def _times_seen(self, spot: HotSpot, stay_s: float) -> int:
        ages_s = clock_s(self._scene) - self._times_s
        order = np.argsort(ages_s)
        earlier = order[(ages_s[order] > stay_s) & (ages_s[order] < 2 * _PICTURES * DWELL_S)]
        if (picture := self._scene.settled.picture) is None or not len(earlier):
            return 0
        left, top, right, bottom = map(int, spot.box(TILE_STEP, TILE_STEP / 2))
        steps = self._pictures[earlier, top:bottom, left:right] - picture[top:bottom, left:right].astype(int)
        differences = steps.std(axis=(1, 2))
        shown = differences < _ALIKE * differences.max()
        return int(np.count_nonzero(np.diff(shown.astype(int), prepend=0) > 0))
