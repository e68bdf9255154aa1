"""Publishing at QoS 1, in order, across lost connections."""

import logging
import queue
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.device.urls import Url, parse_url
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

MAX_BACKLOG = 50_000
"""Messages kept in memory while the broker is away. Past it, the oldest are dropped and counted."""

_IN_FLIGHT = 20
_ANSWER_S = 5.0
_KEEPALIVE_S = 20
_RETRY_S = 0.25, 5.0
_LOGIN_REFUSED = "Bad user name or password", "Not authorized"


def parse_broker(text: str) -> Url:
    """Parse the broker's URL, or raise InputError."""
    example = "mqtt://USER:PASSWORD@HOST:1883"
    url = parse_url(text, ["mqtt"], what="broker", example=example)
    if url.tail.strip("/"):
        raise InputError(f"The broker URL takes no path or query: write it as {example}.")
    return url


class _Message(NamedTuple):
    topic: str
    payload: str
    retain: bool


class _Reply(NamedTuple):
    """What one connection's network thread heard: CONNACK, PUBACK with its `mid`, or with no code a close."""

    client: Client
    code: ReasonCode | None
    mid: int | None = None


class _ConnectError(Exception):
    """Says in a few words why the broker cannot be used."""


class _LoginError(_ConnectError):
    pass


