"""What is sent on one connection, in which order, and what counts as delivered."""

import logging
import math
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from oddwatch.device.delivery import link as links
from oddwatch.device.delivery.link import Answer, Incoming, Link
from oddwatch.device.delivery.outbox_protocol import Entry, Outbox

log = logging.getLogger(__name__)

STALLED_S = 120.0
"""How long an acknowledgement is awaited on a connection that stays up."""

_STRIKES = 3


@dataclass(slots=True, eq=False)
class Item:
    """A message to send or, with no payload, a subscription to make."""

    topic: str
    payload: bytes | None = None
    retain: bool = False
    entry: Entry | None = None
    sent_at: float = math.inf

    @classmethod
    def of(cls, entry: Entry) -> "Item":
        """The item for a message of the outbox."""
        return cls(entry.topic, entry.payload, entry=entry)

    @property
    def size(self) -> int:
        """The payload's bytes, and -1 for a subscription."""
        return -1 if self.payload is None else len(self.payload)

    @property
    def key(self) -> tuple[str, bytes | None]:
        """Tells the same item on another connection."""
        return self.topic, self.payload


@dataclass
class Refusals:
    """What a broker would not take. It outlasts connections."""

    outbox: Outbox
    count: int = 0
    strikes: Counter[tuple[str, bytes | None]] = field(default_factory=Counter)
    """How often in a row the broker hung up on an item."""
    fatal: dict[str, int] = field(default_factory=dict)
    """For each topic, the size of message at which the broker hangs up."""
    deaf: set[str] = field(default_factory=set)
    """Topics that the broker hangs up on a subscription to."""

    def note(self, item: Item, cause: str) -> None:
        """Count and report a refusal, and set a stored message aside."""
        self.count += 1
        if item.entry is not None:
            self.outbox.put_aside(item.entry)
        if self.count.bit_count() == 1:
            fate = " It is kept, and will be tried again." if item.entry else ""
            log.error(
                "The broker refused a message on %s (%s), %d so far.%s", item.topic, cause, self.count, fate
            )

    def strike(self, item: Item) -> None:
        """Note that the broker hung up on `item`. Once or twice may be chance."""
        self.strikes[item.key] += 1
        if self.strikes[item.key] >= _STRIKES:
            del self.strikes[item.key]
            if item.payload is None:
                self.deaf.add(item.topic)
                log.warning("The broker hangs up on a subscription to %s: let this user read it.", item.topic)
            else:
                self.fatal[item.topic] = item.size

    def is_fatal(self, item: Item) -> bool:
        """Whether sending `item` is known to end the connection."""
        if item.payload is None:
            return item.topic in self.deaf
        return item.size >= self.fatal.get(item.topic, math.inf)


