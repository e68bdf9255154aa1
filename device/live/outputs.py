"""Where one camera's messages go: to stdout, or to a broker."""

import math
import threading
import time

from oddwatch.device.delivery.mqtt import Publisher
from oddwatch.device.live.notifier import Notification, Notifier
from oddwatch.device.messages import Message, to_json
from oddwatch.edge.results import Event

SCORE_S, SCORE_STEP = 1.0, 0.1
"""The score is sent at most this often, and when it has moved by this much, or by this share above 1."""

_printing = threading.Lock()


class Output:
    """JSON Lines on stdout, which have no place for the retained values."""

    def event(self, message: Message) -> None:
        """Pass on an event that has been stored, and whose snapshot has been set if it has one."""
        with _printing:
            print(to_json(message), flush=True)

    def follow(self, event: Event, group: str | None) -> None:
        """Take one of the pipeline's reports, after any messages that it led to."""

    def notify(self) -> None:
        """Tell the owner of the happenings whose time has come."""

    def forget_happenings(self) -> None:
        """Tell of none that has begun so far."""

    def health(self, message: Message) -> None:
        """Pass on a change of health or notice."""
        self.event(message)

    def score(self, score: float) -> None:
        """Take the latest frame's score."""

    def retain(self, topic: str, payload: str | bytes) -> None:
        """Set one of the camera's retained topics, unless it already says this."""


class MqttOutput(Output):
    """The topics under `prefix`, apart from `events`, which the publisher takes from the outbox.

    `notifier` decides what goes to `live`.
    """

    def __init__(self, publisher: Publisher, prefix: str, notifier: Notifier | None = None) -> None:
        self.publisher, self.prefix, self._notifier = publisher, prefix, notifier or Notifier()
        self.takes_verdicts = False
        self._new_snapshot: bytes | None = None
        self._retained: dict[str, str | bytes] = {}
        self._score = self._scored_at = -math.inf

    def event(self, message: Message) -> None:
        snapshot, self._new_snapshot = self._new_snapshot, None
        if message["type"] == "new" and self.publisher.connected:
            self._notifier.offer(Notification(message, snapshot))

    def follow(self, event: Event, group: str | None) -> None:
        self._notifier.follow(event, group)
        self.notify()

    def notify(self) -> None:
        for message, snapshot in self._notifier.due(can_send=self.publisher.connected):
            if snapshot:  # Another incident's may have taken its place while it waited.
                self._retain("snapshot", snapshot)
            more = {
                "event_type": message["kind"],
                "snapshot": bool(snapshot),
                "commands": self.takes_verdicts,
            }
            self.publisher.send_now(f"{self.prefix}/live", to_json(message | more))

    def forget_happenings(self) -> None:
        self._notifier.forget()

    def health(self, message: Message) -> None:
        self.retain("health", message["health"])
        # An empty payload makes the broker forget the topic.
        self.retain("notice", message["notice"] or "")

    def score(self, score: float) -> None:
        moved = abs(score - self._score) >= SCORE_STEP * max(self._score, 1)
        if moved or (score >= 1) != (self._score >= 1) or score == 0 != self._score:
            now = time.monotonic()
            if now - self._scored_at >= SCORE_S:
                self._score, self._scored_at = score, now
                self.retain("score", f"{score:.2f}")

    def retain(self, topic: str, payload: str | bytes) -> None:
        if topic == "snapshot" and isinstance(payload, bytes):
            self._new_snapshot = payload
        self._retain(topic, payload)

    def _retain(self, topic: str, payload: str | bytes) -> None:
        if self._retained.get(topic) != payload:
            self._retained[topic] = payload
            self.publisher.retain(f"{self.prefix}/{topic}", payload)
