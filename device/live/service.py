"""`oddwatch run`: putting a site's store, cameras and broker together."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pydantic import SecretStr

from oddwatch.device.delivery.mqtt import Broker, Publisher
from oddwatch.device.fleet.rollout import Rollout
from oddwatch.device.frames.certificates import pin_folder
from oddwatch.device.learning import NO_VIEW
from oddwatch.device.live.camera import Camera, describe_error
from oddwatch.device.live.config import Site
from oddwatch.device.live.controls import Controls
from oddwatch.device.live.feed import Feed
from oddwatch.device.live.frigate import Frigate
from oddwatch.device.live.homeassistant import CameraEntities, announce
from oddwatch.device.live.listen import Listen
from oddwatch.device.live.media import Media
from oddwatch.device.live.notifier import Notifier
from oddwatch.device.live.outputs import MqttOutput, Output
from oddwatch.device.live.setup import CameraSetup, device_name, load_cameras, site_broker
from oddwatch.device.live.state import claim_cameras, default_folder, open_state, reached_key
from oddwatch.device.live.stats import Stats
from oddwatch.device.live.supervisor import SHUTDOWN_S, Supervisor
from oddwatch.device.live.verdict_socket import answering
from oddwatch.device.live.verdict_topics import VerdictTopics
from oddwatch.device.messages import Messages
from oddwatch.device.signals import on_stop_signal
from oddwatch.device.store.database import DAMAGED
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.device.store.verdicts import Verdicts
from oddwatch.edge import Pipeline
from oddwatch.edge.errors import InputError
from oddwatch.edge.warm_up import warm_up
from oddwatch.export.backends import choose_backend

if TYPE_CHECKING:
    from oddwatch.device.learning.learner import Learner
    from oddwatch.device.learning.workers import Background

log = logging.getLogger(__name__)


def run_site(site: Site, *, configured: bool = True) -> None:
    """Watch until SIGTERM, Ctrl-C or the end of the last recording. Without a broker, print the messages.

    A site from a file runs unattended, and waits for any address. One that was typed is not `configured`:
    there an address that has never worked is an error.
    """
    broker = site_broker(site, name_keys=configured)
    setups = load_cameras(site, name_keys=configured)
    if not configured and isinstance(clips := setups[0].source, list):
        next(clips[0].frames())  # A file that cannot be read is reported before anything is announced.

    with ExitStack() as signals, ExitStack() as stack:
        service = _Service(site, broker, configured, stack)
        setups = [service.with_learned_model(service.with_deployed_model(setup)) for setup in setups]
        for bundle in {setup.bundle.hash: setup.bundle for setup in setups}.values():
            warm_up(bundle, service.backend)  # Connecting says `online`, which must mean ready to score.
        # Until here a signal need not wait for anything. From here it must, until the store is closed.
        signals.enter_context(on_stop_signal(service.supervisor.stop))
        for setup in setups:
            service.add_camera(setup)
        service.run()


class _Service:
    """What the cameras of one process share. `stack` closes it all."""

    def __init__(self, site: Site, broker: Broker | None, configured: bool, stack: ExitStack) -> None:
        self.backend, self.supervisor = choose_backend(site.backend), Supervisor()
        self._site, self._broker, self._configured, self._stack = site, broker, configured, stack
        self._device = device = device_name(site)
        folder = site.state or default_folder(device, None if configured else next(iter(site.cameras)))
        self._folder = folder
        self._store, self._outbox = stack.enter_context(open_state(folder))
        self._verdicts = Verdicts(self._store)
        stack.enter_context(answering(folder, self._verdicts))
        self._media = Media(site.media.folder or folder / "media", site.media.quota_mb)
        if site.metrics_port:
            from oddwatch.device.live.metrics import serving

            stack.enter_context(serving(site.metrics_port, self._stats))
        self._publisher = None
        if broker and site.mqtt:
            stack.enter_context(claim_cameras(str(broker), device, site.cameras))
            status_topic = f"oddwatch/{device}/status"
            self._publisher = Publisher(broker, status_topic, self._outbox, client_id=site.mqtt.client_id)
            self._frigate = Frigate(self._publisher)
        self._rollout = Rollout(self._publisher, device, folder, site.trusted_keys)
        self._learning_folder, self._learners = folder / "learning", dict[str, "Learner"]()
        self._controls: dict[str, Controls] = {}

    @cached_property
    def _background(self) -> "Background":
        from oddwatch.device.learning.workers import Background

        return self._stack.enter_context(closing(Background(self.backend)))

    def with_learned_model(self, setup: CameraSetup) -> CameraSetup:
        """Only a camera that learns imports training, which takes time and memory."""
        if not setup.config.learns:
            return setup
        from oddwatch.device.learning.learner import Learner
        from oddwatch.edge.training.observer import warm_up_summaries

        warm_up_summaries()
        name, given = setup.name, None if setup.bundle is NO_VIEW else setup.bundle
        folder, per_day = self._learning_folder / name, setup.config.false_alarms_per_day
        self._learners[name] = Learner(name, folder, given, self._background, per_day)
        return replace(setup, bundle=self._learners[name].bundle)

    def with_deployed_model(self, setup: CameraSetup) -> CameraSetup:
        bundle = self._rollout.current(setup.name, setup.bundle)
        try:
            if bundle is not setup.bundle:
                Pipeline(bundle, settings=setup.settings(bundle))
        except InputError as error:
            text = "Using the configured model for %s, since the deployed one does not suit it: %s"
            log.error(text, setup.name, error)
            return setup
        return replace(setup, bundle=bundle)

    def add_camera(self, setup: CameraSetup) -> None:
        name, config, store = setup.name, setup.config, self._store
        media, output, enqueue, labels = None, Output(), None, None
        has_page = self._site.web.listen is not None
        snapshots, clips = (
            has_page if on is None else on for on in (config.save_snapshots, config.save_clips)
        )
        if snapshots or clips:
            media = self._media.camera(name, snapshots, clips, config.pre_roll_s)
            self._stack.enter_context(closing(media))
        if self._publisher:
            notifier = Notifier(store, name)
            if keys := config.frigate:
                seen = self._frigate.camera(keys.topic_prefix, keys.camera or name, keys.detect_size)
                notifier, labels = Notifier(store, name, seen, keys.notify_for), seen.labels
            output = MqttOutput(self._publisher, f"oddwatch/{self._device}/{name}", notifier)
            enqueue = partial(self._outbox.put, f"{output.prefix}/events")
        messages = Messages(setup.bundle.hash, device=self._device, camera=name, labels=labels)
        incidents = IncidentLog(store, messages, enqueue, self._verdicts)
        feed = Feed(
            setup.source, store, pin_folder(self._site.state), self._configured, setup.config.decode_all
        )
        camera = Camera(setup, feed, incidents, output, media, self.backend, self._learners.get(name))
        self.supervisor.cameras.append(camera)
        self._controls[name] = Controls(camera, output, store, self.supervisor.call_soon, has_page)
        if isinstance(output, MqttOutput):
            VerdictTopics(setup, output, self._verdicts, self.supervisor.call_soon)
            self._rollout.accept(name, camera.swap)

    def run(self) -> None:
        if self._site.web.listen:
            self._serve_page(self._site.web.listen, self._site.web.password)
        self._store.set({DAMAGED: None})  # Each camera's controls have taken note of it.
        if self._broker and self._publisher:
            self._stack.enter_context(self._publishing(self._publisher, self._broker))
        self.supervisor.run(self._store, self._outbox)
        for camera in self.supervisor.cameras:
            if camera.error and (not self._configured or isinstance(camera.error, BrokenPipeError)):
                raise camera.error
            if camera.error:
                raise InputError(f"cameras.{camera.setup.name}: {describe_error(camera.error)}")

    def _serve_page(self, listen: Listen, password: SecretStr | None) -> None:
        from oddwatch.device.web.running import Running
        from oddwatch.device.web.server import serving

        cameras, call_soon = {c.setup.name: c for c in self.supervisor.cameras}, self.supervisor.call_soon
        parts = Running(
            cameras, self._store, self._outbox, self._verdicts, self._media, call_soon, self._controls
        )
        secret = password.get_secret_value() if password else None
        self._stack.enter_context(serving(listen, secret, self._folder, parts))

    def _stats(self) -> dict[str, Stats]:
        return {camera.setup.name: camera.stats(self._outbox) for camera in self.supervisor.cameras}

    @contextmanager
    def _publishing(self, publisher: Publisher, broker: Broker) -> Iterator[None]:
        site, supervisor, reached = self._site, self.supervisor, reached_key(broker.fingerprint())
        if site.mqtt and site.mqtt.home_assistant:
            entities = [
                CameraEntities(name, c.commands, c.send_snapshots, c.learns)
                for name, c in site.cameras.items()
            ]
            announce(publisher, self._device, entities, prefix=site.mqtt.discovery_prefix)
        # A recording can be played again later, but a camera must be watched while its broker is away.
        live = any(camera.feed.live for camera in supervisor.cameras)
        patient = self._configured or (live and self._store.get(reached))
        publisher.start(must_connect=not patient)
        if not patient:
            self._store.set({reached: True})
        log.info("Publishing under oddwatch/%s/ at %s.", self._device, broker)
        try:
            yield
        except BaseException:
            supervisor.stop()
            raise
        finally:
            closing_at = time.monotonic()
            publisher.close(lambda: time.monotonic() > max(supervisor.stop_at, closing_at) + SHUTDOWN_S)
        if self._outbox.set_aside and math.isinf(supervisor.stop_at):
            raise InputError(
                f"The broker at {broker} refused {self._outbox.set_aside} messages, which are kept: "
                "let this user read and write oddwatch/#."
            )
