"""One connection to a broker. It is never reopened, so paho's own queue never sends anything again."""

import queue
import secrets
import socket
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.device.delivery.broker import Broker
from oddwatch.device.delivery.failures import ConnectError, LoginError, turned_away, unreachable
from oddwatch.device.delivery.outbox_protocol import Entry
from oddwatch.edge.errors import InputError

ANSWER_S = 5.0
"""How long a working broker may take to answer."""
STALLED_S = 120.0
"""How long an acknowledgement is awaited on a connection that stays up."""

_VERSION_5_ANSWER_S = 1.0
_KEEPALIVE_S = 20
_WINDOW = 20
_MAX_PACKET = 2**28 - 1
_LOGIN_REFUSED = "Bad user name or password", "Not authorized"
_WILL_REFUSED = "Retain not supported", "QoS not supported"
_SUCCESS = ReasonCode(PacketTypes.PUBACK)

Login = tuple[str | None, str | None]


class ClientId(NamedTuple):
    """The owner's id, which is `exact`, or the stem of one that was made up."""

    text: str
    exact: bool = True

    @classmethod
    def random(cls) -> "ClientId":
        """Clients that share an id throw each other off the broker."""
        return cls(f"oddwatch{secrets.token_hex(7)}", exact=False)


class Features(NamedTuple):
    """The highest QoS that is used with a broker, and whether it retains messages."""

    qos: int = 1
    retain: bool = True


_BEST_FIRST = Features(1, True), Features(0, True), Features(1, False), Features(0, False)


@dataclass(slots=True, eq=False)
class Outgoing:
    """A message to send or, with no payload, a subscription to make. An event has its `entry`."""

    topic: str
    payload: bytes | None = None
    retain: bool = False
    entry: Entry | None = None
    sent_at: float = 0.0

    @property
    def size(self) -> int:
        """The payload's bytes, and -1 for a subscription."""
        return -1 if self.payload is None else len(self.payload)

    @property
    def key(self) -> tuple[str, bytes | None]:
        """Tells the same message on another connection."""
        return self.topic, self.payload


class Incoming(NamedTuple):
    """A message on a subscribed topic."""

    topic: str
    payload: bytes
    retained: bool


class Answer(NamedTuple):
    """The broker's answer to the message or subscription numbered `mid`."""

    mid: int
    code: ReasonCode


class Closed:
    """The connection has ended."""


class _DirectClient(Client):
    def _get_proxy(self) -> None:
        """Where PySocks is installed, paho would send the login to any `mqtt_proxy` in the environment."""


