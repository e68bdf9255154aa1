"""The main thread of `run`: starting and stopping the cameras, and all that is periodic."""

import gc
import logging
import math
import os
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from oddwatch.device.live.camera import Camera
from oddwatch.device.messages import to_json
from oddwatch.device.store.database import Store
from oddwatch.device.store.outbox import Outbox

log = logging.getLogger(__name__)

SHUTDOWN_S = 5.0
"""How long the cameras have to stop, and then the broker to acknowledge, after a signal or an error."""
TICK_S, STATS_S, WEIGHTS_S = 1.0, 10.0, 3600.0
"""How often the watchdog is fed, stats are sent, and online weights are stored."""
STUCK_S = 20.0
"""A camera's loop that has not come round for this long is stuck."""


class Supervisor:
    """Runs `cameras`. Any thread may give it a job through `call_soon`."""

    def __init__(self) -> None:
        self.cameras: list[Camera] = []
        self.stop_at = math.inf
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.call_soon = self._jobs.put

    def stop(self, *_: object) -> None:
        """Ask `run` to return. A signal handler may call this."""
        self.stop_at = min(self.stop_at, time.monotonic())
        self._wake()

    def run(self, store: Store, outbox: Outbox) -> None:
        """Return once the cameras have finished or must stop."""
        self._send_stats(outbox)
        # A full collection would walk all that Numba has loaded, and hold up every camera meanwhile.
        gc.freeze()
        threads = [
            threading.Thread(None, camera.watch, f"camera {camera.setup.name}", [self._wake], daemon=True)
            for camera in self.cameras
        ]
        for thread in threads:
            thread.start()
        try:
            notify_systemd("READY=1")
            self._loop(store, outbox)
        finally:
            notify_systemd("STOPPING=1")
            for camera in self.cameras:
                camera.feed.stopping.set()
            deadline = time.monotonic() + SHUTDOWN_S
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            self._store_weights(store)
            store.set({key: value for each in self.cameras for key, value in each.weights_by_place().items()})
            self._send_stats(outbox)
            gc.unfreeze()

    def _loop(self, store: Store, outbox: Outbox) -> None:
        stats_at = weights_at = time.monotonic()
        # Reading the history reveals any damage to it. A page at a time holds up neither start nor cameras.
        unchecked = store.history(200)
        while math.isinf(self.stop_at) and (watching := [c for c in self.cameras if not c.finished]):
            if any(isinstance(camera.error, BrokenPipeError) for camera in self.cameras):
                break
            now = time.monotonic()
            if stuck := [camera.setup.name for camera in watching if now - camera.feed.polled_at > STUCK_S]:
                log.error("Stuck, so the watchdog is not fed: %s.", ", ".join(stuck))
            else:
                notify_systemd("WATCHDOG=1")
            if now - stats_at >= STATS_S:
                stats_at = now
                self._send_stats(outbox)
            if now - weights_at >= WEIGHTS_S:
                weights_at = now
                self._store_weights(store)
            next(unchecked, None)
            store.flush()
            with suppress(queue.Empty):
                self._jobs.get(timeout=TICK_S)()

    def _wake(self) -> None:
        self.call_soon(lambda: None)

    def _send_stats(self, outbox: Outbox) -> None:
        for camera in self.cameras:
            camera.meter.end_period()
            camera.output.retain("stats", to_json(camera.stats(outbox)._asdict()))

    def _store_weights(self, store: Store) -> None:
        store.set({key: value for camera in self.cameras for key, value in camera.weights().items()})


def notify_systemd(state: str) -> None:
    """Send a line such as `READY=1`, if systemd started this process and listens."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.setblocking(False)
            link.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