class Publisher:
    """One device's link to the broker. `status_topic` says `online` or, also as the last will, `offline`.

    One thread owns the backlog and makes a new client for each connection. paho's own queue could neither
    move between protocol versions nor leave out retained values that have gone stale.
    """

    def __init__(self, url: Url, status_topic: str) -> None:
        self.refused = 0
        """Messages that the broker turned down, which only MQTT 5 reveals."""
        self.dropped = 0
        self.connected = False
        self._url = url
        self._status_topic = status_topic
        self._inbox: queue.SimpleQueue[_Message | _Reply | None] = queue.SimpleQueue()
        self._backlog: deque[_Message] = deque()
        self._in_flight: dict[int, _Message] = {}
        self._retained = {status_topic: "online"}
        self._finishing = False
        self._abandoned = False
        self._thread: threading.Thread | None = None

    def start(self, *, must_connect: bool = True) -> None:
        """Connect. A refused login raises InputError, and with `must_connect` so does any other failure."""
        client = None
        try:
            client = self._connect()
        except _LoginError:
            raise InputError(
                f"The broker at {self._url} refused the login: check USER and PASSWORD in "
                "mqtt://USER:PASSWORD@HOST:PORT."
            ) from None
        except _ConnectError as error:
            if must_connect:
                raise InputError(
                    f"Cannot reach an MQTT broker at {self._url} ({error}): "
                    "check the host and port, and that the broker is running."
                ) from None
        self._thread = threading.Thread(target=self._work, args=(client,), name="mqtt", daemon=True)
        self._thread.start()

    def publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        """Queue a message, without waiting. The last retained value is sent again on every connection."""
        self._inbox.put(_Message(topic, payload, retain))

    def close(self, give_up: Callable[[], bool]) -> None:
        """Say `offline`, and wait until the broker has acknowledged everything or `give_up()`."""
        assert self._thread is not None
        self.publish(self._status_topic, "offline", retain=True)
        self._inbox.put(None)
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.1)
        if self._thread.is_alive():
            self._abandoned = True
            self._inbox.put(None)
            self._thread.join(1.0)
            waiting = [*self._in_flight.copy().values(), *self._backlog.copy()]
            if lost := sum(not message.retain for message in waiting):
                log.error("%d event messages were not acknowledged by %s.", lost, self._url)

    def _work(self, client: Client | None) -> None:
        retry_s, last_cause = _RETRY_S[0], ""
        while not self._abandoned:
            if client is not None:
                if self._send(client):
                    return
                log.warning("Lost the broker at %s; keeping events until it is back.", self._url)
                client, retry_s = None, _RETRY_S[0]
            self._next_reply(None, retry_s)
            try:
                client, last_cause = self._connect(), ""
                log.info("Connected to the broker at %s.", self._url)
            except _ConnectError as error:
                if str(error) != last_cause:
                    log.warning("Cannot reach the broker at %s (%s); trying again.", self._url, error)
                retry_s, last_cause = min(2 * retry_s, _RETRY_S[1]), str(error)

    def _connect(self) -> Client:
        for user, password in self._url.logins():
            for protocol in MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311:
                client, code = self._handshake(protocol, user, password)
                if code is not None and not code.is_failure:
                    self.connected = True
                    return client
                _hang_up(client)
                # An old broker either refuses version 5 or just closes the connection.
                if str(code) in _LOGIN_REFUSED:
                    break
            else:
                raise _ConnectError("no MQTT answer" if code is None else str(code))
        raise _LoginError("the login was refused")

    def _handshake(
        self, protocol: MQTTProtocolVersion, user: str | None, password: str | None
    ) -> tuple[Client, ReasonCode | None]:
        # Processes that shared an id would throw each other off the broker.
        identity = f"oddwatch{secrets.token_hex(7)}"
        client = Client(CallbackAPIVersion.VERSION2, identity, protocol=protocol, reconnect_on_failure=False)
        client.username_pw_set(user, password)
        client.will_set(self._status_topic, "offline", qos=1, retain=True)
        # Callbacks only hand over: they run under paho's locks, and an exception would kill its thread.
        tell = self._inbox.put
        client.on_connect = lambda sender, _data, _flags, code, _props: tell(_Reply(sender, code))
        client.on_publish = lambda sender, _data, mid, code, _props: tell(_Reply(sender, code, mid))
        client.on_disconnect = lambda sender, *_: tell(_Reply(sender, None))
        try:
            client.connect(self._url.host, self._url.port or 1883, _KEEPALIVE_S)
        except OSError as error:
            raise _ConnectError(error.strerror or "timed out") from None
        except UnicodeError:
            raise _ConnectError("not a host name") from None
        client.loop_start()
        reply = self._next_reply(client, _ANSWER_S)
        return client, None if reply is None else reply.code

    def _send(self, client: Client) -> bool:
        """Send for as long as the connection lasts. Return whether the work is over."""
        events = [message for message in (*self._in_flight.values(), *self._backlog) if not message.retain]
        current = [_Message(topic, payload, True) for topic, payload in self._retained.items()]
        # `online` goes before the backlog, and a parting `offline` after it.
        online = _Message(self._status_topic, "online", True)
        current.sort(key=lambda message: message.topic == self._status_topic)
        self._backlog = deque([online, *events, *(message for message in current if message != online)])
        self._in_flight = {}
        try:
            while not self._abandoned:
                while self._backlog and len(self._in_flight) < _IN_FLIGHT:
                    message = self._backlog.popleft()
                    sent = client.publish(message.topic, message.payload, qos=1, retain=message.retain)
                    self._in_flight[sent.mid] = message
                if self._finishing and not self._in_flight:
                    break
                reply = self._take(client, None)
                if reply is not None and reply.code is None:
                    return False
                if reply is not None and reply.code is not None and reply.mid in self._in_flight:
                    self._acknowledge(self._in_flight.pop(reply.mid), reply.code)
            return True
        finally:
            self.connected = False
            _hang_up(client)

    def _acknowledge(self, message: _Message, code: ReasonCode) -> None:
        if code.is_failure:
            self.refused += 1
            if self.refused.bit_count() == 1:
                log.error(
                    "The broker refused a message on %s (%s), %d so far.", message.topic, code, self.refused
                )

    def _next_reply(self, client: Client | None, timeout_s: float) -> _Reply | None:
        deadline = time.monotonic() + timeout_s
        while not self._abandoned and (left_s := deadline - time.monotonic()) > 0:
            if reply := self._take(client, left_s):
                return reply
        return None

    def _take(self, client: Client | None, timeout_s: float | None) -> _Reply | None:
        """Deal with one item of the inbox, and return it if it is a reply to `client`."""
        try:
            item = self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(item, _Reply):
            return item if item.client is client else None
        if item is None:
            self._finishing = True
            return None
        if item.retain:
            self._retained[item.topic] = item.payload
        if self.connected or not item.retain:
            self._backlog.append(item)
        if len(self._backlog) > MAX_BACKLOG:
            self._backlog.popleft()
            self.dropped += 1
            if self.dropped.bit_count() == 1:
                log.error("The backlog for the broker is full: %d messages dropped so far.", self.dropped)
        return None


def _hang_up(client: Client) -> None:
    client.disconnect()
    client.loop_stop()
