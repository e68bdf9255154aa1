"""Keeps the settled picture, and each tile's memory of how it looked."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddwatch.edge.change.model import ChangeModel, tile_grid
from oddwatch.edge.frames import Bytes
from oddwatch.edge.scene import Scene
from oddwatch.kernels.appearance import (
    AREA,
    GLANCES,
    LOG,
    Tiles,
    compare_tiles,
    describe_tiles,
    dwell,
    settle,
)
from oddwatch.kernels.steadying import displace

GLANCE_S = 1.0
DWELL_S = 8.0
"""Nothing raises an event before it has been in the settled picture this long."""
_FOREIGN_ERROR, _RELIT_ERROR, _FOREIGN_SHARE = 0.55, 0.4, 0.6
_FOREIGN_GLANCES = 4
"""A new look of the whole view that lasts this long becomes the background."""


class Appearance:
    """Follows one scene, a glance a second. Without a model, tiles are compared with their background."""

    def __init__(self, model: ChangeModel | None, scene: Scene) -> None:
        self._scene, grid = scene, tile_grid(scene.view)
        self._patterns = np.array(model.patterns, order="C") if model else np.zeros((*grid, 0, AREA), np.int8)
        self.tiles = Tiles(*(np.zeros((*grid, *rest), np.float32) for rest in ([AREA], [], [AREA], [3], [4])))
        self.watched = np.ascontiguousarray(
            sliding_window_view(scene.watched, (4, 4))[::2, ::2].all(axis=(2, 3))
        )
        # A flat tile looks the same by any light, so it cannot say that the view is familiar.
        texture = self._patterns.var(axis=3, dtype=np.float32).mean(axis=2) if model else 1
        self._telling = (self.watched * texture).astype(np.float32)
        self.strange = np.zeros(grid, np.float32)
        """By how much each tile looks wrong."""
        self.visits = np.zeros((*grid, 3), np.float32)
        self.foreign = False
        """Whether the view as a whole has come to look unlike anything trained."""
        self.count = 0
        """Glances so far. There is a settled picture from the fifth."""
        self._glances = np.zeros((GLANCES, *scene.half.shape), np.uint8)
        self._settled, self._logs = np.zeros_like(scene.half), np.zeros(scene.half.shape, np.float32)
        self._wait, self._upset, self._relit, self._coarse = GLANCES, 0, 0, LOG[:1]
        self._drift = 0.0

    @property
    def settled(self) -> Bytes | None:
        """The picture of what stays, at half the working size, once there is one."""
        return self._settled[:-1, : self._scene.view.width // 2] if self.count >= GLANCES else None

    def start_over(self) -> None:
        """Take the next settled picture as the background."""
        self._wait, self.strange[:] = GLANCES, 0

    def glance(self, sway: tuple[float, float], interval_s: float) -> None:
        """Take in the scene's latest picture, which lies `sway` working pixels from where it should."""
        scene, tiles, slot = self._scene, self.tiles, self._glances[self.count % GLANCES]
        self.count += 1
        slot[:] = scene.half
        if sway != (0, 0):
            displace(
                scene.half, scene.view.width // 2, scene.view.height // 2, -sway[0] / 2, -sway[1] / 2, slot
            )
        coarse = LOG.take(slot[:-1:4, : scene.view.width // 2 : 4])
        relit = np.count_nonzero(abs(coarse - self._coarse) > 0.08) / coarse.size
        self._drift += (min(relit, 0.35) - self._drift) / 3
        if relit > 0.7:
            self._relit = self.count
        self._coarse = coarse
        self._wait -= 1
        if self._wait > 0:
            return
        settle(self._glances, self._settled)
        describe_tiles(self._settled, self._logs, tiles.looks, tiles.brightness)
        if self._drift > 0.2:
            # While the light is on the move the median fails, so nothing new counts as staying.
            stay_s = tiles.memory[..., 2]
            stay_s[stay_s < DWELL_S] /= 2
        error, upset = compare_tiles(self._patterns, self._telling, tiles)
        trained = self._patterns.size > 0
        # Someone close to the lens also spoils many tiles, so it takes less if the light has just changed.
        wary = self.foreign or self.count - self._relit < 2 * GLANCES
        foreign = trained and error > (_RELIT_ERROR if wary else _FOREIGN_ERROR)
        self._upset = self._upset + 1 if foreign or upset > _FOREIGN_SHARE else 0
        if self._wait == 0 or self._upset >= _FOREIGN_GLANCES:
            tiles.background[:], tiles.memory[:], self.strange[:] = tiles.looks, 0, 0
            tiles.memory[..., 0], tiles.memory[..., 1] = tiles.measures[..., 1] * trained, tiles.brightness
            self.foreign = foreign
        elif not self._upset:
            self.foreign = False
            dwell(tiles, interval_s, self.strange, self.visits)
            if not trained:
                tiles.memory[..., 0] = 0
