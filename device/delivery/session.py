"""The life of one connection, from its subscriptions to its `offline`."""

import queue
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from oddwatch.device.delivery.connection import Answer, Closed, Connection, Incoming, Outgoing
from oddwatch.device.delivery.handlers import Handlers
from oddwatch.device.delivery.outbox_protocol import NoOutbox, Outbox
from oddwatch.device.delivery.refusals import Refusals
from oddwatch.device.delivery.roll_call import RollCall
from oddwatch.device.delivery.sender import Sender

_TICK_S, _FINISHING_TICK_S = 1.0, 0.05
_MAX_ARRIVALS = 10_000


class Session:
    """One thread calls `step`. Others reach it only through the connection's inbox, so it needs no lock."""

    def __init__(
        self,
        connection: Connection,
        outbox: Outbox,
        refusals: Refusals,
        handlers: Handlers,
        status_topic: str | None,
        retained: Mapping[str, bytes],
    ) -> None:
        self.connection, self.sender = connection, Sender(connection, outbox, refusals)
        self.finished = False
        self._outbox, self._refusals, self._handlers = outbox, refusals, handlers
        self._status_topic = status_topic
        self._said_offline = False
        self._tick_at = 0.0
        for topic in handlers.topics():
            self.sender.add(Outgoing(topic))
        memory = NoOutbox() if connection.features.retain else outbox
        self._roll_call = RollCall(self.sender, status_topic, retained, memory) if status_topic else None

    def step(self, finishing: bool) -> bool:
        """Wait up to a tick for something to do, and do it. Return whether the connection is still up."""
        for item in self._arrivals(_FINISHING_TICK_S if finishing else _TICK_S):
            if not self._said_offline:
                self.sender.collect()  # First, so that no state overtakes the event that led to it.
            match item:
                case Outgoing(payload=None):
                    self.sender.add_first(item)
                case Outgoing() if not self._said_offline:
                    self.sender.add(item)
                case Answer():
                    self.sender.hear_answer(item)
                case Incoming():
                    self.sender.hear_echo(item)
                    self._handlers.deliver(*item)
                    if self._roll_call:
                        self._roll_call.hear(item)
                case Closed():
                    self._refusals.hung_up(self.sender.unanswered)
                    return False
        if time.monotonic() >= self._tick_at:
            self._tick_at = time.monotonic() + _TICK_S
            self._outbox.flush()
            if self._roll_call:
                self._roll_call.tick()
            if not self.sender.tick():
                return False
        self.sender.send()
        if finishing and self.sender.idle:
            self._finish()
        return True

    def _arrivals(self, timeout_s: float) -> Iterator[object]:
        """Wait for one, then take what else is there. A flood must still leave time for sending."""
        with suppress(queue.Empty):
            yield self.connection.inbox.get(timeout=timeout_s)
            for _ in range(_MAX_ARRIVALS):
                yield self.connection.inbox.get_nowait()

    def _finish(self) -> None:
        if self._status_topic is None or self._said_offline:
            self.finished = True
        else:
            self._said_offline, self._roll_call = True, None
            self.sender.add(Outgoing(self._status_topic, b"offline", retain=True))
            self.sender.send()
