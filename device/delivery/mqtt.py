"""A device's link to its broker: everything at QoS 1, in order, across lost connections."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from oddwatch.device.delivery.broker import Broker, parse_broker
from oddwatch.device.delivery.handlers import Handler, Handlers
from oddwatch.device.delivery.link import Closed, ConnectError, Heard, Incoming, Link, LoginError, connect
from oddwatch.device.delivery.outbox import Outbox, as_bytes
from oddwatch.device.delivery.sender import Item, Refusals, Sender
from oddwatch.device.delivery.trials import Trials
from oddwatch.edge.errors import InputError

__all__ = ["Broker", "Handler", "Publisher", "parse_broker"]

log = logging.getLogger(__name__)

_RETRY_S = 0.1, 5.0
_TICK_S = 1.0
_SURE_BYTES = 512
"""A payload that any broker is taken to accept."""


class Publisher:
    """Sends `outbox` to `broker`. Any thread may call any method, and only `round_trip` and `close` wait.

    Each connection makes the subscriptions, then sends the backlog, the retained values, and last `online` on
    `status_topic`, whose will is `offline`. So `retain` the first values before `start`, and no value left by
    an earlier run shows as current. With no `status_topic` it is a plain client.
    """

    def __init__(self, broker: Broker, status_topic: str | None, outbox: Outbox | None = None) -> None:
        self._broker = broker
        self._status_topic = status_topic
        self._outbox = Outbox(None) if outbox is None else outbox
        self._refusals = Refusals(self._outbox)
        self._trials = Trials(broker, self._refusals)
        self._handlers = Handlers()
        # Processes that shared an id would throw each other off the broker.
        self._identity = f"oddwatch{secrets.token_hex(7)}"
        self._inbox: queue.SimpleQueue[Heard | None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._sender: Sender | None = None
        self._retained: dict[str, bytes] = {}
        self._finishing = self._parted = False
        self._abandoned = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def connected(self) -> bool:
        """Whether there is a connection now."""
        return self._sender is not None

    @property
    def refused(self) -> int:
        """How many messages of any kind the broker is known to have turned down."""
        return self._refusals.count

    def start(self, *, must_connect: bool = True) -> None:
        """Connect. A refused login raises InputError, and with `must_connect` so does any other failure."""
        try:
            self._begin(self._connect())
        except LoginError:
            raise InputError(
                f"The broker at {self._broker} refused the login: check USER and PASSWORD in "
                f"{self._broker.url.scheme}://USER:PASSWORD@HOST:PORT."
            ) from None
        except ConnectError as error:
            if must_connect:
                raise InputError(
                    f"Cannot reach an MQTT broker at {self._broker} ({error}): {error.remedy}."
                ) from None
        self._handlers.start()
        self._trials.start()
        self._thread = threading.Thread(target=self._work, name="mqtt", daemon=True)
        self._thread.start()

    def retain(self, topic: str, payload: str | bytes) -> None:
        """Set a retained value. It is not stored, and the latest is sent again on every connection."""
        with self._lock:
            self._retained[topic] = as_bytes(payload)
            self._add(Item(topic, as_bytes(payload), retain=True))

    def resend(self) -> None:
        """Send every retained value again."""
        with self._lock:
            for topic, payload in self._retained.items():
                self._add(Item(topic, payload, retain=True))
            self._say(b"online")

    def send_now(self, topic: str, payload: str | bytes, retain: bool = False) -> bool:
        """Send on this connection or never. False if there is none, or the message is known to be too big."""
        item = Item(topic, as_bytes(payload), retain)
        with self._lock:
            if (sender := self._sender) is None:
                return False
            if not sender.link.fits(topic, as_bytes(payload)):
                self._refusals.note(item, f"{item.size} bytes are over its size limit")
                return False
            untried = item.size > max(_SURE_BYTES, sender.largest, self._trials.largest)
            if not sender.link.reports_refusals and (untried or self._trials.holds(topic)):
                return self._trials.add(item)
            self._add(item)
            return True

    def subscribe(self, topic: str, handler: Handler) -> None:
        """Call `handler(payload, retained, topic)` for each message on `topic`, which may have wildcards.

        Handlers run one at a time on a thread of their own. What they raise is logged.
        """
        with self._lock:
            self._handlers.add(topic, handler)
            self._add(Item(topic))

    def round_trip(self, topic: str, timeout_s: float) -> float:
        """The seconds that a test message on `topic` takes to come back. Raise InputError if it does not."""
        token, back = secrets.token_hex(8).encode(), threading.Event()

        def listen(payload: bytes, _retained: bool, _topic: str) -> None:
            if payload == token:
                back.set()

        began = time.monotonic()
        self.subscribe(topic, listen)
        try:
            if not self.send_now(topic, token):
                raise InputError(f"Lost the broker at {self._broker}: check that it is running.")
            if not back.wait(timeout_s):
                raise InputError(
                    f"A test message did not come back from {self._broker} in {timeout_s:g} s: "
                    f"let this user read and write {topic}."
                )
            return time.monotonic() - began
        finally:
            self._handlers.remove(topic, listen)

    def close(self, give_up: Callable[[], bool]) -> None:
        """Wait until all is acknowledged or set aside, or until `give_up()`. Say `offline`, and hang up."""
        if self._thread is None:
            return
        self._finishing = True
        self._inbox.put(None)
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.05)
        self._abandoned.set()
        self._inbox.put(None)
        self._thread.join(1.0)
        self._trials.stop()
        self._handlers.stop()
        self._outbox.flush()
        if left := self._outbox.backlog + self._outbox.set_aside:
            log.warning("%d event messages were not acknowledged by %s.", left, self._broker)

    def _connect(self) -> Link:
        return connect(self._broker, self._identity, self._status_topic, self._inbox.put)

    def _begin(self, link: Link) -> None:
        with self._lock:
            self._sender = Sender(link, self._refusals)
            self._parted = False
            for topic in *self._handlers.topics(), *filter(None, [self._status_topic]):
                self._add(Item(topic))
            self._outbox.on_put = lambda: self._inbox.put(None)
            self._sender.collect()
            self.resend()

    def _add(self, item: Item) -> None:
        with self._lock:
            if self._sender is not None and not self._parted:
                if item.payload is not None:
                    self._sender.collect()
                self._sender.add(item)
                self._inbox.put(None)

    def _say(self, status: bytes) -> None:
        if self._status_topic is not None:
            self._add(Item(self._status_topic, status, retain=True))

    def _work(self) -> None:
        retry_s, last_cause = _RETRY_S[0], ""
        while not self._abandoned.is_set():
            if (sender := self._sender) is not None:
                began = time.monotonic()
                if self._serve(sender):
                    return
                log.warning("Lost the broker at %s; keeping events until it is back.", self._broker)
                if sender.largest or time.monotonic() > began + _RETRY_S[1]:
                    retry_s = _RETRY_S[0]
            if (self._finishing and self._status_topic is None and not self._outbox.backlog) or (
                self._abandoned.wait(retry_s)
            ):
                return
            retry_s = min(2 * retry_s, _RETRY_S[1])
            self._outbox.flush()
            try:
                self._begin(self._connect())
                log.info("Connected to the broker at %s.", self._broker)
                last_cause = ""
            except (ConnectError, InputError) as error:
                if str(error) != last_cause:
                    log.warning("Cannot reach the broker at %s (%s); trying again.", self._broker, error)
                last_cause = str(error)
        if self._sender is not None:
            self._serve(self._sender)

    def _serve(self, sender: Sender) -> bool:
        """Drive one connection for as long as it lasts. Return whether the work is over."""
        tick_at = 0.0
        try:
            while not self._abandoned.is_set():
                if time.monotonic() >= tick_at:
                    tick_at = time.monotonic() + _TICK_S
                    self._outbox.flush()
                    self._trials.retry_if_due()
                    with self._lock:
                        if not sender.check():
                            return False
                with self._lock:
                    sender.collect()
                    sender.send()
                    if self._finishing and sender.idle and not self._trials.busy:
                        if self._parted or self._status_topic is None:
                            return True
                        self._say(b"offline")
                        self._parted = True
                heard = None
                with suppress(queue.Empty):
                    heard = self._inbox.get(timeout=0.05 if self._finishing else _TICK_S)
                if heard is not None and heard.link is sender.link and not self._hear(sender, heard):
                    return False
            if self._status_topic is not None:
                sender.link.abandon(self._status_topic)
            return True
        finally:
            with self._lock:
                self._sender = None
                self._outbox.on_put = lambda: None
            sender.link.close()

    def _hear(self, sender: Sender, heard: Heard) -> bool:
        """Return whether the connection is still up."""
        with self._lock:
            if isinstance(heard, Closed):
                sender.blame()
                return False
            sender.hear(heard)
            if isinstance(heard, Incoming):
                self._handlers.deliver(heard.topic, heard.payload, heard.retained)
                # The will of a connection that died unnoticed, as in a power cut, can come after `online`.
                if (heard.topic, heard.payload, heard.retained) == (self._status_topic, b"offline", False):
                    self._say(b"online")
            return True
