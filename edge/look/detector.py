"""Judges each part of the view against the moments of training in which the whole looked most as now."""

from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.cues import RELEASE
from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.look.model import SLIGHT, LookModel
from oddwatch.edge.look.thumbnails import thumbnail
from oddwatch.edge.regions import hot_spots
from oddwatch.edge.scene import Scene
from oddwatch.edge.settled import UPDATE_S
from oddwatch.kernels.appearance import ABSORB_S
from oddwatch.kernels.dwelling import KEPT_S
from oddwatch.kernels.looks import average_misfit, level, misfit

_WORST = 4
"""The score is the mean of this many patches, which a person who is near enough to matter fills."""
_AVERAGES_S = 3, 24
"""A misfit is the geometric mean of two averages. The long one keeps someone who stops before the lens for
a moment from setting the threshold, and the short one lets the score fall once a thing has gone."""
_SHARES = np.float32(UPDATE_S) / np.array([ABSORB_S, KEPT_S, *_AVERAGES_S], np.float32)
_NOISE = 2
"""A thumbnail that is within so many steps of the last one that was judged fits just as well."""


def build(model: LookModel, context: Context) -> Detector:
    return LookDetector(model, context.scene)


class LookDetector(Detector):
    """Finds what is ordinary in another light, or beside other things, but not in this scene."""

    moves, doubt = False, 2.0

    def __init__(self, model: LookModel, scene: Scene) -> None:
        self._scene, shape = scene, model.thumbnails.shape[2:]
        # The first cell of each row and column of patches.
        self._starts = [np.arange(n) * cells // n for n, cells in zip(shape, scene.view.cells, strict=True)]
        self._watched = ~self._any_in_patch(~scene.watched)
        self._known = self._levelled(np.array(model.thumbnails, order="C"))
        self._judged = np.zeros(model.thumbnails.shape[1:], np.int16)
        self._misfit, self._accepted, self._lately, self._heat = np.zeros((4, *shape), np.float32)
        self._averages = np.zeros((2, *shape), np.float32)
        self._occupied_s = np.full(shape, -np.inf)
        # A tile belongs to the patch that holds its centre.
        rows, columns = (
            np.searchsorted(starts, 2 * np.arange(tiles) + 2, "right") - 1
            for starts, tiles in zip(self._starts, scene.view.tiles, strict=True)
        )
        self._patch_of_tile = rows[:, None] * shape[1] + columns
        self._updates, self._score, self._fresh = 0, 0.0, True

    def _any_in_patch(self, cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
        rows, columns = self._starts
        return np.logical_or.reduceat(np.logical_or.reduceat(cells, rows, axis=0), columns, axis=1)

    def _levelled(self, thumbnails: Bytes) -> NDArray[np.int16]:
        """Return rows without the level of each plane, which exposure and white balance set."""
        levelled = np.empty(thumbnails.shape, np.int16)
        level(thumbnails, self._watched, levelled)
        return levelled.reshape(len(levelled), -1)

    def take_over(self, earlier: Self) -> None:
        # Starting afresh would accept whatever is there now.
        self._accepted, self._averages = earlier._accepted, earlier._averages
        self._occupied_s, self._fresh = earlier._occupied_s, earlier._fresh

    def score(self, scene: Scene) -> float:
        if scene.settled.updates != self._updates:
            self._updates = scene.settled.updates
            self._update(scene)
        return self._score

    def _update(self, scene: Scene) -> None:
        seen = thumbnail(scene)
        if np.abs(self._judged - seen).max() > _NOISE:
            self._judged[:] = seen
            misfit(self._known, self._levelled(seen[None])[0], self._misfit.reshape(-1))
        if self._fresh:
            self._accepted[:], self._fresh = self._misfit, False
        lately = self._lately
        average_misfit(self._misfit, _SHARES, self._accepted, self._averages, lately)

        # Light alone also makes patches misfit. Only where something has come can they raise an event.
        occupied, now_s = scene.settled.occupied(), scene.settled.updates * UPDATE_S
        self._occupied_s.put(self._patch_of_tile[occupied], now_s)
        most = np.where(now_s - self._occupied_s < KEPT_S, np.inf, RELEASE * SLIGHT)
        # What a quarter of the view misfits by is the light's doing too.
        common = np.sort(lately, axis=None)[3 * lately.size // 4]
        np.minimum(np.maximum(lately - common, 0), most, out=self._heat)
        self._score = fmean(np.sort(self._heat, axis=None)[-_WORST:].tolist())

    def findings(self, least: float) -> list[Finding]:
        (rows, columns), view = self._heat.shape, self._scene.view
        scale = np.tile((view.width / columns, view.height / rows), 2)
        return [
            Finding(spot.score, tuple((scale * spot.box(1)).tolist()), _reason)
            for spot in hot_spots(self._heat, 2, self._score, least)
        ]

    def heat(self, cells: tuple[int, int]) -> Floats:
        rows, columns = (np.diff(starts, append=end) for starts, end in zip(self._starts, cells, strict=True))
        heat: Floats = self._heat.repeat(rows, axis=0).repeat(columns, axis=1)
        return heat


def _reason() -> str:
    return "something is here that is not usually here when the scene looks like this"
