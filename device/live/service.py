"""`oddwatch run`: a site's cameras in one process, from their sources to their messages."""

import gc
import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pydantic import SecretStr

from oddwatch.device.delivery.broker import check_client_id
from oddwatch.device.delivery.mqtt import Broker, Publisher
from oddwatch.device.fleet.rollout import Rollout
from oddwatch.device.frames.certificates import pin_folder
from oddwatch.device.live import systemd
from oddwatch.device.live.camera import Camera, Shared, describe_error
from oddwatch.device.live.config import CameraConfig, MqttConfig, Site
from oddwatch.device.live.controls import Controls
from oddwatch.device.live.homeassistant import CameraEntities, announce
from oddwatch.device.live.media import Media
from oddwatch.device.live.outlets import Lines, Outlet, Topics
from oddwatch.device.live.plans import Plan, plan_cameras, site_broker
from oddwatch.device.live.state import (
    State,
    check_name,
    claim_cameras,
    default_device,
    name_from,
    open_state,
    state_home,
)
from oddwatch.device.messages import to_json
from oddwatch.device.signals import on_stop_signal
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.pipeline import warm_up
from oddwatch.export.backends import BackendName, choose_backend

log = logging.getLogger(__name__)

SHUTDOWN_S = 5.0
"""How long the cameras have to stop, and then the broker to acknowledge, after a signal or an error."""
TICK_S, STATS_S, WEIGHTS_S = 1.0, 10.0, 3600.0
"""How often the watchdog is fed, stats are sent, and online weights are stored."""


class _Chores:
    """Work for the main thread, and the request to stop. A signal handler can make that request."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.add = self._inbox.put
        self.stop_at = math.inf

    def stop(self, *_: object) -> None:
        self.stop_at = min(self.stop_at, time.monotonic())
        self.wake()

    def wake(self) -> None:
        self.add(lambda: None)

    def do_next(self) -> None:
        with suppress(queue.Empty):
            self._inbox.get(timeout=TICK_S)()


def run_camera(
    model: Path,
    source: str,
    *,
    device: str | None = None,
    camera: str | None = None,
    mqtt: str | None = None,
    client_id: str | None = None,
    state: Path | None = None,
    settings: Settings | None = None,
    backend: BackendName = "numba",
    home_assistant: bool = True,
) -> None:
    """Run a site of one camera, which is named after the model by default."""
    if client_id is not None:
        check_client_id(client_id)
        if mqtt is None:
            raise InputError("A client id needs a broker: give --mqtt too.")
    settings = settings or Settings()
    config = CameraConfig(model=model, source=SecretStr(source)).model_copy(update=vars(settings))
    site = Site(
        device=None if device is None else check_name(device, "device"),
        state=state,
        backend=backend,
        mqtt=None
        if mqtt is None
        else MqttConfig(url=SecretStr(mqtt), client_id=client_id, home_assistant=home_assistant),
        cameras={name_from(model.stem) if camera is None else check_name(camera, "camera"): config},
    )
    run_site(site, configured=False)


def device_name(site: Site) -> str:
    """The name in the site's topics."""
    return site.device or default_device(site.state or state_home())


def run_site(site: Site, *, configured: bool = True) -> None:
    """Watch until SIGTERM, Ctrl-C or the end of the last recording. Without a broker, print the messages.

    A site from a file runs unattended, and waits for any address. One that was typed is not `configured`:
    there an address that has never worked is an error.
    """
    broker = site_broker(site, name_keys=configured)
    plans = plan_cameras(site, name_keys=configured)
    recorded = all(isinstance(plan.source, list) for plan in plans)
    if not configured and isinstance(clips := plans[0].source, list):
        next(clips[0].frames())  # A file that cannot be read is reported before anything is announced.
    device, backend = device_name(site), choose_backend(site.backend)

    with ExitStack() as signals, ExitStack() as stack:
        folder = site.state or state_home() / device / ("site" if configured else plans[0].name)
        state = stack.enter_context(open_state(folder))
        chores = _Chores()
        cameras: list[Camera] = []
        if site.metrics_port:
            from oddwatch.device.live.metrics import serving

            stack.enter_context(serving(site.metrics_port, lambda: {c.plan.name: c.stats() for c in cameras}))
        publisher = None
        if broker and site.mqtt:
            stack.enter_context(claim_cameras(str(broker), device, site.cameras))
            status_topic = f"oddwatch/{device}/status"
            publisher = Publisher(broker, status_topic, state.outbox, client_id=site.mqtt.client_id)
        rollout = Rollout(publisher, device, folder, site.trusted_keys)
        bundles = [_starting_model(plan, rollout) for plan in plans]
        for bundle in {bundle.hash: bundle for bundle in bundles}.values():
            warm_up(bundle, backend)  # Connecting says `online`, which must mean ready to score.
        # Until here a signal need not wait for anything. From here it must, until the state is closed.
        signals.enter_context(on_stop_signal(chores.stop))
        media = None
        if any(plan.config.save_snapshots or plan.config.save_clips for plan in plans):
            media = Media(site.media.folder or folder / "media", site.media.quota_mb)

        pins = pin_folder(site.state)
        shared = Shared(device, state, pins, backend, configured, threading.Event(), chores.wake)
        for plan, bundle in zip(plans, bundles, strict=True):
            config, prefix, recorder = plan.config, f"oddwatch/{device}/{plan.name}", None
            if media and (config.save_snapshots or config.save_clips):
                recorder = media.camera(
                    plan.name, config.save_snapshots, config.save_clips, config.pre_roll_s
                )
                stack.enter_context(closing(recorder))
            outlet: Outlet = Lines(state) if publisher is None else Topics(publisher, state, prefix)
            cameras.append(camera := Camera(plan, bundle, shared, outlet, recorder))
            if isinstance(outlet, Topics):
                _withdraw_snapshot(plan, outlet, state)
                Controls(camera, outlet, state, chores.add)
                rollout.accept(plan.name, camera.swap)
        if broker and publisher:
            _announce(site, device, publisher)
            # A recording can be played again later, but a camera must be watched while its broker is away.
            patient = configured or (not recorded and state.has_reached(broker.fingerprint()))
            stack.enter_context(_publishing(publisher, broker, state, chores, patient=patient))
            log.info("Publishing under oddwatch/%s/ at %s.", device, broker)
        _supervise(cameras, shared, chores)
        _raise_failure(cameras, configured)


