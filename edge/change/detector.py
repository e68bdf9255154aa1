"""Judges what stays."""

import numpy as np

from oddwatch.edge.change.model import ChangeModel
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.scene import Scene
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.appearance import TILE_STEP
from oddwatch.kernels.regions import hottest

_TILE_PIXELS = 2 * TILE_STEP
_BUSY_SHARE = 0.01
"""A tile where something stays for more of the time than this counts for less."""


def build(model: ChangeModel, context: Context) -> Detector:
    return ChangeDetector(model, context.scene)


class ChangeDetector(Detector):
    """Adds up the tiles that have looked wrong for longer than is usual there."""

    def __init__(self, model: ChangeModel, scene: Scene) -> None:
        self.level, self._settled = model.alarm.level, scene.settled
        scene.settled.compare_with(model.patterns, scene.watched)
        stays, their_s, staying_s = np.moveaxis(model.visits, 2, 0)
        self._usual_s = np.clip(2 * their_s / (stays + 2), 4, 120)
        self._weight = scene.settled.watched / np.sqrt(
            1 + staying_s / np.float32(_BUSY_SHARE * model.seconds)
        )
        self._heat = np.zeros_like(scene.settled.strange)
        self._updates, self._score = 0, 0.0

    def score(self, scene: Scene) -> float:
        settled = scene.settled
        if settled.updates != self._updates:
            self._updates, stay_s = settled.updates, settled.tiles.stay_s
            np.multiply(settled.strange * self._weight, np.minimum(stay_s / self._usual_s, 1), out=self._heat)
            longest_s = float(stay_s[self._heat >= 0.5 * self._heat.max()].max())
            self._score = min(float(np.linalg.norm(self._heat)), self.level * (longest_s / DWELL_S) ** 2)
        return self._score

    def finding(self) -> Finding:
        left, top, right, bottom = hottest(self._heat, 0.4)
        # Tile i is centred on pixel (i + 1) * _TILE_PIXELS.
        left_x, top_y, right_x, bottom_y = (
            (edge + 0.5) * _TILE_PIXELS for edge in (left, top, right, bottom)
        )
        tiles, area = self._settled.tiles, np.s_[top:bottom, left:right]
        # The constant in a look is what its texture leaves of the unit length.
        emptier = tiles.looks[area].sum() > tiles.background[area].sum()
        reason = (
            "something that is usually here is gone"
            if emptier
            else "something is staying here longer than usual"
        )
        return Finding((left_x, top_y, right_x, bottom_y), reason)

    def heat(self, cells: tuple[int, int], score: float) -> Floats:
        heat, spread = np.zeros(cells, np.float32), self._heat.repeat(2, axis=0).repeat(2, axis=1)
        heat[1 : len(spread) + 1, 1 : spread.shape[1] + 1] = spread
        return heat
