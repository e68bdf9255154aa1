"""Gathers the trace of one incident."""

import numpy as np

from oddwatch.edge.areas import gap
from oddwatch.edge.examples import SightingList, Trace
from oddwatch.edge.kinds import JUDGE_EVERY_S, Finding
from oddwatch.edge.scene import Scene
from oddwatch.kernels.sightings import MOVING, STATE

_MOST_SIGHTINGS, _MOST_POINTS, _POINT_STEP = 96, 80, 2


class Tracer:
    """Keeps an incident's sightings, and the longest track that ran through them."""

    def __init__(self) -> None:
        self._sightings, self._route = SightingList(_MOST_SIGHTINGS), np.zeros((0, 3), np.float32)
        self._looked_s = -np.inf

    def add(self, finding: Finding, scene: Scene) -> None:
        """Take in what a cue has just found."""
        if finding.sighting is None or scene.time_s is None:
            return
        self._sightings.add([finding.sighting])
        tracker, is_due = scene.tracker, scene.time_s - self._looked_s >= JUDGE_EVERY_S
        if tracker and is_due and finding.sighting[STATE] == MOVING:
            self._looked_s = scene.time_s
            for slot in tracker.slots():
                path = tracker.path(slot)[::_POINT_STEP][-_MOST_POINTS:]
                if len(path) > len(self._route) and not gap(tracker.box(slot), finding.box):
                    self._route = (path - (path[0, 0], 0, 0)).astype(np.float32)

    def trace(self) -> Trace:
        """Return it as it stands."""
        return Trace(self._sightings.rows.copy(), self._route)
