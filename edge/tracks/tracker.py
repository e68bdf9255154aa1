"""A light multi-object tracker on the scene's moving cells."""

from collections.abc import Iterator

import numpy as np

from oddwatch.edge.frames import Doubles
from oddwatch.edge.scene import Scene
from oddwatch.kernels.tracking import (
    BLOB_COLUMNS,
    BOTTOM,
    ENDED,
    LEFT,
    POINTS,
    TRACK_COLUMNS,
    find_blobs,
    track_blobs,
)

WINDOW_S = 4.0
"""A live track is judged by this much of its path. A shorter one is a fragment."""
MOST_TRACKS, MOST_POINTS = 48, 600


class Tracker:
    """Follows what moves in a scene. Each track has a slot, which is reused after it ends."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        rows, columns = scene.view.cells
        self._grid = np.full((rows + 1, columns + 2), -1, np.int32)
        self._parents, self._blobs = (
            np.zeros(rows * columns, np.int32),
            np.zeros((rows * columns, BLOB_COLUMNS)),
        )
        self.tracks, self._history = (
            np.zeros((MOST_TRACKS, TRACK_COLUMNS)),
            np.zeros((MOST_TRACKS, MOST_POINTS, 3)),
        )
        self.idle = True
        """True when there is no track."""

    def step(self) -> list[Doubles]:
        """Take in the scene's latest motion, and return the paths of the tracks that it ended."""
        scene = self._scene
        if (self.idle and not scene.moving) or scene.time_s is None:
            return []
        count = find_blobs(
            scene.flow.cells, scene.trails, scene.moving, self._grid, self._parents, self._blobs
        )
        ended = track_blobs(self._blobs, count, scene.time_s, scene.interval_s, self.tracks, self._history)
        self.idle = not count and not self.tracks[:, POINTS].any()
        return [self.path(slot).copy() for slot in np.flatnonzero(self.tracks[:, ENDED])] if ended else []

    def finish(self) -> list[Doubles]:
        """End every track, and return the paths."""
        paths = [self.path(slot).copy() for slot in self.slots()]
        self.tracks[:], self.idle = 0, True
        return paths

    def slots(self) -> Iterator[int]:
        """Yield the slots of the tracks that are under way."""
        yield from np.flatnonzero(self.tracks[:, POINTS] * (1 - self.tracks[:, ENDED])).tolist()

    def path(self, slot: int) -> Doubles:
        """Return a view of a track's points: time, x and y."""
        return self._history[slot, : int(self.tracks[slot, POINTS])]

    def box(self, slot: int) -> tuple[float, float, float, float]:
        """Return left, top, right and bottom of a track."""
        left, top, right, bottom = self.tracks[slot, LEFT : BOTTOM + 1].tolist()
        return left, top, right, bottom


def is_reliable(path: Doubles, least_s: float = WINDOW_S) -> bool:
    """Whether a path is long enough to be no fragment, and goes somewhere, unlike a swaying branch."""
    return bool(path[-1, 0] - path[0, 0] >= least_s and np.ptp(path[:, 1:], axis=0).max() >= 16)
