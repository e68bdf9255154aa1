"""A light multi-object tracker on the scene's moving cells."""

import numpy as np

from oddwatch.edge.frames import Doubles, Floats, Region
from oddwatch.kernels.tracking import (
    BLOB_COLUMNS,
    BOTTOM,
    CELLS,
    ENDED,
    LEFT,
    MIXED,
    POINTS,
    TRACK_COLUMNS,
    find_blobs,
    track_blobs,
)
from oddwatch.kernels.trails import Cells

WINDOW_S = 4.0
"""A live track is judged by this much of its path. A shorter one is a fragment."""
MOST_TRACKS, MOST_POINTS = 48, 600


class Tracker:
    """Follows what moves in a scene. Each track has a slot, which is reused after it ends."""

    def __init__(self, cells: tuple[int, int]) -> None:
        rows, columns = cells
        self._grid = np.full((rows + 1, columns + 2), -1, np.int32)
        self._parents = np.zeros(rows * columns, np.int32)
        self._blobs = np.zeros((rows * columns, BLOB_COLUMNS))
        self.tracks = np.zeros((MOST_TRACKS, TRACK_COLUMNS))
        self._history = np.zeros((MOST_TRACKS, MOST_POINTS, 3))
        self.idle = True
        """True when there is no track."""
        self._ended: list[Doubles] | None = None
        self._ended_s = 0.0

    def step(self, cells: Cells, trails: Floats, count: int, time_s: float, interval_s: float) -> None:
        """Take in the first `count` of a scene's moving cells."""
        if self.idle and not count:
            return
        blobs = find_blobs(cells, trails, count, self._grid, self._parents, self._blobs)
        if track_blobs(self._blobs, blobs, time_s, interval_s, self.tracks, self._history):
            self._keep(self.tracks[:, ENDED])
        self.idle = not blobs and not self.tracks[:, POINTS].any()

    def finish(self) -> None:
        """End every track."""
        self._keep(self.tracks[:, POINTS] * (1 - self.tracks[:, ENDED]))
        self.tracks[:], self.idle = 0, True

    def take_ended(self) -> tuple[list[Doubles], float]:
        """Return the paths that have ended since the last call, mergers aside, and the seconds of all.

        None is kept before the first call.
        """
        taken, self._ended, self._ended_s = (self._ended or [], self._ended_s), [], 0.0
        return taken

    def _keep(self, ended: Doubles) -> None:
        if self._ended is None:
            return
        for slot in np.flatnonzero(ended).tolist():
            path = self.path(slot)
            self._ended_s += path[-1, 0] - path[0, 0]
            if not self.tracks[slot, MIXED]:
                self._ended.append(path.copy())

    def slots(self) -> list[int]:
        """Return the slots of the tracks that are under way and follow a single thing."""
        states = enumerate(self.tracks[:, POINTS : MIXED + 1].tolist())
        return [slot for slot, (points, ended, mixed) in states if points and not (ended or mixed)]

    def path(self, slot: int) -> Doubles:
        """Return a view of a track's points: time, x and y."""
        return self._history[slot, : int(self.tracks[slot, POINTS])]

    def box(self, slot: int) -> Region:
        """Return left, top, right and bottom of a track."""
        left, top, right, bottom = self.tracks[slot, LEFT : BOTTOM + 1].tolist()
        return left, top, right, bottom

    def boxes(self) -> list[Region]:
        """Return the boxes of all tracks under way, mergers too, the largest first."""
        slots = np.flatnonzero(self.tracks[:, POINTS] > 2 + MOST_POINTS * self.tracks[:, ENDED])
        return [self.box(slot) for slot in slots[np.argsort(-self.tracks[slots, CELLS])]]


def is_reliable(path: Doubles, least_s: float = WINDOW_S) -> bool:
    """Whether a path is long enough to be no fragment, and goes somewhere, unlike a swaying branch."""
    return bool(path.item(-1, 0) - path.item(0, 0) >= least_s and np.ptp(path[:, 1:], axis=0).max() >= 16)
