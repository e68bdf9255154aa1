"""Judges where things go."""

import math

import numpy as np

from oddwatch.edge.backend import Raw
from oddwatch.edge.frames import Doubles, Region
from oddwatch.edge.incidents import RELEASE
from oddwatch.edge.kinds import JUDGE_EVERY_S, Context, Detector, Finding
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracker import WINDOW_S, is_reliable
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.kernels.flow import CELL

PATH_POINTS = 32
_Key = tuple[int, float]
"""A track's slot and starting time."""
_SHAPES = ("turning back", "weaving")
"""What is worth saying even of something that the motion detector has reported."""


def build(model: TrackModel, context: Context) -> Detector | None:
    return TrajectoryDetector(model, context) if model.window_s else None


class TrajectoryDetector(Detector):
    """Scores the latest stretch of each reliable track, about twice a second."""

    def __init__(self, model: TrackModel, context: Context) -> None:
        self._raw: Raw = context.backend.raw(model) if context.backend else model.raw
        self.level = model.alarm.level if model.alarm else 1.0
        self._model, self._tracker = model, context.scene.use_tracker()
        self._motion, self._cells = context.incidents.get("motion"), context.scene.view.cells
        self._waited_s = self._score = 0.0
        self._reported: set[_Key] = set()
        """The tracks that the motion detector has reported."""
        self._reliable: set[_Key] = set()
        self._worst: tuple[Region, Doubles, Doubles] | None = None

    def score(self, scene: Scene) -> float:
        self._waited_s += scene.interval_s
        if self._waited_s >= JUDGE_EVERY_S:
            self._waited_s, self._score = 0.0, 0.0 if self._tracker.idle else self._judge()
        return self._score

    def _judge(self) -> float:
        tracker = self._tracker
        paths = {(slot, float((path := tracker.path(slot))[0, 0])): path for slot in tracker.slots()}
        self._reported = (self._reported & paths.keys()) | self._under_incident(paths)
        self._reliable = {key for key, path in paths.items() if key in self._reliable or is_reliable(path)}
        keys = sorted(self._reliable)
        if not keys:
            return 0.0
        X = self._model.features(Tracks.of(paths[key] for key in keys))
        raw = np.fmax(self._raw(X), 0)
        for index, key in enumerate(keys):
            if (
                raw[index] > RELEASE * self.level
                and key in self._reported
                and self._model.reason(X[index]) not in _SHAPES
            ):
                raw[index] = 0
        worst = int(raw.argmax())
        self._worst = tracker.box(keys[worst][0]), X[worst], paths[keys[worst]].copy()
        # Squaring leaves the threshold, and keeps ordinary tracks well under other detectors' near misses.
        return float(raw[worst]) ** 2 / self.level

    def _under_incident(self, paths: dict[_Key, Doubles]) -> set[_Key]:
        """Return the tracks too young to judge that an open motion incident is about. Once is enough."""
        if not (self._motion and self._motion.open):
            return set()
        detector = self._motion.detector
        hot, found = detector.heat(self._cells, 0.0) > 0.4 * detector.level, set()
        for key, path in paths.items():
            time_s, x, y = path[-1].tolist()
            column, row = max(int(x) // CELL - 1, 0), max(int(y) // CELL - 1, 0)
            if time_s - key[1] <= WINDOW_S and hot[row : row + 3, column : column + 3].any():
                found.add(key)
        return found

    def finding(self) -> Finding:
        if self._worst is None:
            return Finding((0, 0, 0, 0), "")
        box, features, path = self._worst
        points = path[:: -math.ceil(len(path) / PATH_POINTS), 1:][::-1]
        return Finding(box, self._model.reason(features), points)

    def warm_up(self) -> None:
        self._model.score(Tracks.of([np.arange(30).reshape(10, 3) * (self._model.window_s or 1)]))

    def forget(self) -> None:
        self._waited_s = self._score = 0.0
