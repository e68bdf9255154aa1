"""Judges what stays."""

from functools import partial

import numpy as np

from oddwatch.edge.change.model import ChangeModel
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.regions import HotSpot, hot_spots
from oddwatch.edge.scene import Scene
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.appearance import TILE_STEP

_TILE_PIXELS = 2 * TILE_STEP
_BUSY_SHARE = 0.01
"""A tile where something stays for more of the time than this counts for less."""


def build(model: ChangeModel, context: Context) -> Detector:
    return ChangeDetector(model, context.scene)


class ChangeDetector(Detector):
    """Adds up the tiles that have looked wrong for longer than is usual there."""

    moves, doubt = False, 2.0

    def __init__(self, model: ChangeModel, scene: Scene) -> None:
        self._level, self._settled = model.alarm.level, scene.settled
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
            self._score = min(float(np.linalg.norm(self._heat)), self._level * (longest_s / DWELL_S) ** 2)
        return self._score

    def findings(self, least: float) -> list[Finding]:
        # Tile i is centred on pixel (i + 1) * _TILE_PIXELS.
        return [
            Finding(self._own(spot), spot.box(_TILE_PIXELS, _TILE_PIXELS / 2), partial(self._reason, spot))
            for spot in hot_spots(self._heat, 2, self._score, least)
        ]

    def _own(self, spot: HotSpot) -> float:
        """Each place must have stayed for long enough itself."""
        longest_s = float(self._settled.tiles.stay_s[spot.rows, spot.columns].max())
        return min(spot.score, self._level * (longest_s / DWELL_S) ** 2)

    def _reason(self, spot: HotSpot) -> str:
        tiles, area = self._settled.tiles, (spot.rows, spot.columns)
        # The constant in a look is what its texture leaves of the unit length.
        if tiles.looks[area].sum() > tiles.background[area].sum():
            return "something that is usually here is gone"
        return "something is staying here longer than usual"

    def heat(self, cells: tuple[int, int]) -> Floats:
        heat, spread = np.zeros(cells, np.float32), self._heat.repeat(2, axis=0).repeat(2, axis=1)
        heat[1 : len(spread) + 1, 1 : spread.shape[1] + 1] = spread
        return heat
