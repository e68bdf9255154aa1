"""A camera that learns: when it sums up, refits, changes its model, and starts again."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Protocol

from oddwatch.device.learning import NO_VIEW
from oddwatch.device.learning.history import History
from oddwatch.device.learning.views import Views
from oddwatch.edge import Pipeline
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Example, sightings_of
from oddwatch.edge.frames import Frame
from oddwatch.edge.matching import shows_view
from oddwatch.edge.results import Result
from oddwatch.edge.text import DAY_S, duration
from oddwatch.edge.training.caution import YOUNG_S, Caution
from oddwatch.edge.training.observer import FIRST_PERIOD_S, Observer
from oddwatch.edge.training.passes import FIRST_FRAMES, view_for
from oddwatch.edge.training.periods import HOUR_S, Period, Span, joined
from oddwatch.edge.training.refitting import Lesson, Refit
from oddwatch.edge.view import View

log = logging.getLogger(__name__)

FALSE_ALARMS_PER_DAY = 5.0
REFIT_S = 6 * HOUR_S
"""A refit comes this often. It comes sooner if the footage has grown by half, or the view is unfamiliar."""
_SURPRISES = 4
"""It also does after this many incidents."""
MOVED_S, _MOVED_UNREADY_S = 1200.0, 30.0
"""A camera starts again when it has been `moved` for this long, or for less if it has no model to lose."""
_LOOK_BACK_S = 10.0
"""How often a camera that cannot judge is compared with its earlier view."""
_FIRST_MODEL_S = 2 * FIRST_PERIOD_S
_MOST_PERIODS = 48


class Worker(Protocol):
    """Does what is too slow for a camera's thread."""

    def store(self, job: Callable[[], None]) -> None:
        """Run a job that writes, after those that were given before."""

    def wait(self) -> None:
        """Return once those are done."""

    def refit(self, history: History, lesson: Lesson) -> Future[Refit]:
        """Refit once those are done."""


