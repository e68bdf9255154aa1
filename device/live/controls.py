"""A camera's armed switch, sensitivity and last picture on the broker, kept across restarts."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from oddwatch.device.live.camera import Camera
from oddwatch.device.live.outputs import MqttOutput
from oddwatch.device.store.database import DAMAGED, Store
from oddwatch.edge.settings import LEAST_SENSITIVITY, MOST_SENSITIVITY

log = logging.getLogger(__name__)

_SWITCH = {b"ON": True, b"OFF": False}

Later = Callable[[Callable[[], None]], None]
"""Has a job done by another thread, so that the broker's never waits for a camera or the disk."""


class Controls:
    """Shows both values, and takes commands if the camera's configuration allows them."""

    def __init__(self, camera: Camera, output: MqttOutput, store: Store, later: Later) -> None:
        self._camera, self._output, self._store = camera, output, store
        name, config = camera.setup.name, camera.setup.config
        self._key = f"{name}/controls"
        # An empty file has no bits to spoil, and can be made on a full disk.
        self._disarmed_file = store.path.with_name(f"disarmed-{name}")
        self._armed: bool | None = True
        self._sensitivity = self._configured = config.sensitivity
        stored = store.get(self._key)
        if not stored and store.get(DAMAGED) and config.commands:
            stored = {"armed": None, "configured": None}
        # Without commands, a stored OFF could never be undone.
        if config.commands:
            if stored:
                self._armed = stored["armed"]
                if stored["configured"] == self._configured:
                    self._sensitivity = stored["sensitivity"]
            if self._disarmed_file.exists():
                self._armed = False
            self._save()
            for level, obey in ("armed", self._set_armed), ("sensitivity", self._set_sensitivity):
                take_commands(output, level, obey, later)
        self._apply()
        if config.send_snapshots:
            store.set({f"{name}/sent-snapshots": True})
        elif store.get(f"{name}/sent-snapshots"):
            output.retain("snapshot", b"")

    def _set_armed(self, payload: bytes) -> None:
        if (armed := _SWITCH.get(payload.strip().upper())) is None:
            return ignore(f"{self._output.prefix}/armed/set", "ON or OFF")
        self._armed = armed
        self._save()
        self._apply()

    def _set_sensitivity(self, payload: bytes) -> None:
        try:
            sensitivity = float(payload)
        except ValueError:
            sensitivity = 0.0
        if not LEAST_SENSITIVITY <= sensitivity <= MOST_SENSITIVITY:
            wanted = f"a number from {LEAST_SENSITIVITY:g} to {MOST_SENSITIVITY:g}"
            return ignore(f"{self._output.prefix}/sensitivity/set", wanted)
        self._sensitivity = sensitivity
        self._save()
        self._apply()

    def _save(self) -> None:
        with suppress(OSError):  # The store reports a disk that fails.
            if self._armed is False:
                self._disarmed_file.touch(0o600)
            else:
                self._disarmed_file.unlink()
        values = {"armed": self._armed, "sensitivity": self._sensitivity, "configured": self._configured}
        self._store.set({self._key: values})

    def _apply(self) -> None:
        self._camera.control(self._armed, self._sensitivity)
        self._output.retain("armed", "OFF" if self._armed is False else "ON")
        self._output.retain("sensitivity", f"{self._sensitivity:g}")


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
