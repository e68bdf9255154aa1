"""Keeps the last few seconds of a scene's motion, and describes any actor in them."""

import math

import numpy as np

from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.view import View
from oddwatch.kernels import actors, gestures
from oddwatch.kernels.actors import BOTTOM, CELLS, LEFT, MOST_PATCHES, Box, Record
from oddwatch.kernels.flow import Flow
from oddwatch.kernels.tracking import join_cells
from oddwatch.kernels.trails import Cells

WINDOW_S = 3.0
"""An action is judged by this much of the past."""
LEAST_S, LEAST_SAMPLES = 0.6, 40
"""An actor who moved for a shorter time, or in fewer cells over all frames, is not described."""
_MOST_SAMPLES = 1500


class MotionHistory:
    """Follows one scene. Its memory is fixed."""

    def __init__(self, view: View) -> None:
        self._size, self._now_s = (view.width, view.height), 0.0
        (rows, columns), frames = view.cells, math.ceil(WINDOW_S * view.rate_hz) + 2
        self.record = Record(
            np.zeros(frames),
            np.zeros(frames),
            np.zeros(frames, np.int32),
            np.zeros((frames, MOST_PATCHES, actors.PATCH_COLUMNS), np.float32),
            np.zeros((frames, actors.MOST_POINTS, actors.POINT_COLUMNS), np.float32),
        )
        self._written = 0
        self.described_s = 0.0
        """For how long the actor last described was seen moving."""
        self._grid = np.full((rows + 1, columns + 2), -1, np.int32)
        self._firsts, self._scratch = (
            np.zeros(rows * columns, np.int32),
            np.zeros((2, rows * columns), np.int32),
        )
        # Limbs that move apart belong together, so every cell is said to go one way.
        self._alike = np.ones((rows * columns, 4), np.float32)
        self._chosen = np.zeros((frames, MOST_PATCHES), np.bool_)
        self._samples = np.zeros((_MOST_SAMPLES, gestures.SAMPLE_COLUMNS), np.float32)

    def step(
        self, picture: Bytes, flow: Flow, trails: Floats, count: int, time_s: float, interval_s: float
    ) -> None:
        """Take in a scene's latest picture, with the first `count` of its moving cells."""
        self._now_s = time_s
        if count < actors.LEAST_CELLS or interval_s <= 0:
            return
        record, slot = self.record, self._written % len(self._chosen)
        record.times_s[slot], record.intervals_s[slot] = time_s, interval_s
        join_cells(flow.cells, self._alike, count, 0.0, self._grid, self._firsts)
        patches, points = record.patches[slot], record.points[slot]
        record.counts[slot] = actors.note(
            picture,
            *self._size,
            flow.cells,
            flow.shift,
            trails,
            count,
            interval_s,
            self._firsts,
            self._scratch,
            patches,
            points,
        )
        self._written += 1

    def forget(self) -> None:
        """Empty the record, as after a break in the stream."""
        self._written = 0

    def busiest(self) -> Box | None:
        """Return the box of the largest thing that moved in the record's last half second, if any did."""
        times_s, _, counts, patches, _ = self.record
        slots = self._slots()
        slots = slots[times_s[slots] >= times_s[slots[:1]] - 0.5]
        recent = patches[slots][np.arange(MOST_PATCHES) < counts[slots, None]]
        if not len(recent):
            return None
        left, top, right, bottom = recent[recent[:, CELLS].argmax(), LEFT : BOTTOM + 1].tolist()
        return left, top, right, bottom

    def describe(self, box: Box) -> Floats | None:
        """Describe what the actor who is now in `box` has been doing; None if it moved too little to say.

        `box` is left, top, right and bottom in working pixels. It may hold only part of the body.
        """
        slots, samples, (left, top, right, bottom) = self._slots(), self._samples, map(float, box)
        actors.find_actor(self.record, slots, (left, top, right, bottom), self._chosen)
        count = gestures.gather(self.record, slots, self._chosen, samples)
        self.described_s = (
            float(samples[0, gestures.TIME] - samples[count - 1, gestures.TIME]) if count else 0
        )
        if count < LEAST_SAMPLES or self.described_s < LEAST_S:
            return None
        descriptor = np.empty(gestures.LENGTH, np.float32)
        gestures.describe(samples[:count], gestures.COMPASS, descriptor)
        return descriptor

    def _slots(self) -> Cells:
        """Return the frames within the window, the latest first."""
        frames = len(self._chosen)
        slots = np.arange(self._written - 1, max(self._written - frames, 0) - 1, -1, dtype=np.int32) % frames
        recent: Cells = slots[self.record.times_s[slots] > self._now_s - WINDOW_S]
        return recent