class Learner:
    """Use it from one thread at a time. `bundle` is the model that the camera's pipeline should have.

    `given` is the owner's model, if there is one to start from.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        given: Bundle | None,
        worker: Worker,
        false_alarms_per_day: float | None = None,
    ) -> None:
        self._name, self._worker, self._per_day = name, worker, false_alarms_per_day
        self._views, self._given = Views(folder), given
        self._earlier: Bundle | None = None
        self._observer: Observer | None = None
        self._examples: Sequence[Example] | None = None
        self._started_again = False
        self._begin(self._views.starting_model(given))

    def _begin(self, model: Bundle | None) -> None:
        """Go on from the present history."""
        history, earlier = self._views.present, self._views.earlier
        self._earlier = earlier.model() if earlier else None
        view, self._since_s = history.view(), history.since_s()
        self.bundle = model or self._blank(view or NO_VIEW.view)
        self.ready = model is not None
        """Whether the bundle raises events."""
        spans = history.spans()
        self._past = joined(spans) if spans else Span(0, 0, 0, 0)
        self._observer, self._first_times_s = None, list[float]()
        self._refit: Future[Refit] | None = None
        # The first period that ends is refitted to. A camera that is restarted before any does cannot wait.
        self._refit_at_s = self._refit_footage_s = 0.0
        self._refit_now = len(spans) > (_MOST_PERIODS if self.ready else 0)
        self._failing_since_s, self._surprises, self._caution = math.inf, 0, Caution()
        self._moved_s = self._looked_back_s = 0.0
        self._unstored, self._stored_at_s = False, -math.inf

    @property
    def progress(self) -> float:
        """From 0 to 1, which it is once there is a model."""
        footage_s = self._observer.footage_s if self._observer else self._past.footage_s
        return 1.0 if self.ready else min(footage_s / _FIRST_MODEL_S, 0.99)

    @property
    def _is_young(self) -> bool:
        return self._past.footage_s < YOUNG_S and self._given is None

    def step(self, pipeline: Pipeline, frame: Frame, result: Result, *, learn: bool = True) -> Result:
        """Take in what the pipeline made of a frame, and return that as the owner should see it."""
        if self.bundle.view is NO_VIEW.view:
            self._choose_view(frame)
        elif pipeline.bundle is self.bundle:
            self._observe(pipeline, frame, result, learn)
        if self.ready and result.notice:
            # Its first sentence says what is unfamiliar, and the second would ask for training.
            return result._replace(notice=f"{result.notice.partition('. ')[0]}. It is being learned.")
        if self.ready or result.health not in ("ok", "starting"):
            return result
        why = "The camera has moved, and is learning its new view" if self._started_again else "Learning"
        notice = f"{why}: {math.floor(10 * self.progress) / 10:.0%} of the way to a first model."
        if not learn:
            notice = "Nothing is learned while the camera is disarmed."
        return Result(None, result.events, "learning", False, notice=notice)

    def of_this_view(self, examples: Sequence[Example]) -> list[Example]:
        """Leave out those from before the camera was moved, whose places mean nothing now."""
        return [each for each in examples if (each.wall_s or math.inf) >= self._since_s]

    def adopt(self, given: Bundle) -> None:
        """Go on from a model that the owner has sent."""
        self.pause()
        self._worker.wait()
        self._views.adopt(given, self.bundle if self.ready else None)
        self._given = given
        self._begin(given)

    def pause(self) -> None:
        """Store the latest model, and what has been seen since the last period."""
        if self._observer:
            self._store(self._observer.take())
        self._store_model()

    def finish(self) -> None:
        """Refit to everything, and wait for that."""
        self.pause()
        if self._observer and self._observer.footage_s:
            self._start_refit(self._observer)
            self._take_refit(self._observer)
            self._store_model()

    def _choose_view(self, frame: Frame) -> None:
        self._first_times_s.append(frame.time_s)
        if len(self._first_times_s) >= FIRST_FRAMES:
            times_s, self._first_times_s = self._first_times_s, []
            self.bundle = self._blank(view_for(frame.luma.shape, times_s))

    def _blank(self, view: View | None) -> Bundle:
        """Actions hold in any view, and the settings may ask for them."""
        return Bundle(view, actions=self._given.actions if self._given else None)

    def _observe(self, pipeline: Pipeline, frame: Frame, result: Result, learn: bool) -> None:
        if self._observer is None or self._observer.pipeline is not pipeline:
            self.pause()
            self._observer = Observer(pipeline, self._past)
        observer = self._observer
        age_s = observer.age_s
        self._surprises += sum(event.type == "new" for event in result.events)
        hurry = not self.ready or (self._surprises >= _SURPRISES and self._is_young)
        if period := observer.advance(frame, hurry):
            self._store(period)
            is_due = observer.age_s >= self._refit_at_s or observer.footage_s >= self._refit_footage_s
            self._refit_now |= (
                is_due or not self.ready or self._surprises >= _SURPRISES or bool(result.notice)
            )
        if period or result.events:
            divisors = self._caution.divisors(result.events, observer.age_s)
            pipeline.set_caution(divisors if self._is_young else {})
        if learn and result.analysed:
            observer.learn(frame)
        if pipeline.examples is not self._examples:
            self._note_verdicts(pipeline)
        if self._refit_now and not self._refit:
            self._start_refit(observer)
        if self._refit and self._refit.done():
            self._take_refit(observer)
        if result.health == "ok":
            self._moved_s = 0.0
        elif result.health == "moved":
            self._moved_s += min(observer.age_s - age_s, 1.0)
        if self._moved_s or not self.ready:
            self._follow_camera(frame, observer.age_s)

    def _note_verdicts(self, pipeline: Pipeline) -> None:
        """What has been marked real may already have been learned, and is unlearned at once."""
        earlier, self._examples = self._examples, pipeline.examples
        if earlier is not None and self.ready:
            self._refit_now |= len(sightings_of(earlier, "real")) != len(sightings_of(self._examples, "real"))

    def _store(self, period: Period | None) -> None:
        if period:
            self._past = joined([self._past, period.span])
            self._worker.store(partial(self._write, self._views.present, period))

    def _store_model(self) -> None:
        if self._unstored:
            self._unstored = False
            self._worker.store(partial(self._write_model, self._views.present, self.bundle))

    def _write(self, history: History, period: Period) -> None:
        try:
            history.add(period)
            if self._views.earlier and self._past.footage_s > 2 * DAY_S:
                self._views.earlier.forget_periods()
        except (InputError, OSError) as error:
            length = duration(period.span.footage_s)
            log.error("%s: the last %s are not learned: %s.", self._name, length, error)

    def _write_model(self, history: History, bundle: Bundle) -> None:
        try:
            history.keep_model(bundle)
        except (InputError, OSError) as error:
            log.error("%s: a restart would bring back an earlier model: %s.", self._name, error)

    def _start_refit(self, observer: Observer) -> None:
        bundle, given, view = self.bundle, self._given, observer.pipeline.scene.view
        per_day = self._per_day or (given and given.false_alarms_per_day) or FALSE_ALARMS_PER_DAY
        insist = observer.age_s - self._failing_since_s > 2 * DAY_S
        lesson = Lesson(bundle, view, per_day, observer.pipeline.examples, insist, self.ready)
        self._refit, self._refit_now = self._worker.refit(self._views.present, lesson), False
        self._surprises = 0
        self._refit_at_s, self._refit_footage_s = observer.age_s + REFIT_S - 60, 1.5 * observer.footage_s

    def _take_refit(self, observer: Observer) -> None:
        refit, self._refit = self._refit, None
        try:
            result = refit.result() if refit else None
        except (InputError, OSError) as error:
            self._failing_since_s = min(self._failing_since_s, observer.age_s)
            log.error("%s: a refit failed (%s); the model stays as it is.", self._name, error)
            return
        if result:
            observer.set_cutoffs(result.cutoffs, result.footage_s)
            observer.known, self._failing_since_s = result.sightings, math.inf
            if result.bundle:
                self.bundle, self.ready = result.bundle, result.ready
                if self.ready:
                    self._unstored = True
                    # A busy camera is refitted every hour, and its SD card need not follow.
                    if observer.age_s - self._stored_at_s >= min(REFIT_S, observer.age_s / 2) - 60:
                        self._stored_at_s = observer.age_s
                        self._store_model()
                    text = "%s: now using model %s, learned from %s of footage."
                    log.info(text, self._name, self.bundle.hash[:8], duration(result.footage_s))

    def _follow_camera(self, frame: Frame, age_s: float) -> None:
        """Go back to the earlier view if the camera shows that, or start again if it stays moved."""
        if self._earlier and age_s - self._looked_back_s >= _LOOK_BACK_S:
            self._looked_back_s = age_s
            if shows_view(frame, self._earlier):
                log.warning("%s: the camera is back at its earlier view, and uses that model.", self._name)
                self.pause()
                self._worker.wait()
                self._views.go_back()
                self._started_again = False
                return self._begin(self._earlier)
        if self._moved_s >= (MOVED_S if self.ready else _MOVED_UNREADY_S):
            text = "%s: the camera has moved, and learns its new view. It keeps its model, to go back to."
            log.warning(text, self._name)
            self.pause()
            self._worker.wait()
            self._views.start_again(frame.wall_s or 0.0)
            self._started_again = True
            self._begin(None)
