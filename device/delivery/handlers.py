"""Incoming messages, passed to their handlers away from the network."""

import logging
import math
import queue
import threading
from collections.abc import Callable

from paho.mqtt.client import topic_matches_sub

log = logging.getLogger(__name__)

Handler = Callable[[bytes, bool, str], object]
"""Takes the payload, whether the broker had it retained, and the topic."""

MAX_WAITING = 1000
"""Messages that may wait for a slow handler. Later ones are dropped and logged."""


class Handlers:
    """Runs handlers in order of arrival, on one thread."""

    def __init__(self) -> None:
        self._routes: list[tuple[str, Handler, float]] = []
        self._calls: queue.SimpleQueue[tuple[Handler, bytes, bool, str] | None] = queue.SimpleQueue()

    def add(self, pattern: str, handler: Handler, most_bytes: float = math.inf) -> None:
        """Send the topics that match `pattern` to `handler`, apart from payloads over `most_bytes`."""
        self._routes.append((pattern, handler, most_bytes))

    def topics(self) -> list[str]:
        """The patterns to subscribe to."""
        return list(dict.fromkeys(pattern for pattern, *_ in self._routes.copy()))

    def deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        """Queue the calls for a message, without waiting."""
        for pattern, handler, most_bytes in self._routes.copy():
            if not topic_matches_sub(pattern, topic):
                continue
            if len(payload) > most_bytes:
                log.warning("Ignored a message of %d bytes on %r, which is too large.", len(payload), topic)
            elif self._calls.qsize() < MAX_WAITING:
                self._calls.put((handler, payload, retained, topic))
            else:
                log.warning("Messages come too fast on %r: one was ignored.", topic)

    def start(self) -> None:
        """Start the thread."""
        threading.Thread(target=self._work, name="mqtt handlers", daemon=True).start()

    def stop(self) -> None:
        """End the thread after the calls that are waiting."""
        self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            handler, payload, retained, topic = call
            try:
                handler(payload, retained, topic)
            except (Exception, SystemExit):  # One bad message must not silence all later ones.
                log.exception("A message on %r could not be handled.", topic)
