"""Everything that is measured from one camera's pictures. It outlives a change of bundle."""

import math

import numpy as np

from oddwatch.edge.activity import Activity
from oddwatch.edge.areas import Flags
from oddwatch.edge.frames import Bytes, Colour, Floats
from oddwatch.edge.history import MotionHistory
from oddwatch.edge.pieces import Pieces
from oddwatch.edge.scaler import Scaler
from oddwatch.edge.settled import SettledPicture
from oddwatch.edge.tracker import Tracker
from oddwatch.edge.view import View
from oddwatch.kernels.chroma import sample_cells
from oddwatch.kernels.flow import (
    CELL,
    LEVELS,
    REACH,
    Flow,
    build_pyramid,
    find_flow,
    level_top,
    measure_change,
)
from oddwatch.kernels.steadying import camera_shift, count_coarse_changes, displace, sift
from oddwatch.kernels.trails import follow

_ROW_BYTES = 64
_LAST_STAMP = int(np.iinfo(np.int16).max)
REPEAT_S = 0.55
"""How long a picture that was full of motion may be repeated before things are taken to have stopped."""
SPARSE_S = 0.26
"""Between frames further apart, things outrun the usual search, and chance matches are common."""
_REACH_PER_S = 20
"""How far flow is then searched for, in cells for each second between the frames."""
_MOST_TRACK_PERIODS, _MOST_TRACK_STEP_S = 2.5, 0.7
"""Tracks from sparse frames break and cross. None is kept beyond so many working intervals, or so long."""
_SHAKE_SHARE = 0.05
"""When this much of the view changes, the camera itself may have moved."""


