"""Judges where things move, and in what light."""

from abc import abstractmethod
from functools import partial
from typing import Self

import numpy as np

from oddwatch.edge.activity import blocks, lighting
from oddwatch.edge.areas import Flags
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.presence.model import PresenceModel, rarity
from oddwatch.edge.recurrence import clock_s
from oddwatch.edge.regions import HotSpot, hot_spots
from oddwatch.edge.scene import Scene
from oddwatch.kernels.activity import BLOCK, NEAR, VISIT_S, warm_places
from oddwatch.kernels.recurrence import MOVEMENT_CHANNELS, discount_movement

RARE = "movement here is rare"
_FAINT = 0.1
"""Heat under this share of the highest is only a trace."""


def build(model: PresenceModel, context: Context) -> Detector:
    return PresenceDetector(model, context)


class RareMovement(Detector):
    """Follows lasting movement, and weighs it by a map of rarity."""

    gives_way, doubt = True, 5.0

    def __init__(self, name: str, context: Context) -> None:
        scene = context.scene
        self._scene, self._activity = scene, scene.use_activity()
        self._heat, self._scratch, self._rarity = np.zeros((3, *blocks(scene.view)), np.float32)
        self._recurring = context.memory(name, self._heat.shape, MOVEMENT_CHANNELS)
        self._places = places = self._activity.places
        """The scene's, less the movement that keeps recurring."""
        if self._recurring is not None:
            self._places = places._replace(lasting=np.zeros_like(places.lasting))
        self._score = 0.0
        self._found: dict[float, list[Finding]] = {}
        """What `findings` has returned since the heat last changed."""

    @abstractmethod
    def _rarity_now(self, scene: Scene) -> Floats:
        """Return how rare movement is in each block, from 0 to 1."""

    @abstractmethod
    def _reason(self, spot: HotSpot) -> str: ...

    def score(self, scene: Scene) -> float:
        activity = self._activity
        if activity.time_s == scene.time_s and (activity.lasting or self._score):
            if activity.lasting:
                self._rarity = self._rarity_now(scene)
            self._score, self._found = self._warm(), {}
        return self._score

    def _warm(self) -> float:
        activity = self._activity
        if self._recurring is not None:
            scene, lasting, left = self._scene, activity.places.lasting, self._places.lasting
            discount_movement(self._recurring, lasting, scene.cell_greys()[0], clock_s(scene), VISIT_S, left)
        return warm_places(self._places, self._rarity, activity.interval_s, self._scratch, self._heat)

    def findings(self, least: float) -> list[Finding]:
        if least not in self._found:
            self._found[least] = self._find(least) if self._score else []
        return self._found[least]

    def _find(self, least: float) -> list[Finding]:
        # Warm blocks that are close together are one thing, such as a man's head and his hands.
        warm = self._heat >= min(max(least, _FAINT * self._score), self._score)
        joined = _widened(_widened(warm).T).T + warm * self._heat / np.float32(self._score)
        things = hot_spots(np.ascontiguousarray(joined), 1, 1.0, 0.0)
        return [self._finding(thing, warm) for thing in things]

    def _finding(self, thing: HotSpot, warm: Flags) -> Finding:
        """Heat lingers along the way that a thing came. Its box is where it moves now, if it does."""
        area = thing.rows, thing.columns
        moving = warm[area] & (self._places.lasting[area] > 0)
        rows, columns = np.nonzero(moving if moving.any() else warm[area])
        top, left = thing.rows.start, thing.columns.start
        spot = HotSpot(
            float(self._heat[thing.peak]),
            slice(top + int(rows.min()), top + int(rows.max()) + 1),
            slice(left + int(columns.min()), left + int(columns.max()) + 1),
            thing.peak,
        )
        return Finding(spot.score, spot.box(BLOCK), partial(self._reason, spot))

    def heat(self, cells: tuple[int, int]) -> Floats:
        return self._heat.repeat(2, axis=0).repeat(2, axis=1)[: cells[0], : cells[1]]

    def take_over(self, earlier: Self) -> None:
        self._heat, self._score = earlier._heat, earlier._score

    def forget(self) -> None:
        self._heat[:] = self._score = 0.0
        self._found = {}

    def warm_up(self) -> None:
        self._warm()
        lighting(self._scene)


class PresenceDetector(RareMovement):
    """Takes the map of the trained light that is most like the present one."""

    def __init__(self, model: PresenceModel, context: Context) -> None:
        super().__init__("presence", context)
        self._lights, self._by_light, self._anytime = (
            model.lights,
            rarity(model.visits),
            rarity(model.anytime),
        )

    def _rarity_now(self, scene: Scene) -> Floats:
        index = nearest(self._lights, lighting(scene)) if len(self._lights) > 1 else 0
        chosen: Floats = self._by_light[index]
        return chosen

    def _reason(self, spot: HotSpot) -> str:
        area = spot.rows, spot.columns
        due_to_light = self._rarity[area].sum() > 2 * self._anytime[area].sum()
        return f"{RARE} in this light" if due_to_light else RARE


def nearest(lights: Floats, light: Floats) -> int:
    """Return the index of the row of `lights` that is most like `light`."""
    return int(np.square(lights - light).sum(axis=1).argmin())


def _widened(marks: Flags) -> Flags:
    """Return the marks, each spread `NEAR` rows up and down."""
    wide = marks.copy()
    for step in range(1, NEAR + 1):
        wide[step:] |= marks[:-step]
        wide[:-step] |= marks[step:]
    return wide
