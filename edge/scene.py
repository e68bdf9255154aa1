"""What every detector looks at: the working picture, and what moves in it."""

import numpy as np

from oddwatch.edge.frames import Bytes
from oddwatch.edge.scaler import Scaler
from oddwatch.edge.view import View
from oddwatch.kernels.flow import CELL, LEAST_CHANGE, LEVELS, Flow, build_pyramid, find_flow, measure_change
from oddwatch.kernels.trails import follow

_ROW_BYTES = 64


class Scene:
    """Measures each picture against the one before. All arrays are reused from frame to frame."""

    def __init__(self, view: View) -> None:
        self.view, self.scaler = view, Scaler(view)
        rows, columns = view.cells
        pitch = -(-view.width // _ROW_BYTES) * _ROW_BYTES
        self.now, self.before = np.zeros((2, 2 * view.height, pitch), np.uint8)
        self.flow = Flow(
            np.zeros((rows, pitch // CELL), np.uint16),
            np.zeros((LEVELS, rows, columns, 4), np.int16),
            np.zeros((rows * columns, 2), np.int32),
            np.zeros((rows * columns, 2), np.float32),
        )
        self.trails = np.zeros((rows * columns, 4), np.float32)
        self.moving = 0
        """How many rows of `flow.cells` and `trails` hold."""
        self.time_s: float | None = None
        self.interval_s = 0.0
        self._memory = np.zeros((rows + 1, columns + 1, 4), np.float32)
        self._stamp = 1

    def forget(self) -> None:
        """Make the next picture a first one."""
        self.time_s, self.moving = None, 0
        self._memory[:] = self.flow.steps[:] = 0

    def observe(self, luma: Bytes, time_s: float, limited_range: bool) -> bool:
        """Take in a picture. Return whether motion was measured, which takes two."""
        view = self.view
        self.scaler(luma, limited_range, self.before)
        self.now, self.before = self.before, self.now
        build_pyramid(self.now, view.width, view.height)
        earlier_s, self.time_s = self.time_s, time_s
        if earlier_s is None:
            return False
        self.interval_s = time_s - earlier_s
        self._stamp += 1
        if self._stamp > np.iinfo(np.int16).max:
            self._stamp, self.flow.steps[:] = 2, 0
        measure_change(self.now, self.before, self.flow.change)
        self.moving = find_flow(
            self.now, self.before, view.width, view.height, LEAST_CHANGE, self._stamp, self.flow
        )
        follow(self.flow.cells, self.flow.shift, self.moving, self.interval_s, self._memory, self.trails)
        return True
