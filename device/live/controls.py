"""A camera's armed switch and sensitivity, set over MQTT and kept across restarts."""

import logging
from collections.abc import Callable
from functools import partial

from oddwatch.device.live.camera import Camera
from oddwatch.device.live.outlets import Topics
from oddwatch.device.live.state import State
from oddwatch.edge.settings import LEAST_SENSITIVITY, MOST_SENSITIVITY

log = logging.getLogger(__name__)

_SWITCH = {b"ON": True, b"OFF": False}


class Controls:
    """Shows both values, and takes commands if the camera's configuration allows them.

    Commands are handed to `later`, so that the broker's thread never waits for a camera or the disk.
    """

    def __init__(
        self, camera: Camera, topics: Topics, state: State, later: Callable[[Callable[[], None]], None]
    ) -> None:
        self._camera, self._topics, self._state, self._later = camera, topics, state, later
        self._key = f"{camera.plan.name}/controls"
        self._armed = True
        self._sensitivity = self._configured = camera.plan.config.sensitivity
        # Without commands, a stored OFF could never be undone.
        if camera.plan.config.commands:
            if stored := state.recall(self._key):
                self._armed = stored["armed"]
                if stored["configured"] == self._configured:
                    self._sensitivity = stored["sensitivity"]
            for name, obey in ("armed", self._set_armed), ("sensitivity", self._set_sensitivity):
                topics.publisher.subscribe(f"{topics.prefix}/{name}/set", partial(self._hear, obey))
        self._apply()

    def _hear(self, obey: Callable[[bytes], None], payload: bytes, retained: bool, topic: str) -> None:
        if retained:
            self._warn("Ignored a retained command on %s: send commands without the retain flag.", topic)
        elif payload:  # An empty one only clears a retained command.
            self._later(partial(obey, payload))

    def _set_armed(self, payload: bytes) -> None:
        armed = _SWITCH.get(payload.strip().upper())
        if armed is None:
            self._warn("Ignored a command on %s/armed/set: send ON or OFF.", self._topics.prefix)
            return
        self._armed = armed
        self._store()

    def _set_sensitivity(self, payload: bytes) -> None:
        try:
            sensitivity = float(payload)
        except ValueError:
            sensitivity = 0.0
        if not LEAST_SENSITIVITY <= sensitivity <= MOST_SENSITIVITY:
            wanted = f"a number from {LEAST_SENSITIVITY:g} to {MOST_SENSITIVITY:g}"
            self._warn(f"Ignored a command on %s/sensitivity/set: send {wanted}.", self._topics.prefix)
            return
        self._sensitivity = sensitivity
        self._store()

    def _store(self) -> None:
        values = {"armed": self._armed, "sensitivity": self._sensitivity, "configured": self._configured}
        self._state.remember({self._key: values})
        self._apply()

    def _apply(self) -> None:
        self._camera.control(self._armed, self._sensitivity)
        self._topics.retain("armed", "ON" if self._armed else "OFF")
        self._topics.retain("sensitivity", f"{self._sensitivity:g}")

    def _warn(self, text: str, topic: str) -> None:
        log.warning(text, topic, extra={"about": text + topic})
