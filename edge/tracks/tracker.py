"""A light multi-object tracker on the scene's moving cells."""

import numpy as np

from oddwatch.edge.alarms import Region
from oddwatch.edge.frames import Doubles
from oddwatch.edge.scene import Scene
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

WINDOW_S = 4.0
"""A live track is judged by this much of its path. A shorter one is a fragment."""
MOST_TRACKS, MOST_POINTS = 48, 600


class Tracker:
    """Follows what moves in a scene. Each track has a slot, which is reused after it ends."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        rows, columns = scene.view.cells
        self._grid = np.full((rows + 1, columns + 2), -1, np.int32)
        self._parents = np.zeros(rows * columns, np.int32)
        self._blobs = np.zeros((rows * columns, BLOB_COLUMNS))
        self.tracks = np.zeros((MOST_TRACKS, TRACK_COLUMNS))
        self._history = np.zeros((MOST_TRACKS, MOST_POINTS, 3))
        self.idle = True
        """True when there is no track."""
        self.tracked_s = 0.0
        """The summed duration of all tracks that have ended."""

    def step(self) -> list[Doubles]:
        """Take in the scene's latest motion, and return the paths that it ended, mergers aside."""
        scene = self._scene
        if (self.idle and not scene.moving) or scene.time_s is None:
            return []
        count = find_blobs(
            scene.flow.cells, scene.trails, scene.moving, self._grid, self._parents, self._blobs
        )
        ended = track_blobs(self._blobs, count, scene.time_s, scene.interval_s, self.tracks, self._history)
        self.idle = not count and not self.tracks[:, POINTS].any()
        return self._harvest(self.tracks[:, ENDED]) if ended else []

    def finish(self) -> list[Doubles]:
        """End every track, and return the paths as `step` does."""
        paths = self._harvest(self.tracks[:, POINTS] * (1 - self.tracks[:, ENDED]))
        self.tracks[:], self.idle = 0, True
        return paths

    def _harvest(self, ended: Doubles) -> list[Doubles]:
        paths = {slot: self.path(slot) for slot in np.flatnonzero(ended).tolist()}
        self.tracked_s += sum(path[-1, 0] - path[0, 0] for path in paths.values())
        return [path.copy() for slot, path in paths.items() if not self.tracks[slot, MIXED]]

    def slots(self) -> list[int]:
        """Return the slots of the tracks that are under way and follow a single thing."""
        points, ended, mixed = self.tracks[:, POINTS : MIXED + 1].T
        slots: list[int] = np.flatnonzero(points > MOST_POINTS * (ended + mixed)).tolist()
        return slots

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
    return bool(path[-1, 0] - path[0, 0] >= least_s and np.ptp(path[:, 1:], axis=0).max() >= 16)
