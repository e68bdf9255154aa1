"""One connection to a broker. It is never reopened, so paho's own queue never sends anything again."""

import queue
import secrets
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.device.delivery.broker import Broker
from oddwatch.device.delivery.failures import (
    ConnectError,
    LoginError,
    failed_handshake,
    turned_away,
    untrusted,
)

ANSWER_S = 5.0
"""How long a working broker may take to answer."""

_VERSION_5_ANSWER_S = 1.0
_KEEPALIVE_S = 20
_WINDOW = 20
_MAX_PACKET = 2**28 - 1
_LOGIN_REFUSED = "Bad user name or password", "Not authorized"
_WILL_REFUSED = "Retain not supported", "QoS not supported"
_SUCCESS = ReasonCode(PacketTypes.PUBACK)


class Identity(NamedTuple):
    """A client id: the owner's, which is `exact`, or the stem of one that was made up."""

    text: str
    exact: bool

    @classmethod
    def of(cls, client_id: str | None) -> "Identity":
        """`client_id`, or a random one, since clients that share an id throw each other off the broker."""
        return cls(client_id or f"oddwatch{secrets.token_hex(7)}", client_id is not None)


class Features(NamedTuple):
    """The highest QoS that is used with a broker, and whether it retains messages."""

    qos: int = 1
    retain: bool = True


ALL_FEATURES = Features()
_BEST_FIRST = ALL_FEATURES, Features(0, True), Features(1, False), Features(0, False)


class Answer(NamedTuple):
    """The broker's answer to the publication or subscription numbered `mid`."""

    link: "Link"
    mid: int
    code: ReasonCode


class Incoming(NamedTuple):
    """A message on a subscribed topic."""

    link: "Link"
    topic: str
    payload: bytes
    retained: bool


class Closed(NamedTuple):
    """The connection has ended."""

    link: "Link"


Heard = Answer | Incoming | Closed


class _DirectClient(Client):
    def _get_proxy(self) -> None:
        """Where PySocks is installed, paho would send the login to any `mqtt_proxy` in the environment."""


class Link:
    """Passes all that it hears to `tell`, on the network thread."""

    def __init__(
        self, broker: Broker, identity: Identity, protocol: MQTTProtocolVersion, tell: Callable[[Heard], None]
    ) -> None:
        self.reports_refusals = protocol == MQTTProtocolVersion.MQTTv5
        """Only MQTT 5 states its size limit, and tells a refusal from a success."""
        self.features = ALL_FEATURES
        self.hung_up = False
        """Whether the broker met the login by closing the connection."""
        self.window = _WINDOW
        """How many messages may be unacknowledged."""
        self._max_packet = _MAX_PACKET
        self._broker = broker
        self._tell = tell
        self._greeting: queue.SimpleQueue[tuple[ReasonCode | None, Properties | None]] = queue.SimpleQueue()
        self._client = client = _DirectClient(
            CallbackAPIVersion.VERSION2,
            identity.text if identity.exact else f"{identity.text}{protocol.value}",
            protocol=protocol,
            transport="websockets" if broker.websockets else "tcp",
            reconnect_on_failure=False,
        )
        if broker.websockets:
            client.ws_set_options(broker.url.tail or "/mqtt")
        if broker.encrypted:
            client.tls_set_context(broker.tls_context())
        # Callbacks only hand over: they run under paho's locks, and an exception would kill its thread.
        client.on_connect = lambda _c, _d, _flags, code, limits: self._greeting.put((code, limits))
        client.on_publish = lambda _c, _d, mid, code, _p: tell(Answer(self, mid, code))
        client.on_subscribe = lambda _c, _d, mid, codes, _p: self._on_subscribe(mid, codes[0])
        client.on_unsubscribe = lambda _c, _d, mid, _codes, _p: tell(Answer(self, mid, _SUCCESS))
        client.on_message = lambda _c, _d, message: self._on_message(message)
        client.on_disconnect = lambda *_: self._on_close()

    def open(
        self, user: str | None, password: str | None, will_topic: str | None, features: Features
    ) -> ReasonCode | None:
        """Connect, and return the broker's answer if it gives one."""
        self._client.username_pw_set(user, password)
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
        except ssl.SSLCertVerificationError as error:
            raise untrusted(self._broker, error) from None
        except OSError as error:
            if self._broker.encrypted and isinstance(error, ssl.SSLError | ConnectionResetError):
                raise failed_handshake(error) from None
            raise ConnectError(error.strerror or str(error)) from None
        except UnicodeError:
            raise ConnectError("not a host name") from None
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

    def fits(self, topic: str, payload: bytes) -> bool:
        """Whether the message is within the size limit that the broker stated, which paho ignores."""
        body = 2 + len(topic.encode()) + 2 + 1 + len(payload)
        return 1 + (body.bit_length() + 6) // 7 + body <= self._max_packet

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> int:
        """Send at the best QoS there is, and return the `mid` of the answer."""
        mid = self._client.publish(topic, payload, self.features.qos, retain and self.features.retain).mid
        if self.features.qos:
            return mid
        # QoS 0 has no answer. A broker reads in order, so its answer to a request that changes nothing
        # shows that it has read the message, though not that it took it.
        return self._client.unsubscribe(f"{topic}/none")[1] or 0

    def abandon(self, will_topic: str) -> None:
        """Say `offline` at QoS 0, which does not wait behind unacknowledged messages."""
        self._client.publish(will_topic, b"offline", retain=self.features.retain)

    def subscribe(self, topic: str) -> int:
        """Subscribe at QoS 1, and return the `mid` of the answer."""
        return self._client.subscribe(topic, qos=1)[1] or 0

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
        self._tell(Answer(self, mid, code))

    def _on_message(self, message: MQTTMessage) -> None:
        with suppress(UnicodeError):
            self._tell(Incoming(self, message.topic, bytes(message.payload), bool(message.retain)))

    def _on_close(self) -> None:
        self._greeting.put((None, None))
        self._tell(Closed(self))


def connect(
    broker: Broker,
    identity: Identity,
    will_topic: str | None,
    tell: Callable[[Heard], None],
    at_most: Features = ALL_FEATURES,
) -> Link:
    """Connect on MQTT 5 or else 3.1.1, with the best will that the broker takes, or raise ConnectError."""

    def attempt(
        login: tuple[str | None, str | None], protocol: MQTTProtocolVersion
    ) -> Link | ReasonCode | None:
        doubtful: set[Features] = set()
        choices = list(_BEST_FIRST) if will_topic else [at_most]
        while choices:
            link, features = Link(broker, identity, protocol, tell), choices.pop(0)
            code = link.open(*login, will_topic, features)
            if code is not None and not code.is_failure:
                if link.reports_refusals or features in (at_most, *doubtful):
                    return link
                # 3.1.1 refuses a will by hanging up, as a broker that is starting may. So ask twice.
                doubtful.add(features)
                choices = list(_BEST_FIRST)
            elif not (str(code) in _WILL_REFUSED or (link.hung_up and not link.reports_refusals)):
                choices.clear()
            link.close()
        return code

    for login in broker.logins():
        refusal = None
        for protocol in MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311:
            outcome = attempt(login, protocol)
            if isinstance(outcome, Link):
                return outcome
            if str(outcome) in _LOGIN_REFUSED:
                break
            if refusal is None and str(outcome) != "Unsupported protocol version":
                refusal = outcome
        else:
            raise turned_away(broker, refusal)
    raise LoginError("the login was refused", "check the user, the password and the client id")
