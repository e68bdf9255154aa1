"""Judges what stays, and what has gone."""

import math
from functools import partial

import numpy as np

from oddwatch.edge.change.model import STILL_BINS, ChangeModel
from oddwatch.edge.change.reasons import reason
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.regions import hot_spots
from oddwatch.edge.scene import Scene
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.appearance import TILE_STEP

_TILE_PIXELS = 2 * TILE_STEP
_BUSY_SHARE = 0.01
"""A tile where something stays for more of the time than this counts for less."""


def build(model: ChangeModel, context: Context) -> Detector:
    return ChangeDetector(model, context.scene)


class ChangeDetector(Detector):
    """Finds the places whose tiles have looked wrong for longer, or kept stiller, than is usual."""

    moves, doubt = False, 4.0

    def __init__(self, model: ChangeModel, scene: Scene) -> None:
        self._level, self._settled = model.alarm.level, scene.settled
        scene.settled.compare_with(model.patterns, scene.watched)
        stays, their_s, staying_s = np.moveaxis(model.visits, 2, 0)
        self._usual_s = np.clip(2 * their_s / (stays + 2), 4, 120)
        self._weight = 1 / np.sqrt(1 + staying_s / np.float32(_BUSY_SHARE * model.seconds))
        # This also counts what stayed for good. A level that was set without stillness allows for none.
        self._long_s = np.inf if model.stillness is None else np.maximum(2 * staying_s / (stays + 2), DWELL_S)
        self._rarity = _rarity_of_stillness(model.stillness)
        self._heat = np.zeros_like(scene.settled.strange)
        self._updates, self._places = 0, list[Finding]()

    def score(self, scene: Scene) -> float:
        if self._settled.updates != self._updates:
            self._updates = self._settled.updates
            self._places = sorted(self._find_places(), key=lambda place: -place.score)
        return self._places[0].score if self._places else 0.0

    def _find_places(self) -> list[Finding]:
        tiles, strange = self._settled.tiles, self._settled.strange
        if not strange.any():
            self._heat[:] = 0
            return []
        rarity = self._rarity.take(tiles.still_s.astype(np.intp), mode="clip")
        # That a place is busy excuses nothing that keeps still for far longer than anything stays there.
        weight = np.clip(tiles.still_s / self._long_s - 1, self._weight, 1) * self._settled.watched
        signed = strange * weight * rarity * np.minimum(tiles.stay_s / self._usual_s, 1)
        np.abs(signed, out=self._heat)
        return self._places_in(np.maximum(signed, 0), False) + self._places_in(np.maximum(-signed, 0), True)

    def _places_in(self, heat: Floats, gone: bool) -> list[Finding]:
        """Score each place by itself, so that a crowd does not add up and one alarm hides no other."""
        places = []
        for spot in hot_spots(heat, 2, 1.0, 0.0):
            # Tiles overlap, so a thing shows in several. One tile by itself counts for nothing.
            energy, top = float(np.square(heat[spot.rows, spot.columns]).sum()), float(heat[spot.peak]) ** 2
            size = math.sqrt(min(energy, 4 * max(energy - top, 0)))
            stay_s = float(self._settled.tiles.stay_s[spot.peak])
            score = min(size, self._level * (stay_s / DWELL_S) ** 2)
            # Tile i is centred on pixel (i + 1) * _TILE_PIXELS.
            box, why = spot.box(_TILE_PIXELS, _TILE_PIXELS / 2), partial(reason, self._settled, spot, gone)
            places.append(Finding(score, box, why, subject="gone" if gone else None))
        return places

    def findings(self, least: float) -> list[Finding]:
        return self._places[:1] + [place for place in self._places[1:] if place.score >= least]

    def heat(self, cells: tuple[int, int]) -> Floats:
        heat, spread = np.zeros(cells, np.float32), self._heat.repeat(2, axis=0).repeat(2, axis=1)
        heat[1 : len(spread) + 1, 1 : spread.shape[1] + 1] = spread
        return heat


def _rarity_of_stillness(counts: Floats | None) -> Floats:
    """Return a factor for each number of seconds: 1, plus the surprise that a stay keeps still so long."""
    if counts is None:
        return np.ones(STILL_BINS, np.float32)
    reached = np.maximum.accumulate(counts[::-1])[::-1] + 1
    surprise = np.log(np.maximum(reached[int(DWELL_S / 2)] / reached, 1))
    # If nothing in training kept still for as long as is counted, the surprise grows for as long again.
    beyond = surprise[-1] * np.linspace(1, 1 if counts[-1] else 2, STILL_BINS)
    return 1 + np.concatenate([surprise, beyond], dtype=np.float32)