def _starting_model(plan: Plan, rollout: Rollout) -> Bundle:
    bundle = rollout.current(plan.name, plan.bundle)
    if bundle is not plan.bundle:
        try:
            Pipeline(bundle, settings=plan.settings(bundle))
        except InputError as error:
            log.error(
                "Using the configured model for %s, since the deployed one does not suit it: %s",
                plan.name,
                error,
            )
            return plan.bundle
    return bundle


def _withdraw_snapshot(plan: Plan, outlet: Topics, state: State) -> None:
    """Take the last picture off the broker once its camera no longer sends any."""
    key, sending = f"{plan.name}/sent-snapshots", plan.config.send_snapshots
    if sending:
        state.remember({key: True})
    elif state.recall(key):
        outlet.retain("snapshot", b"")


def _announce(site: Site, device: str, publisher: Publisher) -> None:
    if site.mqtt and site.mqtt.home_assistant:
        entities = [CameraEntities(name, c.commands, c.send_snapshots) for name, c in site.cameras.items()]
        announce(publisher, device, entities, prefix=site.mqtt.discovery_prefix)


def _supervise(cameras: list[Camera], shared: Shared, chores: _Chores) -> None:
    """Run the cameras, and do what is periodic, until they have finished or must stop."""
    stats_at = weights_at = time.monotonic()
    _send_stats(cameras)
    # A full collection would walk all that Numba has loaded, and hold up every camera meanwhile.
    gc.freeze()
    for camera in cameras:
        camera.thread.start()
    try:
        systemd.notify("READY=1")
        while math.isinf(chores.stop_at) and not all(camera.finished for camera in cameras):
            chores.do_next()
            if any(isinstance(camera.error, BrokenPipeError) for camera in cameras):
                break
            if stuck := [camera.plan.name for camera in cameras if camera.stuck()]:
                log.error("Stuck, so the watchdog is not fed: %s.", ", ".join(stuck))
            else:
                systemd.notify("WATCHDOG=1")
            if (now := time.monotonic()) - stats_at >= STATS_S:
                stats_at = now
                _send_stats(cameras)
            if now - weights_at >= WEIGHTS_S:
                weights_at = now
                _store_weights(cameras, shared.state)
    finally:
        systemd.notify("STOPPING=1")
        shared.stopping.set()
        deadline = time.monotonic() + SHUTDOWN_S
        for camera in cameras:
            camera.thread.join(max(deadline - time.monotonic(), 0))
        _store_weights(cameras, shared.state)
        _send_stats(cameras)
        gc.unfreeze()


def _send_stats(cameras: list[Camera]) -> None:
    for camera in cameras:
        camera.meter.end_period()
        if isinstance(camera.outlet, Topics):
            camera.outlet.retain("stats", to_json(camera.stats()._asdict()))


def _store_weights(cameras: list[Camera], state: State) -> None:
    state.remember({key: value for camera in cameras for key, value in camera.learned().items()})


def _raise_failure(cameras: list[Camera], configured: bool) -> None:
    for camera in cameras:
        if camera.error is None:
            continue
        if not configured or isinstance(camera.error, BrokenPipeError):
            raise camera.error
        raise InputError(f"cameras.{camera.plan.name}: {describe_error(camera.error)}")


@contextmanager
def _publishing(
    publisher: Publisher, broker: Broker, state: State, chores: _Chores, *, patient: bool
) -> Iterator[None]:
    publisher.start(must_connect=not patient)
    if not patient:
        state.note_reached(broker.fingerprint())
    try:
        yield
    except BaseException:
        chores.stop()
        raise
    finally:
        closing_at = time.monotonic()
        publisher.close(lambda: time.monotonic() > max(chores.stop_at, closing_at) + SHUTDOWN_S)
    if state.outbox.set_aside and math.isinf(chores.stop_at):
        raise InputError(
            f"The broker at {broker} refused {state.outbox.set_aside} messages, which are kept: "
            "let this user read and write oddwatch/#."
        )
