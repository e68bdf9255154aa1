"""A device's link to its broker: everything at QoS 1 if it has that, in order, across lost connections."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable

from oddwatch.device.delivery.broker import Broker, check_client_id, parse_broker
from oddwatch.device.delivery.connection import ClientId, Features, Outgoing, connect
from oddwatch.device.delivery.failures import ConnectError, LoginError
from oddwatch.device.delivery.handlers import Handler, Handlers
from oddwatch.device.delivery.outbox_protocol import NoOutbox, Outbox
from oddwatch.device.delivery.refusals import Refusals
from oddwatch.device.delivery.session import Session
from oddwatch.edge.errors import InputError

__all__ = ["Broker", "Handler", "Publisher", "parse_broker"]

log = logging.getLogger(__name__)

REPEAT_S = 60.0
"""How often the retained values are sent to a broker that does not retain them."""

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5.0


class Publisher:
    """Sends `outbox` to `broker`. Any thread may call any method, and only `round_trip` and `close` wait.

    Each connection makes the subscriptions, then sends the backlog, the retained values, and last `online` on
    `status_topic`, whose will is `offline`. So `retain` the first values before `start`, and no value left by
    an earlier run shows as current. With no `status_topic` it is a plain client.

    A `client_id` is used as it is, and for one connection at a time: the broker may allow no other id.
    """

    def __init__(
        self,
        broker: Broker,
        status_topic: str | None,
        outbox: Outbox | None = None,
        *,
        client_id: str | None = None,
    ) -> None:
        self._broker, self._status_topic = broker, status_topic
        self._outbox = NoOutbox() if outbox is None else outbox
        self._client_id = ClientId.random() if client_id is None else ClientId(check_client_id(client_id))
        self._refusals = Refusals(self._outbox)
        self._handlers = Handlers()
        self._features = Features()
        self._retained: dict[str, bytes] = {}
        self._session: Session | None = None
        self.connections, self.connected_at = 0, -math.inf
        """How many connections there have been, and the monotonic time at which the latest began."""
        self._lock = threading.RLock()
        """Makes a new session get each retained value and subscription, and in order."""
        self._finishing = False
        self._abandoned = threading.Event()
        self._thread = threading.Thread(target=self._work, name="mqtt", daemon=True)

    @property
    def connected(self) -> bool:
        """Whether there is a connection now."""
        return self._session is not None

    @property
    def refused(self) -> int:
        """How many messages of any kind the broker is known to have turned down."""
        return self._refusals.count

    def start(self, *, must_connect: bool = True) -> None:
        """Connect. A refused login raises InputError, and with `must_connect` so does any other failure."""
        try:
            self._connect()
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
        self._outbox.on_put = self._wake
        self._thread.start()

    def retain(self, topic: str, payload: str | bytes) -> None:
        """Set a retained value. It is not stored, and the latest is sent again on every connection."""
        with self._lock:
            self._retained[topic] = _as_bytes(payload)
            self.send_now(topic, payload, retain=True)

    def resend(self) -> None:
        """Send every retained value again."""
        with self._lock:
            for topic, payload in self._retained.items():
                self.send_now(topic, payload, retain=True)
            if self._status_topic is not None:
                self.send_now(self._status_topic, "online", retain=True)

    def send_now(self, topic: str, payload: str | bytes, retain: bool = False) -> bool:
        """Send on this connection or never. False if there is none."""
        with self._lock:  # On a new connection, nothing overtakes the retained values and `online`.
            return self._post(Outgoing(topic, _as_bytes(payload), retain))

    def subscribe(self, topic: str, handler: Handler, most_bytes: float = math.inf) -> None:
        """Call `handler(payload, retained, topic)` for each message on `topic`, which may have wildcards.

        Handlers run one at a time on a thread of their own. What they raise is logged. A payload over
        `most_bytes` is dropped before it can wait for them.
        """
        with self._lock:
            self._handlers.add(topic, handler, most_bytes)
            self._post(Outgoing(topic))

    def round_trip(self, topic: str, timeout_s: float) -> float:
        """The seconds that a test message on `topic` takes to come back. Raise InputError if it does not."""
        token, back = secrets.token_hex(8).encode(), threading.Event()
        began = time.monotonic()
        self.subscribe(topic, lambda payload, *_: back.set() if payload == token else None)
        if not self.send_now(topic, token):
            raise InputError(f"Lost the broker at {self._broker}: check that it is running.")
        if not back.wait(timeout_s):
            raise InputError(
                f"A test message did not come back from {self._broker} in {timeout_s:g} s: "
                f"let this user read and write {topic}."
            )
        return time.monotonic() - began

    def close(self, give_up: Callable[[], bool]) -> None:
        """Wait until all is acknowledged or set aside, or until `give_up()`. Say `offline`, and hang up."""
        if self._thread.ident is None:
            return
        self._finishing = True
        self._wake()
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.05)
        self._abandoned.set()
        self._wake()
        self._thread.join(1.0)
        self._handlers.stop()
        self._outbox.flush()
        if left := self._outbox.backlog + self._outbox.set_aside:
            log.warning("%d event messages were not acknowledged by %s.", left, self._broker)

    def _wake(self) -> None:
        self._post(None)

    def _post(self, message: Outgoing | None) -> bool:
        """Hand `message` to the connection's thread, if there is a connection."""
        if session := self._session:
            session.connection.inbox.put(message)
        return session is not None

    def _connect(self) -> None:
        connection = connect(self._broker, self._client_id, self._status_topic)
        if self._status_topic is not None:
            self._note_features(connection.features)
        with self._lock:
            self.connected_at = time.monotonic()
            self.connections += 1
            self._session = Session(
                connection, self._outbox, self._refusals, self._handlers, self._status_topic, self._retained
            )
            self.resend()
            self._wake()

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
        self._features = features

    def _work(self) -> None:
        pause_s, last_cause = _SHORTEST_PAUSE_S, ""
        while True:
            if session := self._session:
                began = time.monotonic()
                if self._serve(session):
                    return
                hint = " If this repeats, check that no other client has this client id."
                hint = hint if self._client_id.exact else ""
                log.warning("Lost the broker at %s; keeping events until it is back.%s", self._broker, hint)
                if session.sender.largest or time.monotonic() > began + _LONGEST_PAUSE_S:
                    pause_s = _SHORTEST_PAUSE_S
            nothing_left = self._finishing and self._status_topic is None and not self._outbox.backlog
            if nothing_left or self._abandoned.wait(pause_s):
                return
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            self._outbox.flush()
            try:
                self._connect()
                log.info("Connected to the broker at %s.", self._broker)
                last_cause = ""
            except (ConnectError, InputError) as error:
                if str(error) != last_cause:
                    hint = f" If this lasts, {error.remedy}." if isinstance(error, ConnectError) else ""
                    log.warning(
                        "Cannot reach the broker at %s (%s); trying again.%s", self._broker, error, hint
                    )
                last_cause = str(error)

    def _serve(self, session: Session) -> bool:
        """Drive one connection for as long as it lasts. Return whether the work is over."""
        repeat_at = time.monotonic() + REPEAT_S
        try:
            while not (session.finished or self._abandoned.is_set()):
                if not self._features.retain and time.monotonic() > repeat_at:
                    repeat_at = time.monotonic() + REPEAT_S
                    self.resend()
                if not session.step(self._finishing):
                    return False
            if self._status_topic is not None and not session.finished:
                session.connection.abandon(self._status_topic)
            return True
        finally:
            self._session = None
            session.connection.close()


def _as_bytes(payload: str | bytes) -> bytes:
    return payload.encode() if isinstance(payload, str) else payload
