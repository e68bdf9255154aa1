"""Judges when things move."""

import math
from typing import Self

import numpy as np

from oddwatch.edge.frames import Floats
from oddwatch.edge.hour.model import HOURS, SLOTS, HourModel, slot_at
from oddwatch.edge.kinds import Context, Detector
from oddwatch.edge.presence.detector import RARE, RareMovement
from oddwatch.edge.presence.model import rarity
from oddwatch.edge.regions import HotSpot
from oddwatch.edge.scene import Scene
from oddwatch.kernels.activity import VISIT_S

LATELY_S = 1800.0
"""The time constant with which the latest visits are forgotten."""


def build(model: HourModel, context: Context) -> Detector:
    return HourDetector(model, context)


class HourDetector(RareMovement):
    """Claims the rarity that the hour adds to that of the place.

    The latest visits count beside the trained ones. So a late night is one happening and not fifty, which
    would flood the owner, and in training would set a threshold that no intruder could reach.
    """

    judging = False

    def __init__(self, model: HourModel, context: Context) -> None:
        super().__init__("hour", context)
        self._model, self._slot = model, 0
        self._lately = np.zeros_like(model.anytime)
        self._fresh = np.zeros((2, model.anytime.size), np.float32)
        """The visits since the map was made, and those before, which must not yet excuse themselves."""
        self._made_s = -math.inf

    def score(self, scene: Scene) -> float:
        if self._activity.time_s == scene.time_s:
            self.judging = slot_at(scene.wall_s) is not None
        return super().score(scene)

    def _rarity_now(self, scene: Scene) -> Floats:
        slot = slot_at(scene.wall_s, self._model.zone_s)
        if slot is None or scene.wall_s is None:
            self._made_s = -math.inf
            return np.zeros_like(self._rarity)
        self._fresh[0, self._activity.visits] += 1
        # The clock may have been set back.
        passed_s = abs(scene.wall_s - self._made_s)
        if passed_s < VISIT_S:
            return self._rarity
        self._slot, self._made_s = slot, scene.wall_s
        self._age_visits(passed_s)
        at_this_hour, anytime = self._model.visits[slot] + self._lately, self._model.anytime + self._lately
        added: Floats = np.maximum(rarity(at_this_hour) - rarity(anytime), 0)
        return added

    def _age_visits(self, passed_s: float) -> None:
        kept = math.exp(-passed_s / LATELY_S)
        self._lately += self._fresh[1].reshape(self._lately.shape)
        self._lately *= kept
        self._lately[self._lately < 1e-3] = 0
        self._fresh[1], self._fresh[0] = self._fresh[0] * kept, 0

    def take_over(self, earlier: Self) -> None:
        super().take_over(earlier)
        self._lately, self._fresh, self._made_s = earlier._lately, earlier._fresh, earlier._made_s
        self._rarity, self._slot = earlier._rarity, earlier._slot

    def _reason(self, spot: HotSpot) -> str:
        today, other_days = (
            rarity(self._model.visits[slot, spot.rows, spot.columns]).sum()
            for slot in (self._slot, (self._slot + HOURS) % SLOTS)
        )
        days = "at weekends" if self._slot >= HOURS else "on weekdays"
        return f"{RARE} at this hour {days}" if today > 2 * other_days else f"{RARE} at this hour"
