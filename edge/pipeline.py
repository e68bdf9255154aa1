"""One camera's way from frames to events."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from oddwatch.edge.actions.detector import ActionDetector, Witness
from oddwatch.edge.alarms import Detector, Watch
from oddwatch.edge.areas import Zones, watched_cells
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.change.appearance import GLANCE_S, Appearance
from oddwatch.edge.change.detector import ChangeDetector
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes
from oddwatch.edge.health import Lookout
from oddwatch.edge.motion.combinations import Weights
from oddwatch.edge.motion.detector import MotionDetector
from oddwatch.edge.results import Event, Explanation, Health, Result
from oddwatch.edge.scene import Scene
from oddwatch.edge.settings import Settings
from oddwatch.edge.tracks.detector import TrajectoryDetector
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.tracks.tracker import Tracker
from oddwatch.kernels.appearance import GLANCES

GAP_S = 2.0
"""Frames further apart than this, and than three working intervals, are not compared."""
MOST_GAPS, MOST_EQUAL_TIMES = 8, 300
"""So many in a row are no outage and no coarse clock, but times in another unit or far too low a rate."""


class Pipeline:
    """Scores one stream's frames in order. Use it from one thread at a time."""

    def __init__(
        self,
        bundle: Bundle,
        *,
        backend: Backend | None = None,
        state: Weights | None = None,
        settings: Settings | None = None,
    ) -> None:
        if not isinstance(bundle, Bundle) or bundle.view is None:
            raise InputError("this model was not trained on video; make one with `oddwatch train`")
        view = bundle.view
        self.bundle, self.settings = bundle, settings or Settings()
        self.state = state or (bundle.motion.combinations.new_state() if bundle.motion else None)
        """The online weights, which a later pipeline on the same bundle can start from."""
        self.damaged_frames = 0
        self.scene = Scene(view, watched_cells(view, self.settings.ignore))
        self.lookout = Lookout(bundle.outlook, self.scene)
        self.appearance = Appearance(bundle.change, self.scene)
        actions = bundle.actions
        _check_actions(actions.classes if actions and actions.for_camera else (), self.settings.alert_on)
        self.witness = Witness(actions, self.scene, backend) if actions and actions.for_camera else None
        self._tracker = Tracker(self.scene) if bundle.tracks or self.settings.alert_on else None
        name_action = self.witness.action if self.witness else None
        numbers, zones = itertools.count(1), Zones(self.settings.zones, view)
        self.watches: list[Watch] = []
        for detector in self._detectors(backend):
            self.watches.append(Watch(detector, self.scene, zones, numbers, name_action))
        # A bound method in the kept result would be a cycle, and hold every array until a collection.
        self._explain = partial(_explain, self.watches, view.cells)
        self._period_s = 1 / view.rate_hz
        self._gap_s = max(GAP_S, 3 * self._period_s)
        self._due_s = self._latest_s = self._glanced_s = -math.inf
        self._unusable_steps = 0
        self._notice: str | None = None
        self._last = self._unscored("starting")

    def _detectors(self, backend: Backend | None) -> Iterator[Detector]:
        motion, change, tracks = self.bundle.motion, self.bundle.change, self.bundle.tracks
        cells = self.scene.view.cells
        if motion and motion.habits:
            level = motion.alarm.level if motion.alarm else 1.0
            weights = self.state if self.settings.online else None
            yield MotionDetector(motion.combinations, motion.habits, level, weights, backend)
        if change:
            yield ChangeDetector(change, self.appearance, cells)
        if tracks and tracks.window_s and self._tracker:
            first = next((watch for watch in self.watches if watch.detector.kind == "motion"), None)
            yield TrajectoryDetector(tracks, self._tracker, first, cells, backend)
        if self.settings.alert_on and self.witness and self._tracker:
            yield ActionDetector(self.witness, self._tracker, self.settings.alert_on, cells)

    @property
    def open_incidents(self) -> list[Event]:
        """Each as it stood when its score was last high."""
        return [watch.open for watch in self.watches if watch.open]

    def set_sensitivity(self, sensitivity: float) -> None:
        """Multiply scores by this from the next frame on."""
        self.settings = replace(self.settings, sensitivity=sensitivity)

    def step(
        self,
        luma: Bytes,
        time_s: float,
        limited_range: bool = False,
        damaged: bool = False,
        wall_s: float | None = None,
        colour: Callable[[int], Bytes] | None = None,
    ) -> Result:
        """Take the next frame; `oddwatch.edge.frames.Frame` describes the arguments."""
        if not math.isfinite(time_s):
            raise InputError(f"expected a frame's time in seconds, got {time_s}")
        time_s = float(time_s)
        step_s = time_s - self._latest_s
        ended: tuple[Event, ...] = ()
        if 0 < step_s <= self._gap_s:
            self._unusable_steps = 0
        else:
            ended = self._after_unusable(step_s)
        self._latest_s, result = time_s, self._last
        if damaged:
            self.damaged_frames += 1
            self.scene.forget()
        # The slack keeps every frame of a source that jitters around the working rate.
        elif time_s >= self._due_s - 0.3 * self._period_s:
            self._due_s = max(self._due_s + self._period_s, time_s + 0.7 * self._period_s)
            if self.scene.observe(luma, time_s, limited_range):
                result = self._judge(time_s)
        return result._replace(events=ended + result.events) if ended else result

    def _after_unusable(self, step_s: float) -> tuple[Event, ...]:
        """Start afresh after a gap, and refuse times that never let two frames be compared."""
        count = self._unusable_steps + 1
        if count >= (MOST_GAPS if step_s else MOST_EQUAL_TIMES):
            fault = f"are {step_s:g} s apart" if step_s > 0 else "have times that do not rise"
            raise InputError(
                f"{count} frames in a row {fault}, so none can be judged; give times in seconds, "
                f"and a frame at least every {self._gap_s:g} s"
            )
        ended = self.interrupt("gap").events if step_s else ()
        self._unusable_steps = count
        return ended

    def _judge(self, time_s: float) -> Result:
        glancing = time_s - self._glanced_s >= GLANCE_S - 0.3 * self._period_s
        health = self.lookout.step(time_s, glancing)
        if glancing:
            self._glance(time_s, health)
        if health != "ok":
            return self._stop_scoring(health)
        if self.lookout.lost:
            return self._last

        if self._tracker:
            self._tracker.step()
        if self.witness:
            self.witness.recorder.step()
        events: tuple[Event, ...] = ()
        score, box = 0.0, None
        for watch in self.watches:
            if event := watch.step(time_s, familiar=not self._notice, sensitivity=self.settings.sensitivity):
                events += (event,)
            if watch.open and watch.open.time == time_s and (box is None or watch.score > score):
                box = watch.open.box
            score = max(score, watch.score)
        self._last = Result(score, (), "ok", False, box, self._notice, self._explain)
        return Result(score, events, "ok", True, box, self._notice, self._explain)

    def _glance(self, time_s: float, health: Health) -> None:
        interval_s, self._glanced_s = min(time_s - self._glanced_s, self._gap_s), time_s
        if self.lookout.realigned:
            self.lookout.realigned = False
            self.appearance.start_over()
        elif health == "ok" and not (self.lookout.lost or self.lookout.repeats.suspect):
            self.appearance.glance(self.lookout.sway, interval_s)
            if self.bundle.outlook and self.appearance.settled is not None:
                self._notice = self.bundle.outlook.notice(self.appearance.settled, self.appearance.foreign)

    def interrupt(self, reason: str) -> Result:
        """Mark an outage or the end: open incidents close, and the next frame starts afresh.

        `reason` is for the reader of the calling code; every interruption has the same effect.
        """
        self.scene.forget()
        self.lookout.restart()
        self._due_s = self._glanced_s = -math.inf
        self._unusable_steps = 0
        return self._stop_scoring("starting")

    def close_incidents(self) -> tuple[Event, ...]:
        """End open incidents while scoring goes on. What is still strange opens a new one."""
        return tuple(filter(None, [watch.close(self._latest_s, interrupted=True) for watch in self.watches]))

    def _stop_scoring(self, health: Health) -> Result:
        ended = self.close_incidents()
        for watch in self.watches:
            watch.detector.forget()
        if self._tracker:
            self._tracker.finish()
        if self.witness:
            self.witness.recorder.forget()
        self._last = self._unscored(health)
        return self._last._replace(events=ended)

    def _unscored(self, health: Health) -> Result:
        return Result(None, (), health, False, None, None, self._explain)


