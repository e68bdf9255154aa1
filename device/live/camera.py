"""One camera's thread, which keeps its failures to itself."""

import logging
import threading
import time
import traceback
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddwatch.device.frames.pictures import snapshot_jpeg
from oddwatch.device.frames.stream import Outage
from oddwatch.device.live.drawn_areas import Areas
from oddwatch.device.live.feed import Feed
from oddwatch.device.live.latest import LatestPicture, RecentScores
from oddwatch.device.live.media import CameraMedia
from oddwatch.device.live.outputs import Output
from oddwatch.device.live.reporter import Reporter
from oddwatch.device.live.setup import CameraSetup
from oddwatch.device.live.stats import Meter, Stats
from oddwatch.device.messages import Message
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.device.store.outbox import Outbox
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.areas import watched_cells
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Example
from oddwatch.edge.frames import Frame
from oddwatch.edge.matching import check_view
from oddwatch.edge.rates import RateError
from oddwatch.edge.warm_up import warm_up

if TYPE_CHECKING:
    from oddwatch.device.learning.learner import Learner

log = logging.getLogger(__name__)

RESTART_S = 5.0
"""The pause after a failure."""


class Camera:
    """Watches a feed until that ends. Any thread may call its methods."""

    def __init__(
        self,
        setup: CameraSetup,
        feed: Feed,
        incidents: IncidentLog,
        output: Output,
        media: CameraMedia | None,
        backend: Backend | None,
        learner: "Learner | None" = None,
    ) -> None:
        self.setup, self.feed, self.output, self.meter = setup, feed, output, Meter()
        self.finished = False
        self.error: Exception | None = None
        """What ended the camera for good."""
        self.picture, self.scores = LatestPicture(), RecentScores()
        self.drawn: Areas | None = None
        """The areas that stand in for the configured ones."""
        self._store, self._media, self._backend = incidents.store, media, backend
        self._lock = threading.RLock()
        self._failures, self._places_key = 0, f"{setup.name}/weights-by-place"
        self._sensitivity = setup.config.sensitivity
        self._learner, pipeline = learner, self._new_pipeline(setup.bundle)
        self._reporter = Reporter(pipeline, incidents, output, self._illustrate, learner)
        self._verdicts = incidents.verdicts
        self._verdicts.listen(setup.name, self._teach)

    @property
    def bundle(self) -> Bundle:
        """The model in use."""
        return self._reporter.pipeline.bundle

    @property
    def examples(self) -> Sequence[Example]:
        """The verdicts that it goes by."""
        return self._reporter.pipeline.examples

    @property
    def notice(self) -> str | None:
        """What goes with its health."""
        return self._reporter.notice

    def watch(self, on_finish: Callable[[], None]) -> None:
        """The work of the camera's thread."""
        try:
            while not self._attempt() and not self.feed.stopping.wait(RESTART_S):
                pass
        except Exception as error:
            self.error = error
            if self.feed.patient and not isinstance(error, BrokenPipeError):
                log.error("Stopped watching: %s", describe_error(error))
        finally:
            if self._learner:
                with self._lock:
                    self._learner.pause()
            self.finished = True
            on_finish()

    def control(self, armed: bool | None, sensitivity: float) -> None:
        """Apply both between two frames."""
        with self._lock:
            if self._media and armed != self._reporter.armed:
                self._media.forget()
            if not armed:
                self.picture.forget()
            self._reporter.arm(armed)
            self._sensitivity = sensitivity
            self._reporter.pipeline.set_sensitivity(sensitivity)

    def draw(self, areas: Areas | None) -> None:
        """Use these areas, or the configured ones, from the next frame on. On InputError nothing changes."""
        with self._lock:
            pipeline = self._reporter.pipeline
            settings = self._settings(pipeline.bundle, areas)
            self._reporter.swap(pipeline.bundle, state=pipeline.state, settings=settings)
            self.drawn = areas

    def swap(self, bundle: Bundle) -> None:
        """Change the model between two frames. If this raises, the old one is still in use."""
        self._new_pipeline(bundle)  # A model that does not suit is refused before anything is compiled.
        warm_up(bundle, self._backend)
        reporter = self._reporter
        seen = None if reporter.health == "offline" else reporter.frame
        check_view(bundle, seen, None if reporter.health == "moved" else reporter.pipeline.bundle)
        with self._lock:
            if self._learner:
                self._learner.adopt(bundle)
            self._store.set(self.weights())
            reporter.swap(bundle, **self._pipeline_options(bundle))
            self._store.set(self.weights())
            self._teach()

    def weights(self) -> dict[str, object]:
        """Settings that store the online weights, and remove other models'. A recording changes neither."""
        pipeline, prefix = self._reporter.pipeline, f"{self.setup.name}/weights/"
        if not self.feed.live:
            return {}
        own = prefix + pipeline.bundle.hash
        values: dict[str, object] = {
            k: None for k in self._store.names() if k.startswith(prefix) and k != own
        }
        if self.setup.config.online and pipeline.state:
            values[own] = pipeline.state.tau.tolist()
        return values

    def weights_by_place(self) -> dict[str, object]:
        """A setting that stores them. They fade within minutes, so that is worth it only on stopping."""
        state = self._reporter.pipeline.state
        content = state.places.to_bytes(time.time()) if state and self.setup.config.online else None
        return {self._places_key: content and b64encode(content).decode()} if self.feed.live else {}

    def stats(self, outbox: Outbox) -> Stats:
        """The figures as they stand."""
        reporter = self._reporter
        return Stats(
            health=reporter.health,
            armed=reporter.armed is not False,
            model=reporter.pipeline.bundle.hash[:8],
            fps=self.meter.fps,
            lag_s=self.meter.lag_s,
            frames=self.meter.frames,
            dropped_frames=self.feed.dropped,
            damaged_frames=reporter.pipeline.damaged_frames,
            events=reporter.opened,
            failures=self._failures,
            backlog=outbox.backlog,
            dropped_messages=outbox.dropped,
            set_aside=outbox.set_aside,
            learned=round(self._learner.progress, 2) if self._learner else 1.0,
            still_frames=self.meter.still_frames,
        )

    def _teach(self) -> None:
        with self._lock:
            examples = self._verdicts.examples(self.setup.name)
            self._reporter.pipeline.teach(self._learner.of_this_view(examples) if self._learner else examples)

    def _take_learned(self, bundle: Bundle) -> None:
        """A refit keeps the working size, and so the settings."""
        earlier = self._reporter.pipeline.scene.view
        is_resized = bundle.view and bundle.view.cells != earlier.cells
        if self.drawn and bundle.view:
            try:
                watched_cells(bundle.view, self.drawn.ignore)
            except InputError as error:
                log.error("The drawn areas are set aside: with the model just learned, %s.", error)
                self.draw(None)
        self._reporter.swap(bundle, **self._pipeline_options(bundle) if is_resized else {})
        self._teach()

    def _new_pipeline(self, bundle: Bundle) -> Pipeline:
        return Pipeline(bundle, backend=self._backend, **self._pipeline_options(bundle))

    def _pipeline_options(self, bundle: Bundle) -> dict[str, Any]:
        weights = None
        if bundle.motion:
            with suppress(ValueError):  # Weights that make no sense are learned again.
                tau = self._store.get(f"{self.setup.name}/weights/{bundle.hash}")
                weights = bundle.motion.combinations.new_state(tau)
                if places := self._store.get(self._places_key):
                    weights.places.restore(b64decode(places))
        return {"state": weights, "settings": self._settings(bundle, self.drawn)}

    def _settings(self, bundle: Bundle, drawn: Areas | None) -> Settings:
        return replace(self.setup.settings(bundle, drawn), sensitivity=self._sensitivity)

    def _attempt(self) -> bool:
        """Watch, and return whether that is over or should be tried again."""
        try:
            with closing(self.feed.play(self._media.tap if self._media else None)) as items:
                for item in items:
                    self._take(item)
        except Exception as error:
            self._failures += 1
            with self._lock:
                self._reporter.restart(self._new_pipeline(self._reporter.pipeline.bundle))
                self._teach()
            mistaken = isinstance(error, InputError) and not self.feed.patient
            if mistaken or not self.feed.live or isinstance(error, BrokenPipeError):
                raise
            log.error("Starting again after an error: %s", describe_error(error))
            return False
        finally:
            self._take(Outage("stopped"))
        return True

    def _take(self, item: Frame | Outage) -> None:
        with self._lock:
            if isinstance(item, Frame):
                began = time.monotonic() - self.feed.lag_s
                if self._learner and self._learner.bundle is not self._reporter.pipeline.bundle:
                    self._take_learned(self._learner.bundle)
                try:
                    self._reporter.step(item)
                except RateError as error:
                    if not (self.feed.live and self.feed.patient):
                        raise
                    self._reporter.wait_for_rate(error)
                self._show(item)
                self.meter.count(time.monotonic() - began, item.still)
            else:
                self._reporter.interrupt(item.reason)
                self.scores.latest = None

    def _show(self, frame: Frame) -> None:
        reporter = self._reporter
        scored = reporter.health == "ok" and reporter.armed is not False
        self.scores.add(reporter.pipeline.score if scored else None, time.time())
        if reporter.armed:
            self.picture.offer(frame, reporter.pipeline, scored)
            if frame.sleep and self.picture.is_watched:
                frame.sleep.check = None
            if self._media and scored and (reporter.pipeline.score or 0.0) < 1:
                self._media.quiet(frame)

    def _illustrate(self, message: Message, frame: Frame) -> None:
        try:
            if self.setup.config.send_snapshots and message["type"] == "new":
                self.output.retain("snapshot", snapshot_jpeg(frame, message["box"]))
            if self._media:
                self._media.event(message, frame)
        except Exception as error:  # Pictures matter less than the events that would be missed.
            log.error("Cannot make an event's pictures: %s", describe_error(error))


def describe_error(error: Exception) -> str:
    """One line on an error. A library's own words are left out, as they may quote a URL with its password."""
    if isinstance(error, InputError):
        return str(error)
    places = reversed(traceback.extract_tb(error.__traceback__)[-4:])
    trail = ", from ".join(f"{Path(place.filename).name}:{place.lineno}" for place in places)
    cause = f" ({error.strerror})" if isinstance(error, OSError) else ""
    return f"{type(error).__name__}{cause} at {trail}."
