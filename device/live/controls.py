"""What an owner can change while a camera runs: armed, sensitivity and areas, kept across restarts."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from oddwatch.device.live.camera import Camera
from oddwatch.device.live.drawn_areas import Areas
from oddwatch.device.live.outputs import MqttOutput, Output
from oddwatch.device.store.database import DAMAGED, Store
from oddwatch.edge.errors import InputError
from oddwatch.edge.settings import LEAST_SENSITIVITY, MOST_SENSITIVITY

log = logging.getLogger(__name__)

_SWITCH = {b"ON": True, b"OFF": False}
_SENSITIVITIES = f"a number from {LEAST_SENSITIVITY:g} to {MOST_SENSITIVITY:g}"

Later = Callable[[Callable[[], None]], None]
"""Has a job done by another thread, so that the broker's never waits for a camera or the disk."""


class Controls:
    """One camera's settings, for the web page and the broker alike. Any thread may use it.

    A stored setting holds only while something could undo it: the `page`, or for armed and sensitivity also
    the broker's commands. A change to the site file's own value overrides it.

    Each `set_` method returns whether the change reached the disk. On InputError nothing has changed.
    """

    def __init__(
        self, camera: Camera, output: Output, store: Store, later: Later, page: bool = False
    ) -> None:
        self.camera, self._store, self._lock = camera, store, threading.Lock()
        name, config = camera.setup.name, camera.setup.config
        self._key, self._areas_key = f"{name}/controls", f"{name}/areas"
        # An empty file has no bits to spoil, and can be made on a full disk.
        self._disarmed_file = store.path.with_name(f"disarmed-{name}")
        self.armed: bool | None = True
        """None if damage has lost the switch. Then there are events, but no pictures."""
        self.sensitivity = self._configured = config.sensitivity
        if page or config.commands:
            self._restore_switches()
        elif self._disarmed_file.exists():
            log.warning(
                "%s was disarmed, and is armed now: only the web page or `commands` can disarm.", name
            )
        self._apply()
        self._restore_areas(page)
        if isinstance(output, MqttOutput):
            if config.commands:
                for level, obey in ("armed", self._hear_armed), ("sensitivity", self._hear_sensitivity):
                    take_commands(output, level, partial(obey, f"{output.prefix}/{level}/set"), later)
            if config.send_snapshots:
                store.set({f"{name}/sent-snapshots": True})
            elif store.get(f"{name}/sent-snapshots"):
                output.retain("snapshot", b"")

    def set_switches(self, armed: bool | None = None, sensitivity: float | None = None) -> bool:
        """Change those that are given."""
        if sensitivity is not None and not LEAST_SENSITIVITY <= sensitivity <= MOST_SENSITIVITY:
            raise InputError(f"Sensitivity must be {_SENSITIVITIES}.")
        with self._lock:
            self.armed = self.armed if armed is None else armed
            self.sensitivity = self.sensitivity if sensitivity is None else float(sensitivity)
            stored = self._save()
            self._apply()
            return stored

    def set_areas(self, areas: Areas | None) -> bool:
        """Use these in place of the site file's zones and ignored areas, or with None go back to those."""
        with self._lock:
            self.camera.draw(areas)
            configured = self.camera.setup.areas.fingerprint()
            return self._store.set({self._areas_key: areas and [configured, areas.to_json()]})

    def _restore_switches(self) -> None:
        if stored := self._store.get(self._key):
            self.armed = stored["armed"]
            if stored["configured"] == self._configured:
                self.sensitivity = stored["sensitivity"]
        elif self._store.get(DAMAGED):
            self.armed = None
        if self._disarmed_file.exists():
            self.armed = False
        self._save()

    def _restore_areas(self, page: bool) -> None:
        if not (stored := self._store.get(self._areas_key)):
            return
        (configured, drawn), setup = stored, self.camera.setup
        text = "%s uses its configured zones and ignored areas, not those that were drawn: %s."
        if configured != setup.areas.fingerprint():
            log.warning(text, setup.name, "the configured ones were changed since")
            self._store.set({self._areas_key: None})
        elif not page:
            log.warning(text, setup.name, "those hold only while the web page is on")
        else:
            try:
                self.camera.draw(Areas.from_json(drawn))
            except InputError as error:
                log.error(text, setup.name, f"with this model, {error}")

    def _hear_armed(self, topic: str, payload: bytes) -> None:
        if (armed := _SWITCH.get(payload.strip().upper())) is None:
            return ignore(topic, "ON or OFF")
        self.set_switches(armed=armed)

    def _hear_sensitivity(self, topic: str, payload: bytes) -> None:
        try:
            self.set_switches(sensitivity=float(payload))
        except (ValueError, InputError):
            ignore(topic, _SENSITIVITIES)

    def _save(self) -> bool:
        with suppress(OSError):  # The store reports a disk that fails.
            if self.armed is False:
                self._disarmed_file.touch(0o600)
            else:
                self._disarmed_file.unlink()
        values = {"armed": self.armed, "sensitivity": self.sensitivity, "configured": self._configured}
        return self._store.set({self._key: values})

    def _apply(self) -> None:
        self.camera.control(self.armed, self.sensitivity)
        self.camera.output.retain("armed", "OFF" if self.armed is False else "ON")
        self.camera.output.retain("sensitivity", f"{self.sensitivity:g}")


def take_commands(output: MqttOutput, level: str, obey: Callable[[bytes], None], later: Later) -> None:
    """Pass each fresh payload on the camera's `level`/set to `obey`."""

    def hear(payload: bytes, retained: bool, topic: str) -> None:
        if retained:
            ignore(topic, "commands without the retain flag")
        elif payload:  # An empty one only clears a retained command.
            later(partial(obey, payload))

    output.publisher.subscribe(f"{output.prefix}/{level}/set", hear)


def ignore(topic: str, wanted: str) -> None:
    """Log a command that was not obeyed, with what to send in its place."""
    log.warning("Ignored a command on %s: send %s.", topic, wanted, extra={"about": topic + wanted})