class Scene:
    """Measures each picture against the one before. All arrays are reused from frame to frame."""

    def __init__(self, view: View) -> None:
        self.scaler = Scaler(view)
        rows, columns = view.cells
        pitch = -(-view.width // _ROW_BYTES) * _ROW_BYTES
        self.now, self._next, self._spare = np.zeros((3, 2 * view.height, pitch), np.uint8)
        """The latest pyramid, aligned with the trained view."""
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
        self.sparse = False
        """Whether the latest three frames came far apart. Duplicates count as frames."""
        self._offered_s = (-math.inf, -math.inf)
        self.wall_s: float | None = None
        self.colour: Colour | None = None
        """These two are the latest frame's."""
        self.changed = self.differing = 0.0
        """The shares of the watched cells that changed clearly, and that differ at all."""
        self.still = False
        """Whether the latest picture stands in for one that was not decoded. Then `differing` is that of
        the last picture that was."""
        self._luma: Bytes | None = None
        self._is_repeating = False
        self.shaken = False
        self.halted = False
        """Whether everything stopped at once, with things in mid-view, for longer than duplicates last."""
        self.offset = (0, 0)
        """How far the camera's picture lies from the trained view, in working pixels."""
        self._watched = np.zeros(self.flow.change.shape, np.uint8)
        self._memory = np.zeros((rows + 1, columns + 1, 4), np.float32)
        self._stamp, self._busy = 1, 0
        self.view = view
        self.settled = SettledPicture(view, self.half.shape)
        self._tracker: Tracker | None = None
        self._history: MotionHistory | None = None
        self._activity: Activity | None = None
        self._pieces, self._pieces_are_fresh = Pieces(view.cells), False
        self.set_view(view, np.ones(view.cells, np.bool_))

    def set_view(self, view: View, watched: Flags) -> None:
        """Go on with a view of the same size, in which only the `watched` cells are measured."""
        if view.rate_hz != self.view.rate_hz:
            self._history = None
        self.view, self.watched, self._cell_share = view, watched, 1 / int(watched.sum())
        self._watched[:, : watched.shape[1]] = watched
        self.settled.compare_with(None, watched)

    def use_tracker(self) -> Tracker:
        """Return the scene's tracker. It costs nothing until it is first asked for."""
        self._tracker = self._tracker or Tracker(self.view.cells)
        return self._tracker

    @property
    def tracker(self) -> Tracker | None:
        """The tracker, if anything has asked for it."""
        return self._tracker

    def use_history(self) -> MotionHistory:
        """Return the scene's last seconds of motion, which are likewise kept from now on."""
        self._history = self._history or MotionHistory(self.view)
        return self._history

    def use_activity(self) -> Activity:
        """Return the scene's places of lasting movement, which are likewise followed from now on."""
        self._activity = self._activity or Activity(self)
        return self._activity

    @property
    def activity(self) -> Activity | None:
        """Those places, if anything has asked for them."""
        return self._activity

    def pieces(self) -> Pieces:
        """Return the pieces of the latest motion. They are found once, and only if asked for."""
        if not self._pieces_are_fresh:
            self._pieces.find(self.flow.cells, self.trails, self.moving, self.watched)
            self._pieces_are_fresh = True
        return self._pieces

    def follow(self) -> None:
        """Add the latest motion to the tracks and the history. It must be of a healthy picture."""
        if self.time_s is None:
            return
        longest_s = min(_MOST_TRACK_PERIODS / self.view.rate_hz, _MOST_TRACK_STEP_S)
        if self._tracker and self.sparse and self.interval_s > longest_s:
            self._tracker.finish()
        if self._tracker:
            self._tracker.step(self.flow.cells, self.trails, self.moving, self.time_s, self.interval_s)
        if self._history:
            self._history.step(self.now, self.flow, self.trails, self.moving, self.time_s, self.interval_s)
        if self._activity:
            self._activity.step(self, self.time_s, self._next, self._watched)

    def stop_following(self) -> None:
        """End every track and empty the history, since the stream broke or the view is lost."""
        if self._tracker:
            self._tracker.finish()
        if self._history:
            self._history.forget()
        if self._activity:
            self._activity.forget()

    @property
    def half(self) -> Bytes:
        """The latest picture at half the working size, with padded rows and one row to spare."""
        top = level_top(1, self.view.height)
        return self.now[top : top + self.view.height // 2 + 1]

    @property
    def small_picture(self) -> Bytes:
        """The same without the padding."""
        return self.half[:-1, : self.view.width // 2]

    def chroma(self) -> Floats | None:
        """Return each cell's U and V, as (2, rows, columns) with grey at 0. None for a grey frame."""
        planes = self.colour.chroma() if self.colour else None
        if planes is None:
            return None
        out = np.empty((2, *self.view.cells), np.float32)
        for index, plane in enumerate(planes):
            sample_cells(plane, self.view.width, self.view.height, *self.offset, out[index])
        return out

    def cell_greys(self) -> tuple[Bytes, Bytes]:
        """Return each cell's mean in the latest picture, and in the one before."""
        (rows, columns), top = self.view.cells, level_top(2, self.view.height)
        return self.now[top : top + rows, :columns], self._next[top : top + rows, :columns]

    def coarse_change(self) -> float:
        """Return the share of cells whose mean has just changed. A keyframe's fresh noise changes none."""
        rows, columns = self.view.cells
        return count_coarse_changes(self.now, self._next, self.view.width, self.view.height) / (
            rows * columns
        )

    def in_source(self, x: float, y: float) -> tuple[int, int]:
        """Return the point of the camera's own picture that is nearest to one of the working picture."""
        width, height = self.scaler.source_size
        x, y = (
            (x + self.offset[0]) * width / self.view.width,
            (y + self.offset[1]) * height / self.view.height,
        )
        return min(max(round(x), 0), width), min(max(round(y), 0), height)

    def forget(self) -> None:
        """Make the next picture a first one."""
        self.time_s, self.interval_s, self._busy = None, 0.0, 0
        self._offered_s = (-math.inf, -math.inf)
        self.drop_trails()

    def drop_trails(self) -> None:
        """Forget how things were moving."""
        self.moving, self._pieces_are_fresh = 0, False
        self._memory[:] = self.flow.steps[:] = 0

    def pass_over(self, luma: Bytes, time_s: float) -> bool:
        """Take a still frame for granted, if its picture is known and no step of lasting movement is due."""
        is_known = luma is self._luma and self.time_s is not None and not self.moving
        if not is_known or (self._activity and self._activity.is_due(time_s)):
            return False
        self._note_offer(time_s)
        return True

    def _note_offer(self, time_s: float) -> None:
        earlier_s, latest_s = self._offered_s
        self.sparse = time_s > latest_s + SPARSE_S and latest_s > earlier_s + SPARSE_S
        self._offered_s = latest_s, time_s

    def observe(self, luma: Bytes, time_s: float, limited_range: bool, still: bool = False) -> bool:
        """Take in a picture. Return whether motion was measured: not for a first one, nor for a duplicate.

        In a `still` one, nothing is taken to move.
        """
        width, height, picture, before = self.view.width, self.view.height, self._next, self.now
        self._note_offer(time_s)
        if still and luma is self._luma and self.time_s is not None:
            self._repeat(time_s, time_s - self.time_s)
            return True
        self.still, self._luma, self._is_repeating = still, luma, False
        self.scaler(luma, limited_range, picture)
        if self.offset != (0, 0):
            self._spare[:] = picture
            displace(self._spare, width, height, -float(self.offset[0]), -float(self.offset[1]), picture)
        build_pyramid(picture, width, height)
        if self.time_s is None:
            self.now, self._next, self.time_s = picture, before, time_s
            return False

        gate, changed, differing = self._compare(picture, before)
        self.changed, self.differing = changed * self._cell_share, differing * self._cell_share
        self.halted = False
        if still:
            changed = 0
        elif 10 * changed < self._busy:
            if time_s - self.time_s < REPEAT_S:
                self._luma = None
                return False
            cells = self.flow.cells[: self._busy]
            mid_view = ((cells > 4) & (cells < np.subtract(self.view.cells, 5))).all(axis=1)
            self.halted = int(mid_view.sum()) >= 12
        self.now, self._next = picture, before
        self.time_s, self.interval_s = time_s, time_s - self.time_s

        self.shaken = False
        if changed and self.changed > _SHAKE_SHARE:
            before, gate = self._steadied(before, changed, gate)
        self._stamp += 1
        if self._stamp > _LAST_STAMP:
            self._stamp, self.flow.steps[:] = 2, 0
        reach = max(REACH, round(_REACH_PER_S * self.interval_s)) if self.sparse else REACH
        self.moving, self._pieces_are_fresh = 0, False
        if changed:
            self.moving = find_flow(picture, before, width, height, gate, self._stamp, self.flow, reach)
        self._busy = self.moving if self.moving >= 6 else 0
        follow(self.flow.cells, self.flow.shift, self.moving, self.interval_s, self._memory, self.trails)
        return True

    def _repeat(self, time_s: float, interval_s: float) -> None:
        """What `observe` would make of the same picture again."""
        if not self._is_repeating:
            self._next[:], self.flow.change[:], self.changed = self.now, 0, 0.0
            self.moving, self._busy, self._pieces_are_fresh = 0, 0, False
            self.still, self._is_repeating, self.shaken, self.halted = True, True, False, False
        self.time_s, self.interval_s = time_s, interval_s
        follow(self.flow.cells, self.flow.shift, 0, interval_s, self._memory, self.trails)

    def _compare(self, picture: Bytes, before: Bytes) -> tuple[int, int, int]:
        measure_change(picture, before, self.flow.change)
        return sift(self.flow.change, self._watched)

    def _steadied(self, before: Bytes, changed: int, gate: int) -> tuple[Bytes, int]:
        """Return the earlier picture, moved with the camera if that explains the change, and the gate."""
        width, height, moved = self.view.width, self.view.height, self._spare
        x, y = camera_shift(self.now, before, width, height)
        if max(abs(x), abs(y)) < 0.15:
            return before, gate
        moved[:] = self.now
        displace(before, width, height, x, y, moved)
        steady_gate, left, _ = self._compare(self.now, moved)
        if left > 0.8 * changed:
            return before, self._compare(self.now, before)[0]
        self.shaken = True
        build_pyramid(moved, width, height)
        return moved, steady_gate
