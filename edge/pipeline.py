"""One camera's way from frames to events."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oddwatch.edge.alarms import Detector, Watch
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes
from oddwatch.edge.motion.combinations import Weights
from oddwatch.edge.motion.detector import MotionDetector
from oddwatch.edge.results import Event, Explanation, Health, Result
from oddwatch.edge.scene import Scene

GAP_S = 2.0
"""Frames further apart than this, and than three working intervals, are not compared."""


@dataclass(frozen=True)
class Settings:
    """What may differ between two cameras that share a bundle."""

    online: bool = True
    """Whether the weights go on learning."""


class Pipeline:
    """Scores one stream's frames in order. Use it from one thread at a time."""

    def __init__(
        self, bundle: Bundle, *, state: Weights | None = None, settings: Settings | None = None
    ) -> None:
        if not isinstance(bundle, Bundle) or bundle.view is None:
            raise InputError("this model was not trained on video; make one with `oddwatch train`")
        self.bundle, self.settings = bundle, settings or Settings()
        self.state = state or (bundle.motion.combinations.new_state() if bundle.motion else None)
        """The online weights, which a later pipeline on the same bundle can start from."""
        self.scene = Scene(bundle.view)
        numbers = itertools.count(1)
        self.watches = [Watch(detector, self.scene, numbers) for detector in self._detectors()]
        self._period_s = 1 / bundle.view.rate_hz
        self._gap_s = max(GAP_S, 3 * self._period_s)
        self._due_s = self._latest_s = -math.inf
        self._last = self._passed_over("starting")

    def _detectors(self) -> Iterator[Detector]:
        motion = self.bundle.motion
        if motion and motion.habits:
            level = motion.alarm.level if motion.alarm else 1.0
            yield MotionDetector(
                motion.combinations, motion.habits, level, self.state if self.settings.online else None
            )

    def step(self, luma: Bytes, time_s: float, limited_range: bool = False, damaged: bool = False) -> Result:
        """Take the next frame; `oddwatch.edge.frames.Frame` describes the arguments."""
        if not math.isfinite(time_s):
            raise InputError(f"expected a frame's time in seconds, got {time_s}")
        time_s = float(time_s)
        events: tuple[Event, ...] = ()
        if not 0 <= time_s - self._latest_s <= self._gap_s:
            events = self.interrupt("gap").events
        self._latest_s = time_s
        # The slack keeps every frame of a source that jitters around the working rate.
        if damaged or time_s < self._due_s - 0.3 * self._period_s:
            return self._last._replace(events=events) if events else self._last
        self._due_s = max(self._due_s + self._period_s, time_s + 0.7 * self._period_s)
        if not self.scene.observe(luma, time_s, limited_range):
            return self._last._replace(events=events)

        score, box = 0.0, None
        for watch in self.watches:
            if event := watch.step(time_s):
                events += (event,)
            if watch.open and (box is None or watch.score > score):
                box = watch.open.box
            score = max(score, watch.score)
        self._last = Result(score, (), "ok", False, box, self._explain)
        return Result(score, events, "ok", True, box, self._explain)

    def interrupt(self, reason: str) -> Result:
        """Mark an outage or the end: open incidents close, and the next frame starts afresh.

        `reason` is for the reader of the calling code; every interruption has the same effect.
        """
        ended = [watch.close(self._latest_s, interrupted=True) for watch in self.watches]
        self.scene.forget()
        for watch in self.watches:
            watch.detector.forget()
        self._due_s, self._last = -math.inf, self._passed_over("starting")
        return self._last._replace(events=tuple(filter(None, ended)))

    def _passed_over(self, health: Health) -> Result:
        return Result(None, (), health, False, None, self._explain)

    def _explain(self) -> Explanation:
        heat = np.zeros(self.scene.view.cells, np.float32)
        for watch in self.watches:
            np.maximum(heat, watch.detector.heat() / watch.detector.level, out=heat)
        return Explanation({watch.detector.kind: watch.score for watch in self.watches}, heat)


def warm_up(bundle: Bundle) -> None:
    """Compile or load every kernel that a pipeline on this bundle will call."""
    pipeline = Pipeline(bundle)
    view = pipeline.scene.view
    picture = np.zeros((view.height, view.width), np.uint8)
    texture = np.random.default_rng(0).integers(0, 256, (6, 6), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    for index in range(4):
        picture[8:32, 8 + index : 32 + index] = texture
        pipeline.step(picture, index / view.rate_hz)
    for watch in pipeline.watches:
        watch.detector.finding()
