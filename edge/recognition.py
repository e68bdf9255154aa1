"""Describes what the cues find, and recognises the like of examples."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddwatch.edge.areas import gap
from oddwatch.edge.examples import Example, Excused, no_sightings, sightings_of
from oddwatch.edge.frames import Floats, Region
from oddwatch.edge.hour.model import clock_at
from oddwatch.edge.kinds import Finding
from oddwatch.edge.recurrence import PlaceWeights, clock_s
from oddwatch.edge.scene import Scene
from oddwatch.kernels.sightings import (
    GONE,
    HOUR,
    MOVING,
    NO_HOUR,
    STATE,
    STAYING,
    WIDTH,
    X,
    Y,
    has_alike,
    measure_movement,
)

ROUTINE_HOURS, HARMLESS_HOURS, ANY_HOUR = 1.5, 4.0, 12.0
"""How far from its own time of day a routine holds, and an example of harmless presence."""
_FOLLOW_S, _NEAR = 3.0, 0.05
"""A sighting is of the same thing as those of the last seconds within this share of the view's width."""


class _Judged(NamedTuple):
    time_s: float
    box: Region
    state: float
    timely: bool
    """Whether it was like an example or a routine of about that hour."""
    known: bool
    """Whether it was that, or like an example of another hour."""


class Recogniser:
    """Follows one scene, through changes of bundle."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._excused, self._harmless, self._real = Excused(), no_sightings(), no_sightings()
        self._counts = np.zeros((2, max(scene.view.cells)), np.int32)
        self._zone_s: int | None = None
        self._places = PlaceWeights()
        self._followed: list[_Judged] = []
        self.seen: list[Floats] = []
        """The sightings in the latest picture, recognised or not. The pipeline empties it."""

    def use(
        self, excused: Excused | None, examples: Sequence[Example], places: PlaceWeights, zone_s: int | None
    ) -> None:
        """Go on with a bundle's sightings and the owner's. The weights by place unlearn what is real."""
        self._excused, self._places, self._zone_s = excused or Excused(), places, zone_s
        self._harmless = np.vstack([self._excused.harmless, sightings_of(examples, "harmless")])
        earlier, self._real, self._followed = self._real, sightings_of(examples, "real"), []
        if not np.array_equal(earlier, self._real):
            centres = self._real[:, [X, Y, X, Y]] * self._scene.view.width
            places.forget(map(tuple, centres.tolist()))

    def describe(self, finding: Finding, moves: bool) -> Floats:
        """Return the sighting of something that a detector has just found."""
        scene, width = self._scene, self._scene.view.width
        left, top, right, bottom = map(float, finding.box)
        state = MOVING if moves else GONE if finding.subject == "gone" else STAYING
        centre = (left + right) / 2 / width, (top + bottom) / 2 / width
        size, hour = ((right - left) / width, (bottom - top) / width), clock_at(scene.wall_s, self._zone_s)
        sighting = np.array([state, *centre, *size, 0, 0, _hour(hour)], np.float32)
        if moves:
            cells = scene.flow.cells[: scene.moving]
            measure_movement(cells, scene.trails, (left, top, right, bottom), width, self._counts, sighting)
        self.seen.append(sighting)
        return sighting

    def excuses(self, box: Region, sighting: Floats, by_hour: bool) -> bool:
        """Whether it is harmless or routine, and like nothing real.

        `by_hour` is for presence: the postman's walk to the door says nothing of the same walk at night.
        """
        if has_alike(self._real, sighting, ANY_HOUR, 1.0):
            self._places.forget([box])
            self._followed = []
            return False
        # A towel that waves also keeps changing the settled picture.
        if sighting[STATE] != MOVING and self._places.is_restless(box, clock_s(self._scene)):
            return True
        if not (len(self._harmless) or len(self._excused.routines)):
            return False
        now_s, hours = self._scene.time_s or 0.0, ANY_HOUR if sighting[HOUR] == NO_HOUR else HARMLESS_HOURS
        timely = has_alike(self._excused.routines, sighting, ROUTINE_HOURS, 1.0)
        timely = timely or has_alike(self._harmless, sighting, hours, 1.0)
        known = timely or has_alike(self._harmless, sighting, ANY_HOUR, 1.0)
        self._followed = [each for each in self._followed if 0 <= now_s - each.time_s <= _FOLLOW_S]
        excused = (timely if by_hour else known) or self._was_mostly_known(box, sighting, by_hour)
        self._followed.append(_Judged(now_s, box, sighting[STATE], timely, known))
        return excused

    def _was_mostly_known(self, box: Region, sighting: Floats, by_hour: bool) -> bool:
        """No two visits are alike in every frame, and two different things are alike in some."""
        near = _NEAR * self._scene.view.width
        same = [
            each for each in self._followed if each.state == sighting[STATE] and gap(box, each.box) <= near
        ]
        known = sum(each.timely if by_hour else each.known for each in same)
        # Without a size it is only the heat that something has left behind.
        return known > 0 and (2 * known >= len(same) or not sighting[WIDTH])

    def warm_up(self) -> None:
        """Call the kernels that only something strange does."""
        self.excuses((0, 0, 8, 8), self.describe(Finding(0, (0, 0, 8, 8), str), True), False)


def _hour(clock: time.struct_time | None) -> float:
    return NO_HOUR if clock is None else clock.tm_hour + clock.tm_min / 60 + clock.tm_sec / 3600
