"""Judges what stays, and what has gone."""

import math
from functools import partial
from typing import Self

import numpy as np

from oddwatch.edge.change.model import STILL_BINS, ChangeModel
from oddwatch.edge.change.reasons import reason
from oddwatch.edge.change.returns import Returns
from oddwatch.edge.cues import RELEASE
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.regions import hot_spots
from oddwatch.edge.scene import Scene
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.appearance import TILE_STEP
from oddwatch.kernels.dwelling import LONG_S, USUAL_PLANES, USUAL_S, WATCHED, WEIGHT, weigh_stays

_TILE_PIXELS = 2 * TILE_STEP
_BUSY_SHARE = 0.01
"""A tile where something stays for more of the time than this counts for less."""


def build(model: ChangeModel, context: Context) -> Detector:
    return ChangeDetector(model, context)


class ChangeDetector(Detector):
    """Finds the places whose tiles have looked wrong for longer, or kept stiller, than is usual."""

    moves, doubt = False, 4.0

    def __init__(self, model: ChangeModel, context: Context) -> None:
        scene = context.scene
        self._returns = Returns(scene) if context.weights else None
        self._level, self._settled = model.alarm.level, scene.settled
        scene.settled.compare_with(model.patterns, scene.watched)
        stays, their_s, staying_s = np.moveaxis(model.visits, 2, 0)
        self._usual = usual = np.empty((USUAL_PLANES, *stays.shape), np.float32)
        usual[WATCHED] = scene.settled.watched
        usual[USUAL_S] = np.clip(2 * their_s / (stays + 2), 4, 120)
        usual[WEIGHT] = 1 / np.sqrt(1 + staying_s / np.float32(_BUSY_SHARE * model.seconds))
        # This also counts what stayed for good. A level that was set without stillness allows for none.
        usual[LONG_S] = (
            np.inf if model.stillness is None else np.maximum(2 * staying_s / (stays + 2), DWELL_S)
        )
        self._rarity = _rarity_of_stillness(model.stillness)
        self._heat = np.zeros((2, *stays.shape), np.float32)
        """Of what has come, and of what has gone."""
        self._updates, self._places = 0, list[Finding]()

    def score(self, scene: Scene) -> float:
        if self._settled.updates != self._updates:
            self._updates = self._settled.updates
            if self._returns:
                self._returns.note()
            self._places = sorted(self._find_places(), key=lambda place: -place.score)
        return self._places[0].score if self._places else 0.0

    def _find_places(self) -> list[Finding]:
        tiles, strange, heat = self._settled.tiles, self._settled.strange, self._heat
        came, gone = weigh_stays(strange, tiles.stay_s, tiles.still_s, self._usual, self._rarity, heat)
        places = self._places_in(heat[0], False) if came else []
        return places + self._places_in(heat[1], True) if gone else places

    def _places_in(self, heat: Floats, gone: bool) -> list[Finding]:
        """Score each place by itself, so that a crowd does not add up and one alarm hides no other."""
        places = []
        for spot in hot_spots(heat, 2, 1.0, 0.0):
            # Tiles overlap, so a thing shows in several. One tile by itself counts for nothing.
            within = heat[spot.rows, spot.columns].ravel().tolist()
            energy, top = math.hypot(*within) ** 2, heat.item(spot.peak) ** 2
            size = math.sqrt(min(energy, 4 * max(energy - top, 0)))
            stay_s = float(self._settled.tiles.stay_s[spot.peak])
            score = min(size, self._level * (stay_s / DWELL_S) ** 2)
            # Tile i is centred on pixel (i + 1) * _TILE_PIXELS.
            box, why = spot.box(_TILE_PIXELS, _TILE_PIXELS / 2), partial(reason, self._settled, spot, gone)
            if (
                score > RELEASE * self._level / 2
                and self._returns
                and self._returns.keeps_returning(spot, stay_s)
            ):
                heat[spot.rows, spot.columns] = score = 0.0
            places.append(Finding(score, box, why, subject="gone" if gone else None))
        return places

    def findings(self, least: float) -> list[Finding]:
        return self._places[:1] + [place for place in self._places[1:] if place.score >= least]

    def take_over(self, earlier: Self) -> None:
        self._returns = self._returns and (earlier._returns or self._returns)

    def heat(self, cells: tuple[int, int]) -> Floats:
        heat, spread = np.zeros(cells, np.float32), self._heat.sum(axis=0).repeat(2, axis=0).repeat(2, axis=1)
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
