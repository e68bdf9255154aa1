"""Judges where things go."""

import math

import numpy as np

from oddwatch.edge.alarms import GLIMPSE_S, Finding, Region, Watch, paint
from oddwatch.edge.backend import Backend, Raw
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.results import Kind
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.tracks.tracker import WINDOW_S, Tracker, is_reliable
from oddwatch.kernels.flow import CELL

PATH_POINTS = 32
_SHAPES = ("turning back", "weaving")
"""What is worth saying even of something that the motion detector has reported."""


class TrajectoryDetector:
    """Scores the latest stretch of each reliable track, about twice a second."""

    kind: Kind = "trajectory"

    def __init__(
        self,
        model: TrackModel,
        tracker: Tracker,
        motion: Watch | None,
        cells: tuple[int, int],
        backend: Backend | None = None,
    ) -> None:
        self._raw: Raw = backend.raw(model) if backend else model.raw
        self.level = model.alarm.level if model.alarm else 1.0
        self._model, self._tracker, self._motion, self._cells = model, tracker, motion, cells
        self._waited_s = self._score = 0.0
        self._reported: set[tuple[int, float]] = set()
        """Slot and starting time of the tracks that the motion detector has reported."""
        self._worst: tuple[Region, Doubles, Doubles] | None = None

    def score(self, scene: Scene) -> float:
        self._waited_s += scene.interval_s
        if self._waited_s >= GLIMPSE_S:
            self._waited_s, self._score = 0.0, 0.0 if self._tracker.idle else self._judge()
        return self._score

    def _judge(self) -> float:
        tracker = self._tracker
        paths = {(slot, float((path := tracker.path(slot))[0, 0])): path for slot in tracker.slots()}
        self._reported = {key for key, path in paths.items() if key in self._reported or self._is_news(path)}
        keys = [key for key, path in paths.items() if is_reliable(path)]
        if not keys:
            return 0.0
        X = self._model.features(Tracks.of(paths[key] for key in keys))
        raw = np.nan_to_num(self._raw(X))
        for index, key in enumerate(keys):
            if key in self._reported and self._model.reason(X[index]) not in _SHAPES:
                raw[index] = 0
        worst = int(raw.argmax())
        self._worst = tracker.box(keys[worst][0]), X[worst], paths[keys[worst]].copy()
        # Squaring leaves the threshold, and keeps ordinary tracks well under other detectors' near misses.
        return float(raw[worst]) ** 2 / self.level

    def _is_news(self, path: Doubles) -> bool:
        """Whether a track too young to judge is what an open motion incident is about. Once is enough."""
        motion = self._motion
        if not (motion and motion.open) or path[-1, 0] - path[0, 0] > WINDOW_S:
            return False
        column, row = (max(int(place) // CELL - 1, 0) for place in path[-1, 1:])
        around = motion.detector.heat()[row : row + 3, column : column + 3]
        return bool(around.max(initial=0) > 0.4 * motion.detector.level)

    def finding(self) -> Finding:
        if self._worst is None:
            return Finding((0, 0, 0, 0), "")
        box, features, path = self._worst
        points = path[:: -math.ceil(len(path) / PATH_POINTS), 1:][::-1]
        return Finding(box, self._model.reason(features), points)

    def heat(self) -> Floats:
        return paint(np.zeros(self._cells, np.float32), self.finding().box, self._score)

    def forget(self) -> None:
        self._waited_s = self._score = 0.0