class Connection:
    """Puts all that it hears in `inbox`. Other threads add what is to be sent, or None as a wake-up."""

    def __init__(self, broker: Broker, client_id: ClientId, login: Login, protocol: MQTTProtocolVersion):
        self.inbox: queue.SimpleQueue[Incoming | Answer | Closed | Outgoing | None] = queue.SimpleQueue()
        self.client_id = client_id
        self.reports_refusals = protocol == MQTTProtocolVersion.MQTTv5
        """Only MQTT 5 states its size limit, and tells a refusal from a success."""
        self.features = Features()
        self.hung_up = False
        """Whether the broker met the login by closing the connection."""
        self.window = _WINDOW
        """How many messages may be unacknowledged."""
        self._max_packet = _MAX_PACKET
        self._broker, self._login, self._protocol = broker, login, protocol
        self._greeting: queue.SimpleQueue[tuple[ReasonCode | None, Properties | None]] = queue.SimpleQueue()
        self._client = client = _DirectClient(
            CallbackAPIVersion.VERSION2,
            client_id.text if client_id.exact else f"{client_id.text}{protocol.value}",
            protocol=protocol,
            transport="websockets" if broker.websockets else "tcp",
            reconnect_on_failure=False,
        )
        client.username_pw_set(*login)
        if broker.websockets:
            client.ws_set_options(broker.url.tail or "/mqtt")
        if broker.encrypted:
            client.tls_set_context(broker.tls_context())
        # Callbacks only hand over: they run under paho's locks, and an exception would kill its thread.
        client.on_connect = lambda _c, _d, _flags, code, limits: self._greeting.put((code, limits))
        client.on_publish = lambda _c, _d, mid, code, _p: self.inbox.put(Answer(mid, code))
        client.on_subscribe = lambda _c, _d, mid, codes, _p: self._on_subscribe(mid, codes[0])
        client.on_unsubscribe = lambda _c, _d, mid, _codes, _p: self.inbox.put(Answer(mid, _SUCCESS))
        client.on_message = lambda _c, _d, message: self._on_message(message)
        client.on_disconnect = lambda *_: self._on_close()

    def open(self, will_topic: str | None, features: Features) -> ReasonCode | None:
        """Connect, and return the broker's answer if it gives one."""
        if will_topic is not None:
            self._client.will_set(will_topic, "offline", features.qos, features.retain)
        began = time.monotonic()
        try:
            self._client.connect(self._broker.url.host, self._broker.port, _KEEPALIVE_S)
            if (stream := self._client.socket()) is None:
                return None
            # Nagle's algorithm would hold a message back for up to 40 ms behind the one before.
            with socket.fromfd(stream.fileno(), socket.AF_INET, socket.SOCK_STREAM) as twin:
                twin.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, UnicodeError) as error:
            raise unreachable(self._broker, error) from None
        self._client.loop_start()
        # Some old brokers never answer version 5. A slow network shows in the time taken so far.
        brief_s = _VERSION_5_ANSWER_S + 3 * (time.monotonic() - began)
        try:
            code, limits = self._greeting.get(timeout=brief_s if self.reports_refusals else ANSWER_S)
        except queue.Empty:
            return None
        self.hung_up = code is None
        self.features = Features(
            min(features.qos, getattr(limits, "MaximumQoS", 1)),
            features.retain and bool(getattr(limits, "RetainAvailable", True)),
        )
        self._max_packet = getattr(limits, "MaximumPacketSize", _MAX_PACKET)
        self.window = min(_WINDOW, getattr(limits, "ReceiveMaximum", _WINDOW))
        return code

    def fits(self, message: Outgoing) -> bool:
        """Whether `message` is within the size limit that the broker stated, which paho ignores."""
        body = 2 + len(message.topic.encode()) + 2 + 1 + message.size
        return 1 + (body.bit_length() + 6) // 7 + body <= self._max_packet

    def send(self, message: Outgoing) -> int:
        """Subscribe, or publish at the best QoS there is. Return the `mid` of the answer."""
        if message.payload is None:
            return self._client.subscribe(message.topic, qos=1)[1] or 0
        retain = message.retain and self.features.retain
        mid = self._client.publish(message.topic, message.payload, self.features.qos, retain).mid
        if self.features.qos:
            return mid
        # QoS 0 has no answer. A broker reads in order, so its answer to a request that changes nothing
        # shows that it has read the message, though not that it took it.
        return self._client.unsubscribe(f"{message.topic}/none")[1] or 0

    def probe(self, message: Outgoing) -> bool | None:
        """Send `message` on a throwaway connection with no will, where a hang-up does no harm.

        Return whether the broker answered, or None if there can be no such connection.
        """
        if self.client_id.exact:
            return None
        with (
            suppress(ConnectError, InputError, queue.Empty),
            closing(Connection(self._broker, ClientId.random(), self._login, self._protocol)) as other,
        ):
            if _accepted(other.open(None, self.features)):
                mid = other.send(message)
                while isinstance(heard := other.inbox.get(timeout=STALLED_S), Answer) and heard.mid != mid:
                    pass
                return isinstance(heard, Answer)
        return None

    def abandon(self, will_topic: str) -> None:
        """Say `offline` at QoS 0, which does not wait behind unacknowledged messages."""
        self._client.publish(will_topic, b"offline", retain=self.features.retain)

    def close(self) -> None:
        """Disconnect cleanly, which cancels the will."""
        self._client.disconnect()
        self._client.loop_stop()
        # The callbacks form a cycle, which would keep paho's sockets open until a garbage collection.
        client = self._client
        client.on_connect = client.on_publish = client.on_subscribe = None
        client.on_message = client.on_disconnect = client.on_unsubscribe = None

    def _on_subscribe(self, mid: int, code: ReasonCode) -> None:
        # On 3.1.1, the QoS that is granted is all that a client without a will learns of the limit.
        if not self.reports_refusals and code.value == 0:
            self.features = self.features._replace(qos=0)
        self.inbox.put(Answer(mid, code))

    def _on_message(self, message: MQTTMessage) -> None:
        with suppress(UnicodeError):
            self.inbox.put(Incoming(message.topic, bytes(message.payload), bool(message.retain)))

    def _on_close(self) -> None:
        self._greeting.put((None, None))
        self.inbox.put(Closed())


def _accepted(code: ReasonCode | None) -> bool:
    return code is not None and not code.is_failure


def connect(broker: Broker, client_id: ClientId, will_topic: str | None) -> Connection:
    """Connect on MQTT 5 or else 3.1.1, with the best will that the broker takes, or raise ConnectError."""

    def attempt(login: Login, protocol: MQTTProtocolVersion) -> Connection | ReasonCode | None:
        for features in _BEST_FIRST if will_topic else _BEST_FIRST[:1]:
            connection = Connection(broker, client_id, login, protocol)
            if _accepted(code := connection.open(will_topic, features)):
                return connection
            connection.close()
            if not (str(code) in _WILL_REFUSED or (connection.hung_up and not connection.reports_refusals)):
                break
        return code

    for login in broker.logins():
        refusal = None
        for protocol in MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311:
            outcome = attempt(login, protocol)
            if isinstance(outcome, Connection) and not outcome.reports_refusals and not all(outcome.features):
                # 3.1.1 refuses a will by hanging up, as a broker that is starting may. So ask twice.
                outcome.close()
                outcome = attempt(login, protocol)
            if isinstance(outcome, Connection):
                return outcome
            if str(outcome) in _LOGIN_REFUSED:
                break
            if refusal is None and str(outcome) != "Unsupported protocol version":
                refusal = outcome
        else:
            raise turned_away(broker, refusal)
    raise LoginError("the login was refused", "check the user, the password and the client id")
