"""Judges where things go."""

import math
from functools import partial

import numpy as np

from oddwatch.edge.areas import gap
from oddwatch.edge.backend import Raw
from oddwatch.edge.cues import RELEASE
from oddwatch.edge.frames import Doubles
from oddwatch.edge.kinds import JUDGE_EVERY_S, Context, Detector, Finding
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracker import WINDOW_S, is_reliable
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import latest_windows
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

    doubt = 2.0

    def __init__(self, model: TrackModel, context: Context) -> None:
        self._raw: Raw = context.backend.raw(model) if context.backend else model.raw
        self._level = model.alarm.level if model.alarm else 1.0
        self._model, self._tracker = model, context.scene.use_tracker()
        self._motion = context.cues.get("motion")
        self._window_s = float(model.window_s or WINDOW_S)
        self._waited_s = 0.0
        self._reported: set[_Key] = set()
        """The tracks that the motion detector has reported."""
        self._reliable: set[_Key] = set()
        self._found: list[Finding] = []

    def score(self, scene: Scene) -> float:
        self._waited_s += scene.interval_s
        if self._waited_s >= JUDGE_EVERY_S:
            self._waited_s, self._found = 0.0, [] if self._tracker.idle else self._judge()
        return self._found[0].score if self._found else 0.0

    def _judge(self) -> list[Finding]:
        tracker = self._tracker
        paths = {(slot, (path := tracker.path(slot)).item(0, 0)): path for slot in tracker.slots()}
        self._reported = (self._reported & paths.keys()) | self._under_incident(paths)
        self._reliable = {key for key, path in paths.items() if key in self._reliable or is_reliable(path)}
        keys = sorted(self._reliable)
        if not keys:
            return []
        X = latest_windows([paths[key] for key in keys], self._window_s)
        raw: list[float] = np.fmax(self._raw(X), 0).tolist()
        for index, key in enumerate(keys):
            if raw[index] > RELEASE * self._level:
                is_shape = self._model.reason(X[index]) in _SHAPES
                if self._sways(key[0]) if is_shape else key in self._reported:
                    raw[index] = 0
        # No sensitivity makes a track at a tenth of the level matter, unless it is the strangest.
        strangest, *others = sorted(range(len(raw)), key=raw.__getitem__, reverse=True)
        order = [strangest, *(index for index in others if raw[index] > self._level / 10)]
        return [self._finding(raw[index], keys[index][0], X[index]) for index in order]

    def _sways(self, slot: int) -> bool:
        """Whether a track has never gone as far as its own size, like a towel on a line."""
        left, top, right, bottom = self._tracker.box(slot)
        return bool((np.ptp(self._tracker.path(slot)[:, 1:], axis=0) < (right - left, bottom - top)).all())

    def _finding(self, raw: float, slot: int, features: Doubles) -> Finding:
        path = self._tracker.path(slot)
        points = path[:: -math.ceil(len(path) / PATH_POINTS), 1:][::-1].copy()
        return Finding(raw, self._tracker.box(slot), partial(self._model.reason, features), points)

    def _under_incident(self, paths: dict[_Key, Doubles]) -> set[_Key]:
        """Return the tracks too young to judge that motion has reported or let pass. Once is enough."""
        if not (motion := self._motion):
            return set()
        reported = motion.findings() if motion.raised_s is not None else []
        boxes, found = [*motion.excused, *(finding.box for finding in reported)], set()
        for key, path in paths.items():
            time_s, x, y = path[-1].tolist()
            if time_s - key[1] <= WINDOW_S and (
                motion.detector.has_discounted((x, y, x, y))
                or any(gap((x, y, x, y), box) <= 2 * CELL for box in boxes)
            ):
                found.add(key)
        return found

    def findings(self, least: float) -> list[Finding]:
        return self._found[:1] + [finding for finding in self._found[1:] if finding.score >= least]

    def warm_up(self) -> None:
        self._raw(latest_windows([np.arange(30.0).reshape(10, 3) * self._window_s], self._window_s))

    def forget(self) -> None:
        self._waited_s, self._found = 0.0, []
