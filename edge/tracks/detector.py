"""Judges where things go."""

import math

import numpy as np

from oddwatch.edge.alarms import Finding, Watch
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.results import Kind
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.tracks.tracker import WINDOW_S, Tracker, is_reliable
from oddwatch.kernels.flow import CELL

EVERY_S = 0.45
PATH_POINTS = 32
_SHAPES = ("turning back", "weaving")
"""What is worth saying even of something that the motion detector has reported."""


class TrajectoryDetector:
    """Scores the latest stretch of each reliable track, about twice a second."""

    kind: Kind = "trajectory"

    def __init__(self, model: TrackModel, scene: Scene, motion: Watch | None) -> None:
        self.level = model.alarm.level if model.alarm else 1.0
        self._model, self._scene, self._motion, self._tracker = model, scene, motion, Tracker(scene)
        self.forget()

    def score(self, scene: Scene) -> float:
        self._tracker.step()
        self._waited_s += scene.interval_s
        if self._waited_s >= EVERY_S:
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
        raw = np.nan_to_num(self._model.raw(X))
        for index, key in enumerate(keys):
            if key in self._reported and self._model.reason(X[index]) not in _SHAPES:
                raw[index] = 0
        worst = int(raw.argmax())
        self._worst = tracker.box(keys[worst][0]), X[worst], paths[keys[worst]].copy()
        # Squaring keeps the threshold, and ordinary tracks from outscoring what other detectors nearly report.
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
        heat = np.zeros(self._scene.view.cells, np.float32)
        left, top, right, bottom = (max(round(edge / CELL), 0) for edge in self.finding().box)
        heat[top:bottom, left:right] = self._score
        return heat

    def forget(self) -> None:
        self._tracker.finish()
        self._waited_s = self._score = 0.0
        self._reported: set[tuple[int, float]] = set()
        """Slot and starting time of the tracks that the motion detector has reported."""
        self._worst: tuple[tuple[float, float, float, float], Doubles, Doubles] | None = None
