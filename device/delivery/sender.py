"""What is sent on one connection, in which order, and what counts as delivered."""

import math
import time
from collections import deque

from oddwatch.device.delivery import connection as connections
from oddwatch.device.delivery.connection import Answer, Connection, Incoming, Outgoing
from oddwatch.device.delivery.outbox_protocol import Outbox
from oddwatch.device.delivery.refusals import Refusals

RETRY_S = 60.0
"""How often the events that were set aside are tried again."""

_SURE_BYTES = 512
"""A payload that any broker is taken to accept."""


class Sender:
    """Sends messages in order. One thread drives it.

    MQTT 3.1.1 acknowledges a message that it refuses, and QoS 0 reports nothing. There an event counts as
    delivered only when it has also come back on a subscription to its own topic. No other topic could prove
    that this one is writable, and no test message reaches consumers.
    """

    def __init__(self, connection: Connection, outbox: Outbox, refusals: Refusals) -> None:
        self.largest = 0
        """The largest payload acknowledged."""
        self._connection, self._outbox, self._refusals = connection, outbox, refusals
        self._queue: deque[Outgoing] = deque()
        self._queued_retained: dict[str, Outgoing] = {}
        self._in_flight: dict[int, Outgoing] = {}
        self._subscribed: set[str] = set()
        self._awaiting_echo: dict[tuple[str, bytes | None], deque[Outgoing]] = {}
        self._echoed_at: dict[str, float] = {}
        self._collected = 0
        self._retries = refusals.worth_retrying(outbox.entries(aside=True))
        self._retry_at = time.monotonic() + RETRY_S

    @property
    def idle(self) -> bool:
        """Whether every message has been delivered or refused."""
        return not (self._queue or self._in_flight or self._awaiting_echo)

    @property
    def unanswered(self) -> Outgoing | None:
        """The oldest message that the broker has yet to answer."""
        return next(iter(self._in_flight.values()), None)

    def collect(self) -> None:
        """Queue the events that this connection has not seen."""
        for entry in self._outbox.entries(after=self._collected):
            self._queue.append(Outgoing(entry.topic, entry.payload, entry=entry))
            self._collected = entry.number

    def add(self, message: Outgoing) -> None:
        """Queue `message`. Behind a backlog, a retained value replaces the one that is waiting."""
        if message.retain:
            waiting = self._queued_retained.get(message.topic)
            if waiting is not None and len(self._queue) > 5 * self._connection.window:
                waiting.payload = message.payload
                return
            self._queued_retained[message.topic] = message
        self._queue.append(message)

    def add_first(self, message: Outgoing) -> None:
        """Queue `message` ahead of all that is waiting."""
        self._queue.appendleft(message)

    def holds(self, topic: str) -> bool:
        """Whether a retained value for `topic` is waiting."""
        return topic in self._queued_retained

    def send(self) -> None:
        """Send as much as the broker's window allows. With nothing else to do, retry what was set aside."""
        self._send_queue()
        while self.idle and (entry := next(self._retries, None)) is not None:
            self._queue.append(Outgoing(entry.topic, entry.payload, entry=entry))
            self._send_queue()
        if self.idle and time.monotonic() > self._retry_at:
            self._retries = self._refusals.worth_retrying(self._outbox.entries(aside=True))
            self._retry_at = time.monotonic() + RETRY_S

    def hear_answer(self, answer: Answer) -> None:
        """Take in an acknowledgement or a refusal."""
        if (message := self._in_flight.pop(answer.mid, None)) is None:
            return
        if message.key == self._refusals.suspect:
            self._refusals.suspect = None
        if answer.code.is_failure:
            self._refusals.note(message, str(answer.code))
            return
        self.largest = max(self.largest, message.size)
        if message.entry is not None and not self._needs_echo(message):
            self._outbox.delete(message.entry)

    def hear_echo(self, heard: Incoming) -> None:
        """Take in a message that may be an event coming back."""
        if not heard.retained and (twins := self._awaiting_echo.get((heard.topic, heard.payload))):
            self._echoed_at[heard.topic] = time.monotonic()
            self._outbox.delete(twins.popleft().entry)
            if not twins:
                del self._awaiting_echo[heard.topic, heard.payload]

    def tick(self) -> bool:
        """Set aside what was acknowledged but never came back. Return whether the broker still answers."""
        now = time.monotonic()
        for key, twins in list(self._awaiting_echo.items()):
            last = twins[-1]
            since = max(last.sent_at, self._echoed_at.get(last.topic, -math.inf))
            if now > since + connections.ANSWER_S and last not in self._in_flight.values():
                for event in self._awaiting_echo.pop(key):
                    self._refusals.note(event, "it did not come back: let this user read and write the topic")
        return self.unanswered is None or now < self.unanswered.sent_at + connections.STALLED_S

    def _send_queue(self) -> None:
        while self._queue and len(self._in_flight) < self._connection.window:
            message = self._queue[0]
            if self._needs_echo(message) and message.topic not in self._subscribed:
                self._queue.appendleft(message := Outgoing(message.topic))
            if (oldest := self.unanswered) and (self._goes_alone(oldest) or self._goes_alone(message)):
                return
            self._queue.popleft()
            if self._queued_retained.get(message.topic) is message:
                del self._queued_retained[message.topic]
            if message.payload is None:
                self._subscribed.add(message.topic)
            if message.entry is None or message.entry in self._outbox:
                self._transmit(message)

    def _transmit(self, message: Outgoing) -> None:
        connection, refusals = self._connection, self._refusals
        is_retry = message.entry is not None and message.entry.aside
        if is_retry and refusals.is_barred(message) and connection.probe(message):
            refusals.unbar(message)
        if not connection.fits(message):
            refusals.note(message, f"{message.size} bytes are over its size limit")
        elif refusals.is_barred(message):
            refusals.note(message, "it hangs up: check its size limit, and let this user use the topic")
        elif self._is_untried(message) and (taken := connection.probe(message)) is not None:
            if taken:
                self.largest = message.size
            else:
                refusals.note(message, f"it hangs up on {message.size} bytes")
        else:
            message.sent_at = time.monotonic()
            self._in_flight[connection.send(message)] = message
            if self._needs_echo(message):
                self._awaiting_echo.setdefault(message.key, deque()).append(message)

    def _needs_echo(self, message: Outgoing) -> bool:
        trusted = self._connection.reports_refusals and self._connection.features.qos
        return message.entry is not None and not trusted

    def _is_untried(self, message: Outgoing) -> bool:
        """Whether it is a picture or the like, which may be over a limit that the broker has not stated."""
        is_large = message.entry is None and message.size > max(_SURE_BYTES, self.largest)
        return is_large and not self._connection.reports_refusals

    def _goes_alone(self, message: Outgoing) -> bool:
        """Nothing may overtake a subscription or a probe, and a suspect must have nobody else to blame."""
        return message.payload is None or self._is_untried(message) or message.key == self._refusals.suspect
