"""One camera's way from frames to events."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddwatch.edge.actions.classifier import ActionClassifier, check_actions
from oddwatch.edge.areas import Zones, watched_cells
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.cues import Cue
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Example
from oddwatch.edge.frames import Bytes, Colour, Sleep
from oddwatch.edge.health import HealthMonitor
from oddwatch.edge.incidents import IncidentTracker
from oddwatch.edge.kinds import Context
from oddwatch.edge.motion.combinations import Weights
from oddwatch.edge.pacing import Pacer
from oddwatch.edge.recognition import Recogniser
from oddwatch.edge.recurrence import PlaceWeights
from oddwatch.edge.results import Event, Explanation, Health, Result
from oddwatch.edge.scene import Scene
from oddwatch.edge.settings import Settings
from oddwatch.edge.stillness import Rest, StillnessCheck
from oddwatch.edge.view import View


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
        self.settings, self.damaged_frames = Settings(), 0
        self._divisors: Mapping[str, float] = {}
        self.examples: Sequence[Example] = ()
        self._backend, self._numbers = backend, itertools.count(1)
        self._start(_view_of(bundle))
        self.swap(bundle, state=state, settings=settings)
        self._last = self._unscored("starting")

    def _start(self, view: View) -> None:
        self.scene, self._pacer, self._rest = Scene(view), Pacer(), Rest()
        self.monitor, self._incidents = HealthMonitor(self.scene), IncidentTracker(self.scene, self._numbers)
        self.recogniser = Recogniser(self.scene)
        self.cues: dict[str, Cue] = {}
        self._notice: str | None = None
        self.state: Weights | None = None
        """The online weights, which a later pipeline on the same bundle can start from."""

    def swap(
        self, bundle: Bundle, *, state: Weights | None = None, settings: Settings | None = None
    ) -> tuple[Event, ...]:
        """Go on with another bundle, and any other settings. On InputError nothing has changed.

        The scene and the open incidents carry on. Those that cannot, because their kind is gone or the
        working size is another, end, and their last reports are returned.
        """
        view, settings = _view_of(bundle), settings or self.settings
        watched = watched_cells(view, settings.ignore)
        check_actions(bundle.actions, settings.alert_on)

        ended: tuple[Event, ...] = ()
        if (view.width, view.height) != (self.scene.view.width, self.scene.view.height):
            ended = self.interrupt().events
            self._start(view)
        self.bundle, self.settings = bundle, settings
        earlier = self.state
        self.state = state or (bundle.motion.combinations.new_state() if bundle.motion else None)
        if self.state and earlier:
            self.state.places = earlier.places
        self.scene.set_view(view, watched)
        self._stillness = StillnessCheck(self.scene)
        self.monitor.set_reference(bundle.outlook)
        self._pacer.set_rate(view.rate_hz)
        self._notice = None
        self.teach(self.examples)
        return ended + self._build_detectors()

    def _build_detectors(self) -> tuple[Event, ...]:
        earlier, self.cues = self.cues, {}
        self.classifier = ActionClassifier.of(self.bundle.actions, self.scene, self._backend)
        weights = self.state if self.settings.online else None
        context = Context(self.scene, self.settings, self._backend, weights, self.classifier, self.cues)
        for kind, model in self.bundle.models():
            if detector := kind.scoring().build(model, context):
                self.cues[kind.name] = cue = Cue(kind, detector, model.alarm, self.recogniser)
                if kind.name in earlier:
                    cue.take_over(earlier[kind.name])
        self._cues = list(self.cues.values())
        self.set_sensitivity(self.settings.sensitivity)
        # A bound method in the kept result would be a cycle, and hold every array until a collection.
        self._explain = partial(_explain, self._cues, self.scene.view.cells)
        zones = Zones(self.settings.zones, self.scene.view)
        return self._incidents.use(self._cues, zones, self.classifier, self._pacer.latest_s)

    @property
    def open_incidents(self) -> list[Event]:
        """Each as it stood when its score was last high."""
        return self._incidents.open

    @property
    def score(self) -> float | None:
        """That of the latest step's result."""
        return self._last.score

    def explain(self) -> Explanation:
        """Return what lies behind that score."""
        return self._explain()

    def teach(self, examples: Sequence[Example]) -> None:
        """Go by these verdicts, in place of earlier ones, from the next frame on and with any bundle."""
        self.examples, bundle = examples, self.bundle
        places = self.state.places if self.state else PlaceWeights()
        self.recogniser.use(bundle.excused, examples, places, bundle.hour.zone_s if bundle.hour else None)

    def set_sensitivity(self, sensitivity: float) -> None:
        """Multiply scores by this from the next frame on."""
        self.settings = replace(self.settings, sensitivity=sensitivity)
        for cue in self._cues:
            cue.set_sensitivity(sensitivity / self._divisors.get(cue.kind.event, 1))

    def set_caution(self, divisors: Mapping[str, float]) -> None:
        """Also divide the scores of these kinds of event, from the next frame on."""
        self._divisors = divisors
        self.set_sensitivity(self.settings.sensitivity)

    def step(
        self,
        luma: Bytes,
        time_s: float,
        limited_range: bool = False,
        damaged: bool = False,
        wall_s: float | None = None,
        colour: Colour | None = None,
        still: bool = False,
        sleep: Sleep | None = None,
    ) -> Result:
        """Take the next frame; `oddwatch.edge.frames.Frame` describes the arguments."""
        if not math.isfinite(time_s):
            raise InputError(f"expected a frame's time in seconds, got {time_s}")
        time_s, pacer, scene = float(time_s), self._pacer, self.scene
        ended = self._start_afresh().events if pacer.is_gap(time_s) else ()
        pacer.latest_s, result = time_s, self._last
        if damaged:
            self.damaged_frames += 1
            scene.forget()
            self._rest.disturb()
        elif pacer.is_due(time_s):
            if still and not pacer.is_settling_due(time_s) and scene.pass_over(luma, time_s):
                return result
            scene.wall_s, scene.colour = wall_s, colour
            if scene.observe(luma, time_s, limited_range, still):
                result = self._judge(time_s)
        if sleep:
            sleep.check = self._check_while_asleep(time_s)
        return result._replace(events=ended + result.events) if ended else result

    def _check_while_asleep(self, time_s: float) -> StillnessCheck | None:
        """Return None while every frame is needed."""
        if not self._rest.has_lasted(time_s) or self.monitor.lost or self.monitor.repeats.suspect:
            return None
        self._stillness.wants_repeats = self.monitor.repeats.would_be_news
        return self._stillness

    def _judge(self, time_s: float) -> Result:
        scene, monitor = self.scene, self.monitor
        settling_s = self._pacer.settling_interval(time_s)
        health = monitor.step(time_s, routine=settling_s > 0)
        if health != "ok":
            return self._stop_scoring(health)
        if monitor.lost:
            return self._last
        if settling_s and not monitor.repeats.suspect:
            scene.settled.update(scene.half, monitor.sway, time_s, settling_s, scene.chroma())
            self._notice = monitor.notice()
        scene.follow()
        self._rest.follow(scene, time_s)

        score, box, familiar = 0.0, None, not self._notice
        self.recogniser.seen.clear()
        for cue in self._cues:
            cue.step(scene, time_s, familiar)
            score = max(score, cue.score)
        events = self._incidents.step(time_s)
        if high := [event for event in self._incidents.open if event.time == time_s]:
            box = max(high, key=lambda event: event.score).box
        self._last = Result(score, (), "ok", False, box, self._notice, self._explain)
        return Result(score, events, "ok", True, box, self._notice, self._explain)

    def interrupt(self, reason: str = "") -> Result:
        """Mark an outage or the end: open incidents close, and the next frame starts afresh.

        `reason` is for the reader of the calling code; every interruption has the same effect.
        """
        self._pacer.unusable = 0
        return self._start_afresh()

    def _start_afresh(self) -> Result:
        self.scene.forget()
        self.monitor.restart()
        self._pacer.restart()
        return self._stop_scoring("starting")

    def close_incidents(self) -> tuple[Event, ...]:
        """End open incidents while scoring goes on. What is still strange opens a new one."""
        return self._incidents.close(self._pacer.latest_s)

    def _stop_scoring(self, health: Health) -> Result:
        ended = self.close_incidents()
        for cue in self._cues:
            cue.detector.forget()
        self.scene.stop_following()
        self._rest.disturb()
        self._last = self._unscored(health)
        return self._last._replace(events=ended)

    def _unscored(self, health: Health) -> Result:
        return Result(None, (), health, False, None, None, self._explain)


def _view_of(bundle: Bundle) -> View:
    if not isinstance(bundle, Bundle) or bundle.view is None:
        raise InputError("this model was not trained on video; make one with `oddwatch train`")
    return bundle.view


def _explain(cues: list[Cue], cells: tuple[int, int]) -> Explanation:
    heat, scores = np.zeros(cells, np.float32), dict[str, float]()
    for cue in cues:
        np.maximum(heat, cue.heat(cells), out=heat)
        scores[cue.kind.event] = max(scores.get(cue.kind.event, 0.0), cue.score)
    return Explanation(scores, heat)
