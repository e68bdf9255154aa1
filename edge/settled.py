"""The settled picture, which holds what stays and not what passes, and each tile's memory of it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from oddwatch.edge.areas import Flags
from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.view import View
from oddwatch.kernels.appearance import (
    AREA,
    LIGHT_STEP,
    LOG,
    MEDIAN_OF,
    NOTICED,
    VISIT_COLUMNS,
    Tiles,
    compare_colours,
    compare_tiles,
    count_relit,
    describe_tiles,
    settle,
)
from oddwatch.kernels.dwelling import LIGHT_S, OTHER, dwell
from oddwatch.kernels.scaling import RUN
from oddwatch.kernels.steadying import displace

UPDATE_S = 1.0
"""How often a picture joins the median."""
DWELL_S = 8.0
"""Nothing raises an event before it has been in the settled picture this long."""
_FOREIGN_ERROR, _RELIT_ERROR, _FOREIGN_SHARE = 0.55, 0.4, 0.6
_FOREIGN_UPDATES = 4
"""A new look of the whole view that lasts this long becomes the background."""


class SettledPicture:
    """The median of one scene's latest pictures, at half the working size, cut into tiles.

    Tiles are compared with trained patterns or, while there are none, with their own background.
    """

    def __init__(self, view: View, padded_shape: tuple[int, ...]) -> None:
        self._width, self._height, grid = view.width // 2, view.height // 2, view.tiles
        self.tiles = Tiles.zeros(grid)
        self.watched = np.ones(grid, np.bool_)
        self.strange = np.zeros(grid, np.float32)
        """By how much each tile looks wrong. It is negative where a thing has gone."""
        self.visits = np.zeros((*grid, VISIT_COLUMNS), np.float32)
        """What `dwell` has counted since a summary last emptied it."""
        self.foreign = False
        """Whether the view as a whole has come to look unlike anything trained."""
        self.updates, self.updated_s = 0, -math.inf
        self.chroma: Floats | None = None
        """`Scene.chroma` at the latest update."""
        self._patterns = np.zeros((*grid, 0, AREA), np.int8)
        self._telling = np.ones(grid, np.float32)
        self._latest = np.zeros((MEDIAN_OF, *padded_shape), np.uint8)
        self._median, self._logs = np.zeros(padded_shape, np.uint8), np.zeros(padded_shape, np.float32)
        rows, columns = view.cells
        self._latest_chroma = np.zeros((MEDIAN_OF, 2, rows, -(-columns // RUN) * RUN), np.uint8)
        self._median_chroma = self._latest_chroma[0].copy()
        self._wait, self._upset, self._relit = MEDIAN_OF, 0, 0
        self._coarse = np.full((-(-self._height // LIGHT_STEP), -(-self._width // LIGHT_STEP)), LOG[0])
        self._drift = 0.0

    @property
    def picture(self) -> Bytes | None:
        """The picture of what stays, once there is one."""
        return self._median[:-1, : self._width] if self.updates >= MEDIAN_OF else None

    def occupied(self) -> Flags:
        """Return the tiles in which something strange is staying, or something familiar has just come."""
        tiles = self.tiles
        return (tiles.stay_s > LIGHT_S) | ((tiles.difference > OTHER) & (tiles.error < NOTICED))

    def compare_with(self, patterns: NDArray[np.int8] | None, watched_cells: Flags) -> None:
        """Use these patterns, or none, from now on. Whatever is staying goes on staying."""
        before = self._background_error()
        self._patterns = (
            self._patterns[:, :, :0].copy() if patterns is None else np.array(patterns, order="C")
        )
        self.tiles.usual_error[:] = np.maximum(self.tiles.usual_error + self._background_error() - before, 0)
        self.watched = sliding_window_view(watched_cells, (4, 4))[::2, ::2].all(axis=(2, 3))
        # A flat tile looks the same by any light, so it cannot say that the view is familiar.
        texture = 1 if patterns is None else patterns.var(axis=3, dtype=np.float32).mean(axis=2)
        self._telling = np.ascontiguousarray(self.watched * texture, np.float32)

    def _background_error(self) -> Floats:
        scratch = Tiles.zeros(self.strange.shape)._replace(
            looks=self.tiles.background, background=self.tiles.background
        )
        if self._wait <= 0:
            compare_tiles(self._patterns, self._telling, scratch)
        return scratch.error

    def start_over(self) -> None:
        """Take the next settled picture as the background."""
        self._wait, self.strange[:] = MEDIAN_OF, 0

    def update(
        self,
        half: Bytes,
        sway: tuple[float, float],
        time_s: float,
        interval_s: float,
        chroma: Floats | None = None,
    ) -> None:
        """Take in a scene's `half` picture, which lies `sway` working pixels from where it should."""
        turn, tiles = self.updates % MEDIAN_OF, self.tiles
        slot, chroma_slot = self._latest[turn], self._latest_chroma[turn]
        self.chroma = chroma
        chroma_slot[..., : self._width // 2] = 128 if chroma is None else chroma + 128
        self.updates, self.updated_s = self.updates + 1, time_s
        slot[:] = half
        if sway != (0, 0):
            displace(half, self._width, self._height, -sway[0] / 2, -sway[1] / 2, slot)
        self._follow_light(slot)
        self._wait -= 1
        if self._wait <= 0:
            settle(self._latest, self._median)
            describe_tiles(self._median, self._logs, tiles.looks, tiles.brightness)
            settle(self._latest_chroma, self._median_chroma)
            compare_colours(self._median_chroma, tiles.usual_colours, tiles.colours, tiles.recoloured)
            self._compare(interval_s)

    def _follow_light(self, picture: Bytes) -> None:
        relit = count_relit(picture, self._coarse) / self._coarse.size
        self._drift += (min(relit, 0.35) - self._drift) / 3
        if relit > 0.7:
            self._relit = self.updates

    def _compare(self, interval_s: float) -> None:
        tiles, trained = self.tiles, self._patterns.size > 0
        if self._drift > 0.2:
            # While the light is on the move the median fails, so only what keeps still begins to stay.
            tiles.stay_s[(tiles.stay_s < DWELL_S) & (tiles.still_s < DWELL_S / 2)] /= 2
        error, upset = compare_tiles(self._patterns, self._telling, tiles)
        # Someone close to the lens also spoils many tiles, so it takes less if the light has just changed.
        wary = self.foreign or self.updates - self._relit < 2 * MEDIAN_OF
        foreign = trained and error > (_RELIT_ERROR if wary else _FOREIGN_ERROR)
        self._upset = self._upset + 1 if foreign or upset > _FOREIGN_SHARE else 0
        if self._wait == 0 or self._upset >= _FOREIGN_UPDATES:
            tiles.background[:], tiles.usual_error[:] = tiles.looks, tiles.error * trained
            tiles.usual_brightness[:], tiles.usual_colours[:] = tiles.brightness, tiles.colours
            tiles.stay_s[:] = tiles.steady_s[:] = tiles.still_s[:] = self.strange[:] = 0
            self.foreign = foreign
        elif not self._upset:
            self.foreign = False
            dwell(tiles, interval_s, self.strange, self.visits)
            if not trained:
                tiles.usual_error[:] = 0