class Sender:
    """Sends items in order on `link`. One thread drives it.

    MQTT 3.1.1 acknowledges a message that it refuses, and QoS 0 reports nothing. There a stored message
    counts as delivered only when it has also come back on a subscription to its own topic. No other topic
    could prove that this one is writable, and no test message reaches consumers.
    """

    def __init__(self, link: Link, refusals: Refusals) -> None:
        self.link = link
        self.largest = 0
        """The largest payload acknowledged."""
        self.refusals = refusals
        self._queue: deque[Item] = deque()
        self._retained: dict[str, Item] = {}
        self._in_flight: dict[int, Item] = {}
        self._subscribed: set[str] = set()
        self._unproved: dict[tuple[str, bytes | None], deque[Item]] = {}
        self._echoed_at: dict[str, float] = {}
        self._collected = 0

    @property
    def idle(self) -> bool:
        """Whether every item has been delivered or refused."""
        return not (self._queue or self._in_flight or self._unproved)

    def collect(self) -> None:
        """Queue the messages of the outbox that this connection has not seen."""
        for entry in self.refusals.outbox.entries(after=self._collected):
            self._queue.append(Item.of(entry))
            self._collected = entry.number

    def add(self, item: Item) -> None:
        """Queue `item`. Behind a backlog, a retained value replaces the one that is waiting."""
        if item.retain:
            waiting = self._retained.get(item.topic)
            if waiting is not None and len(self._queue) > 5 * self.link.window:
                waiting.payload = item.payload
                return
            self._retained[item.topic] = item
        self._queue.append(item)

    def add_first(self, item: Item) -> None:
        """Queue `item` ahead of all that is waiting."""
        self._queue.appendleft(item)

    def holds(self, topic: str) -> bool:
        """Whether a retained value for `topic` is waiting."""
        return topic in self._retained

    def send(self) -> None:
        """Send as much as the broker's window allows."""
        while self._queue and len(self._in_flight) < self.link.window:
            item = self._queue[0]
            if self._needs_echo(item) and item.topic not in self._subscribed:
                self._queue.appendleft(item := Item(item.topic))
            oldest = next(iter(self._in_flight.values()), None)
            if oldest is not None and (self._goes_alone(oldest) or self._goes_alone(item)):
                return
            self._queue.popleft()
            if self._retained.get(item.topic) is item:
                del self._retained[item.topic]
            if item.entry is None or item.entry in self.refusals.outbox:
                self._transmit(item)

    def hear(self, heard: Answer | Incoming) -> None:
        """Take in an acknowledgement, or a message that may be one of ours coming back."""
        if isinstance(heard, Incoming):
            if not heard.retained and (twins := self._unproved.get((heard.topic, heard.payload))):
                self._echoed_at[heard.topic] = time.monotonic()
                self._delivered(twins.popleft())
                if not twins:
                    del self._unproved[heard.topic, heard.payload]
        elif item := self._in_flight.pop(heard.mid, None):
            self.refusals.strikes.pop(item.key, None)
            if not heard.code.is_failure:
                self.largest = max(self.largest, item.size)
                if not self._needs_echo(item):
                    self._delivered(item)
            elif item.payload is None:
                log.warning("The broker refused a subscription to %s (%s).", item.topic, heard.code)
            else:
                self.refusals.note(item, str(heard.code))

    def check(self) -> bool:
        """Set aside what was acknowledged but never came back. Return whether the broker still answers."""
        now = time.monotonic()
        flying = list(self._in_flight.values())
        for key, twins in list(self._unproved.items()):
            last = twins[-1]
            since = max(last.sent_at, self._echoed_at.get(last.topic, -math.inf))
            if now > since + links.ANSWER_S and last not in flying:
                for item in self._unproved.pop(key):
                    self.refusals.note(item, "it did not come back: let this user read and write the topic")
        return not flying or now < flying[0].sent_at + STALLED_S

    def blame(self) -> None:
        """After a lost connection, suspect the item that was being sent."""
        oldest = next(iter(self._in_flight.values()), None)
        # A broker that objects does so at once. A later loss is the network's.
        if oldest is not None and time.monotonic() < oldest.sent_at + links.ANSWER_S:
            self.refusals.strike(oldest)
        else:  # The broker may be restarting with other limits.
            self.refusals.fatal.clear()
            self.refusals.deaf.clear()

    def _transmit(self, item: Item) -> None:
        item.sent_at = time.monotonic()
        if item.payload is None:
            self._subscribed.add(item.topic)
            if not self.refusals.is_fatal(item):
                self._in_flight[self.link.subscribe(item.topic)] = item
        elif not self.link.fits(item.topic, item.payload):
            self.refusals.note(item, f"{item.size} bytes are over its size limit")
        elif self.refusals.is_fatal(item):
            self.refusals.note(item, f"it hangs up on {item.size} bytes there")
        else:
            self._in_flight[self.link.publish(item.topic, item.payload, item.retain)] = item
            if self._needs_echo(item):
                self._unproved.setdefault(item.key, deque()).append(item)

    def _needs_echo(self, item: Item) -> bool:
        return item.entry is not None and not (self.link.reports_refusals and self.link.features.qos)

    def _goes_alone(self, item: Item) -> bool:
        """A subscription must stand before what follows it, and a suspect must have nobody else to blame."""
        return item.payload is None or item.key in self.refusals.strikes

    def _delivered(self, item: Item) -> None:
        if item.entry is not None:
            self.refusals.outbox.delete(item.entry)
