"""The places in a scene where movement lasts, however slow it is, and the visits that this makes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.view import View
from oddwatch.kernels.activity import (
    LAG,
    LOOK_SIDE,
    PICTURES,
    Places,
    age_movement,
    count_moving,
    describe_light,
    find_new_looks,
)
from oddwatch.kernels.flow import measure_change
from oddwatch.kernels.steadying import sift

if TYPE_CHECKING:
    from oddwatch.edge.scene import Scene

STEP_S = 0.39
"""The least time between two steps."""


def blocks(view: View) -> tuple[int, int]:
    """Return the rows and columns of the grid of places."""
    rows, columns = view.cells
    return (rows + 1) // 2, (columns + 1) // 2


class Activity:
    """Looks at a scene a few times a second."""

    def __init__(self, scene: Scene) -> None:
        grid = blocks(scene.view)
        cells, reach, lasting = np.zeros((3, *grid), np.uint8)
        self.places = Places(cells, reach, np.zeros(grid, np.float32), lasting, np.zeros(grid))
        self._past = np.zeros((PICTURES, scene.view.height, scene.now.shape[1]), np.uint8)
        self._change, self._looks = np.zeros_like(scene.flow.change), np.zeros(scene.view.cells, np.uint8)
        self._scratch, self._visits = np.zeros(grid, np.float32), np.zeros(cells.size, np.uint16)
        self.forget()

    def forget(self) -> None:
        """Start afresh, since the stream broke or the view is lost."""
        self.time_s, self.interval_s = -math.inf, 0.0
        """Of the latest step."""
        self.lasting = 0
        """How many blocks have lasting movement."""
        self.visits = self._visits[:0]
        """The flat index of each block at which the latest step began a visit."""
        self._steps, self._shaken, self._stirred_s = 0, False, -math.inf
        self._looks[:] = self.places.age_s[:] = self.places.lasting[:] = 0
        self.places.visited_s[:] = -math.inf

    def is_due(self, time_s: float) -> bool:
        """Whether a picture of this time would be a step."""
        return time_s - self.time_s >= STEP_S

    def step(self, scene: Scene, time_s: float, before: Bytes, watched: Bytes) -> None:
        """Take in the scene's latest picture, if a step is due. `before` is the pyramid of the one before."""
        # Across a stretch of damaged video, one change would pass for movement that lasted throughout.
        if time_s - scene.interval_s - self.time_s > 2 * STEP_S:
            self.forget()
        self._shaken |= scene.shaken
        if not self.is_due(time_s):
            return
        self.interval_s, self.time_s = time_s - self.time_s if self._steps else scene.interval_s, time_s
        view, latest = scene.view, self._steps % PICTURES
        picture, now = self._past[latest], scene.now[: view.height]
        # Rain, snow and insects are bright, and never at one place in two frames.
        np.minimum(now, now if scene.sparse else before[: view.height], out=picture)
        if not self._steps:
            self._past[1:] = picture
        self._steps += 1
        # Beside a single picture, whatever sways would look new.
        if self._steps <= LAG + 2:
            return

        measure_change(picture, self._past[latest - LAG], self._change)
        gate = sift(self._change, watched)[0]
        if find_new_looks(self._past, latest, view.width, view.height, self._change, gate, self._looks):
            self._stirred_s = time_s
        # Once all ages have run out, a still view needs nothing more.
        if time_s - self._stirred_s < PICTURES * self.interval_s:
            self._follow(scene)
        self._shaken = False

    def _follow(self, scene: Scene) -> None:
        places, interval_s = self.places, self.interval_s
        count_moving(
            self._looks, scene.flow.cells, scene.trails, scene.moving, self._shaken, interval_s, places
        )
        self.lasting, listed = age_movement(places, self.time_s, interval_s, self._scratch, self._visits)
        self.visits = self._visits[:listed]


def lighting(scene: Scene) -> Floats:
    """Return how the scene's latest picture is lit."""
    light = np.empty(LOOK_SIDE**2, np.float32)
    describe_light(scene.now, scene.view.width, scene.view.height, light)
    return light
