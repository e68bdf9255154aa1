"""One camera's thread, which keeps its failures to itself."""

import logging
import math
import threading
import time
import traceback
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from oddwatch.device.frames.pictures import snapshot_jpeg
from oddwatch.device.frames.sources import play_clips
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.device.live.media import CameraMedia
from oddwatch.device.live.outlets import Outlet, Topics, ledger_key
from oddwatch.device.live.plans import Plan
from oddwatch.device.live.reporter import Reporter
from oddwatch.device.live.state import State
from oddwatch.device.live.stats import Meter, Stats
from oddwatch.device.messages import Message, Messages
from oddwatch.device.urls import Url
from oddwatch.edge import Pipeline
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.matching import check_view
from oddwatch.edge.pipeline import warm_up

log = logging.getLogger(__name__)

NEW_CAMERA_S = 10.0
"""How long an impatient run tries a camera that has never worked, before its address is called wrong."""
RESTART_S = 5.0
"""The pause after a failure."""
STUCK_S = 20.0
"""A loop that has not come round for this long is stuck."""


@dataclass(frozen=True)
class Shared:
    """What the cameras of one process have in common."""

    device: str
    state: State
    pins: Path
    """The folder of pinned certificates."""
    backend: Backend | None
    patient: bool
    """Whether an address that has never worked is waited for."""
    stopping: threading.Event
    on_finish: Callable[[], None]


class Camera:
    """Watches one source until `shared.stopping` or a recording's end. Any thread may call its methods."""

    def __init__(
        self, plan: Plan, bundle: Bundle, shared: Shared, outlet: Outlet, media: CameraMedia | None
    ) -> None:
        self.plan, self.outlet, self.meter = plan, outlet, Meter()
        self.thread = threading.Thread(target=self._work, name=f"camera {plan.name}", daemon=True)
        self.finished = False
        self.error: Exception | None = None
        """What ended the camera for good."""
        self._shared, self._media = shared, media
        self._live = not isinstance(plan.source, list)
        self._lock = threading.Lock()
        self._stream: LiveStream | None = None
        self._failures = self._dropped_before = 0
        self._turned_at = time.monotonic()
        messages = Messages(bundle.hash, device=shared.device, camera=plan.name)
        if ledger := shared.state.recall(ledger_key(plan.name)):
            messages.resume(ledger)
        self._reporter = Reporter(self._pipeline(bundle), messages, outlet, time.time(), self._illustrate)

    def control(self, armed: bool, sensitivity: float) -> None:
        """Apply both between two frames."""
        with self._lock:
            if self._media and armed != self._reporter.armed:
                self._media.forget()
            self._reporter.arm(armed)
            self._reporter.pipeline.set_sensitivity(sensitivity)

    def swap(self, bundle: Bundle) -> None:
        """Change the model between two frames. If this raises, the old one is still in use."""
        pipeline = self._pipeline(bundle)
        warm_up(bundle, self._shared.backend)
        reporter = self._reporter
        seen = None if reporter.health == "offline" else reporter.frame
        check_view(bundle, seen, None if reporter.health == "moved" else reporter.pipeline.bundle)
        with self._lock:
            self._shared.state.remember(self.learned())
            self._reporter.replace(pipeline)

    def learned(self) -> dict[str, object]:
        """The online weights to store. A recording teaches a camera nothing."""
        pipeline = self._reporter.pipeline
        if not (self._live and self.plan.config.online and pipeline.state):
            return {}
        return {self._weights_key(pipeline.bundle): pipeline.state.tau.tolist()}

    def stuck(self) -> bool:
        """Whether the loop has stopped turning. It turns while the camera is merely away."""
        return not self.finished and time.monotonic() - self._turned_at > STUCK_S

    def stats(self) -> Stats:
        """The figures as they stand."""
        reporter, outbox, stream = self._reporter, self._shared.state.outbox, self._stream
        return Stats(
            health=reporter.health,
            armed=reporter.armed,
            model=reporter.pipeline.bundle.hash[:8],
            fps=self.meter.fps,
            lag_s=self.meter.lag_s,
            frames=self.meter.frames,
            dropped_frames=self._dropped_before + (stream.dropped if stream else 0),
            damaged_frames=reporter.pipeline.damaged_frames,
            events=reporter.incidents,
            failures=self._failures,
            backlog=outbox.backlog,
            dropped_messages=outbox.dropped,
            set_aside=outbox.set_aside,
        )

    def _weights_key(self, bundle: Bundle) -> str:
        return f"{self.plan.name}/weights/{bundle.hash}"

    def _pipeline(self, bundle: Bundle) -> Pipeline:
        weights = None
        if bundle.motion:
            with suppress(ValueError):  # Weights that make no sense are learned again.
                tau = self._shared.state.recall(self._weights_key(bundle))
                weights = bundle.motion.combinations.new_state(tau)
        settings = self.plan.settings(bundle)
        return Pipeline(bundle, backend=self._shared.backend, state=weights, settings=settings)

    def _work(self) -> None:
        try:
            while not self._attempt() and not self._shared.stopping.wait(RESTART_S):
                pass
        except Exception as error:
            self.error = error
            if self._shared.patient and not isinstance(error, BrokenPipeError):
                log.error("Stopped watching: %s", describe_error(error))
        finally:
            self.finished = True
            self._shared.on_finish()

    def _attempt(self) -> bool:
        """Watch, and return whether that is over or should be tried again."""
        try:
            with closing(self._play()) as items:
                for item in items:
                    self._take(item)
        except Exception as error:
            self._failures += 1
            with self._lock:
                self._reporter.replace(self._pipeline(self._reporter.pipeline.bundle))
            mistaken = isinstance(error, InputError) and not self._shared.patient
            if mistaken or not self._live or isinstance(error, BrokenPipeError):
                raise
            log.error("Starting again after an error: %s", describe_error(error))
            return False
        finally:
            self._take(Outage("stopped"))
        return True

    def _take(self, item: Frame | Outage) -> None:
        with self._lock:
            if isinstance(item, Frame):
                began = time.monotonic() - (self._stream.lag_s if self._stream else 0)
                self._reporter.step(item)
                self.meter.count(time.monotonic() - began)
            else:
                self._reporter.interrupt(item.reason, time.time())

    def _play(self) -> Generator[Frame | Outage]:
        source, state = self.plan.source, self._shared.state
        tap = self._media.tap if self._media else None
        if isinstance(source, list):
            yield from play_clips(source, self._turn, tap)
            return
        fingerprint = source.fingerprint() if isinstance(source, Url) else str(source)
        known = self._shared.patient or state.has_reached(fingerprint)
        self._dropped_before, self._stream = self.stats().dropped_frames, None
        self._stream = LiveStream(
            source, give_up_s=math.inf if known else NEW_CAMERA_S, tap=tap, pins=self._shared.pins
        )
        with closing(self._stream.play(self._turn)) as items:
            for item in items:
                if not known:
                    state.note_reached(fingerprint)
                    known = True
                yield item

    def _turn(self) -> bool:
        """Note that the loop lives, and tell it whether to stop."""
        self._turned_at = time.monotonic()
        return self._shared.stopping.is_set()

    def _illustrate(self, message: Message, frame: Frame) -> None:
        try:
            if self.plan.config.send_snapshots and message["type"] == "new":
                assert isinstance(self.outlet, Topics)
                self.outlet.retain("snapshot", snapshot_jpeg(frame, message["box"]))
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
