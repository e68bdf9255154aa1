"""A device's link to its broker: everything at QoS 1 if it has that, in order, across lost connections."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from oddwatch.device.delivery.broker import Broker, check_client_id, parse_broker
from oddwatch.device.delivery.failures import ConnectError, LoginError
from oddwatch.device.delivery.handlers import Handler, Handlers
from oddwatch.device.delivery.link import (
    ALL_FEATURES,
    Closed,
    Features,
    Heard,
    Identity,
    Incoming,
    Link,
    connect,
)
from oddwatch.device.delivery.outbox_protocol import NoOutbox, Outbox
from oddwatch.device.delivery.roll_call import Response, RollCall
from oddwatch.device.delivery.sender import Item, Refusals, Sender
from oddwatch.device.delivery.trials import Trials
from oddwatch.edge.errors import InputError

__all__ = ["Broker", "Handler", "Publisher", "parse_broker"]

log = logging.getLogger(__name__)

REPEAT_S = 60.0
"""How often the retained values are sent to a broker that does not retain them."""

_RETRY_S = 0.1, 5.0
_TICK_S = 1.0
_SURE_BYTES = 512
"""A payload that any broker is taken to accept."""


def as_bytes(payload: str | bytes) -> bytes:
    """Text as UTF-8."""
    return payload.encode() if isinstance(payload, str) else payload


class Publisher:
    """Sends `outbox` to `broker`. Any thread may call any method, and only `round_trip` and `close` wait.

    Each connection makes the subscriptions, then sends the backlog, the retained values, and last `online` on
    `status_topic`, whose will is `offline`. So `retain` the first values before `start`, and no value left by
    an earlier run shows as current. With no `status_topic` it is a plain client.

    A `client_id` is used as it is, and then no second connection is made: the broker may allow no other id.
    """

    def __init__(
        self,
        broker: Broker,
        status_topic: str | None,
        outbox: Outbox | None = None,
        *,
        client_id: str | None = None,
    ) -> None:
        self._broker = broker
        self._status_topic = status_topic
        self._outbox = NoOutbox() if outbox is None else outbox
        self._refusals = Refusals(self._outbox)
        self._trials = Trials(broker, self._refusals)
        self._handlers = Handlers()
        self._identity = Identity.of(None if client_id is None else check_client_id(client_id))
        self._features = ALL_FEATURES
        self._roll_call: RollCall | None = None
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
                f"{self._broker.url.scheme}://USER:PASSWORD@HOST:PORT, and whether it wants a client id."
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
            has_spare = not (sender.link.reports_refusals or self._identity.exact)
            if has_spare and (untried or self._trials.holds(topic)):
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
            for topic in self._handlers.topics():
                self._add(Item(topic))
            if self._status_topic is not None:
                self._note_features(link.features)
                self._roll_call = RollCall(self._status_topic, self._retained)
                for topic in self._roll_call.subscriptions():
                    self._add(Item(topic))
                if not link.features.retain:
                    for topic in self._known_others():
                        self._add(Item(topic, b"offline", retain=True))
            self._outbox.on_put = lambda: self._inbox.put(None)
            self._sender.collect()
            self.resend()

    def _note_features(self, features: Features) -> None:
        if features.qos < self._features.qos:
            log.warning(
                "The broker at %s has no QoS 1. Each event is kept until it has come back from the broker, "
                "but a subscriber that is away misses it. In Mosquitto, remove max_qos.",
                self._broker,
            )
        if features.retain < self._features.retain:
            log.warning(
                "The broker at %s retains no messages, so a new subscriber waits up to %g s for the state. "
                "In Mosquitto, remove retain_available.",
                *(self._broker, REPEAT_S),
            )
        self._features = self._trials.features = features

    def _known_others(self) -> list[str]:
        """Store and return the health topics of other processes, for a broker that does not retain them."""
        key = f"#others/{self._status_topic}"
        topics = {*(self._outbox.recall(key) or "").splitlines()}
        topics.update(self._roll_call.others() if self._roll_call else ())
        others = sorted(topics - self._retained.keys())
        self._outbox.remember({key: "\n".join(others) or None})
        return others

    def _respond(self, sender: Sender, response: Response) -> None:
        if self._parted or self._status_topic is None:
            return
        for topic in response.absent:
            sender.add_first(Item(topic, b"offline", retain=True))
        if response.online and not sender.holds(self._status_topic):
            self._say(b"online")
        for topic in response.present:
            self._add(Item(topic, self._retained[topic], retain=True))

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
                hint = (
                    " If this repeats, check that no other client has this client id." * self._identity.exact
                )
                log.warning("Lost the broker at %s; keeping events until it is back.%s", self._broker, hint)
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
                    hint = f" If this lasts, {error.remedy}." if isinstance(error, ConnectError) else ""
                    log.warning(
                        "Cannot reach the broker at %s (%s); trying again.%s", self._broker, error, hint
                    )
                last_cause = str(error)
        if self._sender is not None:
            self._serve(self._sender)

    def _serve(self, sender: Sender) -> bool:
        """Drive one connection for as long as it lasts. Return whether the work is over."""
        tick_at, repeat_at = 0.0, time.monotonic() + REPEAT_S
        try:
            while not self._abandoned.is_set():
                if time.monotonic() >= tick_at:
                    tick_at = time.monotonic() + _TICK_S
                    self._outbox.flush()
                    if not self._identity.exact:
                        self._trials.retry_if_due()
                    with self._lock:
                        if not sender.check():
                            return False
                        if self._roll_call is not None:
                            self._respond(sender, self._roll_call.overdue())
                        if not self._features.retain:
                            self._known_others()
                            if tick_at > repeat_at:
                                repeat_at = tick_at + REPEAT_S
                                self.resend()
                with self._lock:
                    sender.collect()
                    if self._identity.exact and not self._parted:
                        self._trials.retry_on(sender)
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
                if self._roll_call is not None:
                    self._respond(sender, self._roll_call.hear(heard))
            return True