def _explain(watches: list[Watch], cells: tuple[int, int]) -> Explanation:
    heat = np.zeros(cells, np.float32)
    for watch in watches:
        np.maximum(heat, watch.detector.heat() * (watch.sensitivity / watch.detector.level), out=heat)
    return Explanation({watch.detector.kind: watch.score for watch in watches}, heat)


def _check_actions(known: tuple[str, ...], wanted: tuple[str, ...]) -> None:
    if wanted and not known:
        raise InputError(
            "this model knows no actions to alert on; add them with `oddwatch actions train --base`"
        )
    for action in wanted:
        if action not in known:
            raise InputError(f"this model has no action {action!r}; choose from {', '.join(known)}")


def warm_up(bundle: Bundle, backend: Backend | None = None) -> None:
    """Compile or load every kernel that a pipeline on this bundle will call."""
    # Without an outlook these pictures are not taken for another view.
    pipeline = Pipeline(replace(bundle, outlook=None), backend=backend)
    view = pipeline.scene.view
    texture = np.random.default_rng(0).integers(0, 256, (view.height // 4 + 6, view.width // 4 + 6), np.uint8)
    texture = texture.repeat(4, axis=0).repeat(4, axis=1)
    picture = texture[: view.height, : view.width].copy()
    period_s = max(1 / view.rate_hz, 0.3)
    for index in range(22):
        picture[8:32, index : 24 + index] = texture[-24:, -24:]
        pipeline.step(picture, index * period_s)
    if pipeline.witness:
        pipeline.witness.verdict((20, 8, 44, 32))
    pipeline.step(np.roll(picture, 1, axis=1), 22 * period_s)
    # A trained model finds these pictures foreign, and then does not look at what stays in them.
    untrained = Appearance(None, pipeline.scene)
    for _ in range(GLANCES + 1):
        untrained.glance((0.0, 0.0), GLANCE_S)
    for watch in pipeline.watches:
        watch.detector.finding()
    if bundle.tracks and bundle.tracks.window_s:
        bundle.tracks.score(Tracks.of([np.arange(30).reshape(10, 3) * bundle.tracks.window_s]))
