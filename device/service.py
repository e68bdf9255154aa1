"""`oddwatch run`: one camera, from its source to its messages."""

import logging
import math
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from oddwatch.device.messages import Messages
from oddwatch.device.mqtt import Publisher, parse_broker
from oddwatch.device.sources import Source, parse_source, play_clips
from oddwatch.device.state import CameraState, check_name, default_device, name_from, open_state, state_home
from oddwatch.device.stream import Arrival, LiveStream, Outage
from oddwatch.device.urls import Url
from oddwatch.device.watch import Lines, Outlet, Topics, Watch
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.backend import Backend
from oddwatch.edge.errors import InputError
from oddwatch.edge.pipeline import warm_up
from oddwatch.export import load

log = logging.getLogger(__name__)

NEW_CAMERA_S = 10.0
"""How long a camera that has never worked is tried, before its address is called wrong."""
SHUTDOWN_S = 5.0
"""How long the broker has to acknowledge the last messages after a signal or an error."""


class _Stop:
    """A request to stop. It takes no lock, so a signal handler can make it."""

    def __init__(self) -> None:
        self._at = math.inf

    def request(self, *_: object) -> None:
        self._at = min(self._at, time.monotonic())

    def requested(self) -> bool:
        return self._at < math.inf

    def overdue(self) -> bool:
        return time.monotonic() > self._at + SHUTDOWN_S


def run_camera(
    model: Path,
    source: str,
    *,
    device: str | None = None,
    camera: str | None = None,
    mqtt: str | None = None,
    state: Path | None = None,
    settings: Settings | None = None,
    backend: Backend | None = None,
) -> None:
    """Watch `source` until SIGTERM, Ctrl-C or the end of a recording.

    Messages go to the broker at `mqtt`, or else to stdout. The camera is named after the model by default.
    """
    broker = None if mqtt is None else parse_broker(mqtt)
    origin = parse_source(source)
    camera = name_from(model.stem) if camera is None else check_name(camera, "camera")
    bundle = load(model)
    pipeline = Pipeline(bundle, backend=backend, settings=settings)
    if isinstance(origin, list):
        next(origin[0].frames())  # A file that cannot be read is reported before anything is announced.
    device = default_device(state or state_home()) if device is None else check_name(device, "device")

    with ExitStack() as stack:
        kept = stack.enter_context(open_state(state or state_home() / device / camera))
        messages = Messages(
            bundle.hash, device=device, camera=camera, epoch=kept.memory.epoch, seq=kept.memory.seq
        )
        stack.callback(lambda: kept.save_count(messages.epoch, messages.seq))
        stop = stack.enter_context(_stop_on_signals())
        warm_up(bundle, backend)  # Connecting says `online`, which must mean ready to score.
        outlet: Outlet = Lines()
        if broker is not None:
            # A recording can be played again later, but a camera must be watched while its broker is away.
            patient = not isinstance(origin, list) and broker.fingerprint() in kept.memory.reached
            publisher = stack.enter_context(_publishing(broker, device, stop, must_connect=not patient))
            kept.note_reached(broker.fingerprint())
            outlet = Topics(publisher, f"oddwatch/{device}/{camera}")
            log.info("Publishing to oddwatch/%s/%s/events at %s.", device, camera, broker)
        watch = Watch(pipeline, messages, outlet, time.time())
        stack.callback(lambda: watch.interrupt("stopped", time.time()))
        for item in stack.enter_context(closing(_play(origin, kept, stop))):
            if isinstance(item, Arrival):
                watch.step(item)
            else:
                watch.interrupt(item.reason, time.time())


def _play(origin: Source, kept: CameraState, stop: _Stop) -> Generator[Arrival | Outage]:
    if isinstance(origin, list):
        yield from play_clips(origin, stop.requested)
        return
    fingerprint = origin.fingerprint() if isinstance(origin, Url) else str(origin)
    give_up_s = math.inf if fingerprint in kept.memory.reached else NEW_CAMERA_S
    with closing(LiveStream(origin, give_up_s=give_up_s).play(stop.requested)) as items:
        for item in items:
            kept.note_reached(fingerprint)
            yield item


@contextmanager
def _publishing(broker: Url, device: str, stop: _Stop, *, must_connect: bool) -> Iterator[Publisher]:
    publisher = Publisher(broker, f"oddwatch/{device}/status")
    publisher.start(must_connect=must_connect)
    try:
        yield publisher
    except BaseException:
        stop.request()
        raise
    finally:
        publisher.close(stop.overdue)
    if publisher.refused:
        raise InputError(
            f"The broker at {broker} refused {publisher.refused} messages: "
            f"let this user write to oddwatch/{device}/#."
        )


@contextmanager
def _stop_on_signals() -> Iterator[_Stop]:
    stop = _Stop()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                stack.callback(signal.signal, number, signal.signal(number, stop.request))
        yield stop
