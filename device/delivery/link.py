"""One connection to a broker. It is never reopened, so paho's own queue never sends anything again."""

import queue
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.device.delivery.broker import Broker

ANSWER_S = 5.0
"""How long a working broker may take to answer."""

_VERSION_5_ANSWER_S = 1.0
_KEEPALIVE_S = 20
_WINDOW = 20
_MAX_PACKET = 2**28 - 1
_LOGIN_REFUSED = "Bad user name or password", "Not authorized"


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


class ConnectError(Exception):
    """Says in a few words why the broker cannot be used."""

    remedy = "check the scheme, host and port, and that the broker is running"


class LoginError(ConnectError):
    """The broker turned down the user or password."""


class _CertificateError(ConnectError):
    remedy = "use the host name that is on its certificate, and give its authority as ca_file"


class _SilentTlsError(ConnectError):
    remedy = "check the scheme and port, and whether the broker wants a cert_file and key_file"


class Link:
    """Passes all that it hears to `tell`, on the network thread."""

    def __init__(
        self, broker: Broker, identity: str, protocol: MQTTProtocolVersion, tell: Callable[[Heard], None]
    ) -> None:
        self.reports_refusals = protocol == MQTTProtocolVersion.MQTTv5
        """Only MQTT 5 states its size limit, and tells a refusal from a success."""
        self.window = _WINDOW
        """How many messages may be unacknowledged."""
        self._max_packet = _MAX_PACKET
        self._broker = broker
        self._tell = tell
        self._greeting: queue.SimpleQueue[tuple[ReasonCode | None, Properties | None]] = queue.SimpleQueue()
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            f"{identity}{protocol.value}",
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
        client.on_subscribe = lambda _c, _d, mid, codes, _p: tell(Answer(self, mid, codes[0]))
        client.on_message = lambda _c, _d, message: self._on_message(message)
        client.on_disconnect = lambda *_: self._on_close()

    def open(self, user: str | None, password: str | None, will_topic: str | None) -> ReasonCode | None:
        """Connect, and return the broker's answer if it gives one."""
        self._client.username_pw_set(user, password)
        if will_topic is not None:
            self._client.will_set(will_topic, "offline", qos=1, retain=True)
        began = time.monotonic()
        try:
            self._client.connect(self._broker.url.host, self._broker.port, _KEEPALIVE_S)
            if (stream := self._client.socket()) is None:
                return None
            # Nagle's algorithm would hold a message back for up to 40 ms behind the one before.
            with socket.fromfd(stream.fileno(), socket.AF_INET, socket.SOCK_STREAM) as twin:
                twin.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except ssl.SSLCertVerificationError as error:
            raise _CertificateError(f"its certificate is not trusted: {error.verify_message}") from None
        except OSError as error:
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
        self._max_packet = getattr(limits, "MaximumPacketSize", _MAX_PACKET)
        self.window = min(_WINDOW, getattr(limits, "ReceiveMaximum", _WINDOW))
        return code

    def fits(self, topic: str, payload: bytes) -> bool:
        """Whether the message is within the size limit that the broker stated, which paho ignores."""
        body = 2 + len(topic.encode()) + 2 + 1 + len(payload)
        return 1 + (body.bit_length() + 6) // 7 + body <= self._max_packet

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> int:
        """Send at QoS 1, and return the `mid` of the answer."""
        return self._client.publish(topic, payload, qos=1, retain=retain).mid

    def abandon(self, will_topic: str) -> None:
        """Say `offline` at QoS 0, which does not wait behind unacknowledged messages."""
        self._client.publish(will_topic, b"offline", retain=True)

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
        client.on_message = client.on_disconnect = None

    def _on_message(self, message: MQTTMessage) -> None:
        with suppress(UnicodeError):
            self._tell(Incoming(self, message.topic, bytes(message.payload), bool(message.retain)))

    def _on_close(self) -> None:
        self._greeting.put((None, None))
        self._tell(Closed(self))


def connect(broker: Broker, identity: str, will_topic: str | None, tell: Callable[[Heard], None]) -> Link:
    """Connect on MQTT 5 or else 3.1.1, or raise ConnectError."""
    for user, password in broker.logins():
        for protocol in MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311:
            link = Link(broker, identity, protocol, tell)
            code = link.open(user, password, will_topic)
            if code is not None and not code.is_failure:
                return link
            link.close()
            if str(code) in _LOGIN_REFUSED:
                break
        else:
            if code is None:
                raise (_SilentTlsError if broker.encrypted else ConnectError)("no MQTT answer")
            raise ConnectError(str(code))
    raise LoginError("the login was refused")
