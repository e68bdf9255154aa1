"""Where one camera's messages go: to a broker, or to stdout."""

import math
import threading
import time
from typing import Protocol

from oddwatch.device.delivery.mqtt import Publisher
from oddwatch.device.live.state import State
from oddwatch.device.messages import Message, Messages, to_json

SCORE_S, SCORE_STEP = 1.0, 0.1
"""The score is sent at most this often, and when it has moved by this much, or by this share above 1."""

_printing = threading.Lock()


def ledger_key(camera: str) -> str:
    """Where a camera's `Messages.ledger` is stored."""
    return f"{camera}/ledger"


class Outlet(Protocol):
    """Takes what one camera has to say."""

    def event(self, message: Message, numbering: Messages) -> None:
        """Pass on a report on an incident, and store the ledger of `numbering` with it."""

    def health(self, message: Message) -> None:
        """Pass on a change of health or notice."""

    def alarm(self, on: bool) -> None:
        """Pass on whether any incident is open."""

    def score(self, score: float) -> None:
        """Take the latest frame's score."""


class Lines:
    """JSON Lines on stdout."""

    def __init__(self, state: State) -> None:
        self._state, self._stored = state, True

    def event(self, message: Message, numbering: Messages) -> None:
        stored = self._state.remember({ledger_key(message["camera"]): numbering.ledger()})
        if self._stored and not stored:
            numbering.renumber(message)
        self._stored = stored
        _print(message)

    def health(self, message: Message) -> None:
        _print(message)

    def alarm(self, on: bool) -> None:
        """The event lines already say so."""

    def score(self, score: float) -> None:
        """`scan --scores` is the way to get these."""


def _print(message: Message) -> None:
    with _printing:
        print(to_json(message), flush=True)


class Topics:
    """The topics under `prefix`."""

    def __init__(self, publisher: Publisher, state: State, prefix: str) -> None:
        self.publisher, self.prefix, self._state = publisher, prefix, state
        self._retained: dict[str, str | bytes] = {}
        self._score = self._scored_at = -math.inf

    def event(self, message: Message, numbering: Messages) -> None:
        def entry() -> tuple[str, dict[str, str]]:
            return to_json(message), {ledger_key(message["camera"]): to_json(numbering.ledger())}

        def renumbered() -> tuple[str, dict[str, str]]:
            numbering.renumber(message)
            return entry()

        self._state.outbox.put(f"{self.prefix}/events", *entry(), renumber=renumbered)
        if message["type"] == "new":
            self.publisher.send_now(f"{self.prefix}/live", to_json(message | {"event_type": message["kind"]}))

    def health(self, message: Message) -> None:
        self.retain("health", message["health"])
        # An empty payload makes the broker forget the topic.
        self.retain("notice", message["notice"] or "")

    def alarm(self, on: bool) -> None:
        self.retain("state", "ON" if on else "OFF")

    def score(self, score: float) -> None:
        moved = abs(score - self._score) >= SCORE_STEP * max(self._score, 1)
        if moved or (score >= 1) != (self._score >= 1) or score == 0 != self._score:
            now = time.monotonic()
            if now - self._scored_at >= SCORE_S:
                self._score, self._scored_at = score, now
                self.retain("score", f"{score:.2f}")

    def retain(self, topic: str, payload: str | bytes) -> None:
        """Set a retained topic, unless it already says this."""
        if self._retained.get(topic) != payload:
            self._retained[topic] = payload
            self.publisher.retain(f"{self.prefix}/{topic}", payload)
