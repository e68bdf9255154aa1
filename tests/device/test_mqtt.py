import queue
import resource
import signal
import socket
import threading
import time
from contextlib import contextmanager

import pytest

from oddwatch.device.delivery import connection, mqtt, sender
from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.live.state import open_state
from oddwatch.edge.errors import InputError
from tests.servers import Amqtt, Certificates, Mosquitto, Subscriber, free_port, wait_for

STATUS, EVENTS, STATE = "oddwatch/pi/status", "oddwatch/pi/yard/events", "oddwatch/pi/yard/state"


def close(publisher, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    publisher.close(lambda: time.monotonic() > deadline)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def failing_disk():
    """No file of this process can be written to."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def outbox(tmp_path):
    with open_state(tmp_path / "state") as state:
        yield state.outbox


@pytest.fixture
def started(outbox):
    publishers = []

    def start(url, *, must_connect=True, status=STATUS, client_id=None, **options):
        publishers.append(Publisher(parse_broker(url, **options), status, outbox, client_id=client_id))
        publishers[-1].start(must_connect=must_connect)
        return publishers[-1]

    yield start
    for publisher in publishers:
        close(publisher, 0)


@pytest.fixture(params=["5", "3.1.1"])
def version(request, monkeypatch):
    """Mosquitto speaks both, so for 3.1.1 the attempt at 5 is made to go unanswered."""
    if request.param == "3.1.1":
        real = connection.Connection.open
        monkeypatch.setattr(
            connection.Connection, "open", lambda s, *args: None if s.reports_refusals else real(s, *args)
        )
    return request.param


@pytest.fixture
def may_connect(monkeypatch):
    """Clear it to hold the publisher back until a subscriber is there to see what it sends."""
    gate, real = threading.Event(), mqtt.connect
    monkeypatch.setattr(mqtt, "connect", lambda *args: gate.wait() and real(*args))
    gate.set()
    yield gate
    gate.set()


@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "old", "ws", "wss"])
def test_messages_arrive_in_order_at_qos_1(serve, started, outbox, tmp_path, scheme):
    tls = Certificates(tmp_path) if scheme in ("mqtts", "wss") else None
    old = scheme in ("old", "ws", "wss")
    broker = serve(Amqtt, websockets=scheme != "old", tls=tls) if old else serve(Mosquitto, tls=tls)
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url, ca_file=tls and tls.ca)
        for number in range(50):
            outbox.put(EVENTS, str(number))
        close(publisher)
        wait_for(lambda: len(subscriber.messages) >= 52)
    assert subscriber.events() == list(range(50))
    assert subscriber.payloads("status") == ["online", "offline"]
    assert {message.qos for message in subscriber.messages} == {1}
    assert (outbox.backlog, outbox.set_aside) == (0, 0)


def test_after_an_outage_come_events_then_state_then_online(mosquitto, started, outbox, may_connect, version):
    publisher, commands = started(mosquitto.url), queue.SimpleQueue()
    publisher.subscribe("site/+/set", lambda *args: commands.put(args))
    may_connect.clear()
    mosquitto.stop()
    wait_for(lambda: not publisher.connected)
    publisher.retain(STATE, "ON")
    for number in range(50):
        outbox.put(EVENTS, str(number))
    publisher.retain(STATE, "OFF")
    assert not publisher.send_now("oddwatch/pi/yard/last", "stale")
    with Subscriber(mosquitto.start().port) as subscriber:
        subscriber.publish("site/a/set", "old", retain=True)
        may_connect.set()
        wait_for(lambda: subscriber.payloads("status"))
        assert [m.payload.decode() for m in subscriber.messages] == [*map(str, range(50)), "OFF", "online"]
        subscriber.publish("site/b/set", "new")
        assert commands.get(timeout=30) == (b"old", True, "site/a/set")
        assert commands.get(timeout=30) == (b"new", False, "site/b/set")
        publisher.resend()
        wait_for(lambda: subscriber.payloads("state") == ["OFF", "OFF"])


def test_a_refused_message_is_kept_blocks_nothing_and_is_tried_again(
    serve, started, outbox, version, monkeypatch, caplog
):
    monkeypatch.setattr(connection, "ANSWER_S", 1.0)
    monkeypatch.setattr(sender, "RETRY_S", 0.1)
    broker = serve(Mosquitto, acl=f"topic read #\ntopic write {STATUS}\ntopic write oddwatch/pi/door/#\n")
    with Subscriber(broker.port) as subscriber:
        started(broker.url)
        for number, topic in enumerate([EVENTS, EVENTS, "oddwatch/pi/door/events"]):
            outbox.put(topic, str(number))
        wait_for(lambda: (outbox.backlog, outbox.set_aside) == (0, 2) and subscriber.events() == [2])
        assert EVENTS in caplog.text
        broker.set_acl("topic readwrite #\n")
        wait_for(lambda: outbox.set_aside == 0 and len(subscriber.events()) == 3)
    assert subscriber.events() == [2, 0, 1]


def test_an_oversized_message_is_kept_and_blocks_nothing(serve, started, outbox, version):
    broker = serve(Mosquitto, max_packet=2000)
    for payload in "0", "1" * 3000, "2", "3" * 4000, "4":
        outbox.put(EVENTS, payload)
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url)
        publisher.retain("oddwatch/pi/config", "x" * 3000)
        publisher.retain(STATE, "OFF")
        close(publisher)
        wait_for(lambda: subscriber.payloads("state"))
    assert list(dict.fromkeys(subscriber.events())) == [0, 2, 4]
    assert (outbox.backlog, outbox.set_aside) == (0, 2)

    roomy = serve(Mosquitto)
    with Subscriber(roomy.port) as subscriber:
        close(started(roomy.url))
        wait_for(lambda: [len(payload) for payload in subscriber.payloads("events")] == [3000, 4000])
    assert outbox.set_aside == 0


@pytest.mark.parametrize("method", ["send_now", "retain"])
def test_an_oversized_picture_does_not_break_the_link(serve, started, version, caplog, method):
    broker = serve(Mosquitto, max_packet=2000)
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url)
        for size in 1500, 5000, 10, 1900:
            getattr(publisher, method)("oddwatch/pi/yard/snapshot", bytes(size))
        close(publisher)
        wait_for(lambda: "offline" in subscriber.payloads("status"))
    assert [len(payload) for payload in subscriber.payloads("snapshot")] == [1500, 10, 1900]
    assert subscriber.payloads("status") == ["online", "offline"]
    assert publisher.refused == 1
    assert "Lost the broker" not in caplog.text


@pytest.mark.parametrize("version", ["3.1.1"], indirect=True)
@pytest.mark.parametrize("client_id", [None, "pi"])
def test_retrying_what_the_broker_hangs_up_on_does_not_flap(
    serve, started, outbox, version, monkeypatch, caplog, client_id
):
    monkeypatch.setattr(sender, "RETRY_S", 0.0)
    broker = serve(Mosquitto, max_packet=2000)
    publisher = started(broker.url, client_id=client_id)
    publisher.round_trip("oddwatch/pi/doctor", 30)
    outbox.put(EVENTS, "1" * 3000)
    wait_for(lambda: outbox.set_aside == 1)
    for _ in range(10):  # Each wakes the sender, which retries.
        publisher.round_trip("oddwatch/pi/doctor", 30)
    assert caplog.text.count("Lost the broker") == 2
    assert publisher.refused == 1

    conf = broker.folder / "conf"
    conf.write_text(conf.read_text().replace("max_packet_size 2000", ""))
    broker.restart()
    wait_for(lambda: (outbox.backlog, outbox.set_aside) == (0, 0))


def test_a_topic_that_the_broker_hangs_up_on_is_used_again_once_it_is_allowed(
    mosquitto, started, outbox, version, monkeypatch, caplog
):
    real, forbidden = connection.Connection.send, {EVENTS}

    def send(self, message):
        """Mosquitto discards what its access list forbids, where other brokers hang up."""
        if message.payload and message.topic in forbidden:
            return self._client.socket().shutdown(socket.SHUT_RDWR)
        return real(self, message)

    monkeypatch.setattr(connection.Connection, "send", send)
    monkeypatch.setattr(sender, "RETRY_S", 0.1)
    with Subscriber(mosquitto.port) as subscriber:
        started(mosquitto.url).round_trip("oddwatch/pi/doctor", 30)
        outbox.put(EVENTS, "0")
        wait_for(lambda: outbox.set_aside == 1)
        outbox.put(EVENTS, "1")
        outbox.put("oddwatch/pi/door/events", "2")
        wait_for(lambda: (outbox.backlog, outbox.set_aside) == (0, 2))
        forbidden.clear()
        wait_for(lambda: outbox.set_aside == 0 and 1 in subscriber.events())
    assert list(dict.fromkeys(subscriber.events())) == [2, 0, 1]
    assert caplog.text.count("Lost the broker") == 2


def test_a_chance_hang_up_keeps_the_order(mosquitto, started, outbox, version, may_connect):
    publisher = started(mosquitto.url)
    publisher.round_trip("oddwatch/pi/doctor", 30)
    outbox.put(EVENTS, "0")
    wait_for(lambda: outbox.backlog == 0)
    may_connect.clear()
    mosquitto.process.send_signal(signal.SIGSTOP)
    for number in 1, 2, 3:
        outbox.put(EVENTS, str(number))
    wait_for(lambda: publisher._session.sender.unanswered)
    with Subscriber(mosquitto.restart().port) as subscriber:
        may_connect.set()
        wait_for(lambda: subscriber.events() == [1, 2, 3])
    assert publisher.refused == 0


def test_a_failing_disk_stops_nothing_and_an_idle_one_is_not_written(mosquitto, started, outbox, tmp_path):
    with Subscriber(mosquitto.port) as subscriber:
        publisher = started(mosquitto.url)
        before = files(tmp_path / "state")
        publisher.retain(STATE, "OFF")
        time.sleep(1.2)
        assert files(tmp_path / "state") == before
        with failing_disk():
            for number in range(5):
                outbox.put(EVENTS, str(number))
        assert not outbox.storing
        wait_for(lambda: subscriber.events() == list(range(5)))


def test_a_handler_can_neither_block_nor_kill_anything(mosquitto, started, outbox, caplog):
    publisher, release = started(mosquitto.url), threading.Event()
    publisher.subscribe(EVENTS, lambda *_: release.wait() / 0)
    outbox.put(EVENTS, "1")
    outbox.put(EVENTS, "2")
    wait_for(lambda: outbox.backlog == 0)
    release.set()
    assert publisher.round_trip("oddwatch/pi/doctor", 30) > 0
    assert "ZeroDivisionError" in caplog.text


def test_a_plain_client_has_no_status_and_a_round_trip_finds_a_refusal(serve, started, version):
    broker = serve(Mosquitto, acl="topic readwrite oddwatch/#\n")
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url, status=None)
        with pytest.raises(InputError, match="read and write closed/doctor"):
            publisher.round_trip("closed/doctor", 0.2)
        assert publisher.round_trip("oddwatch/doctor", 30) > 0
        close(publisher)
        wait_for(lambda: subscriber.messages)
    assert [message.topic for message in subscriber.messages] == ["oddwatch/doctor"]


def test_a_late_will_is_corrected_and_giving_up_says_offline(mosquitto, started):
    with Subscriber(mosquitto.port) as subscriber:
        publisher = started(mosquitto.url)
        wait_for(lambda: subscriber.payloads("status"))
        subscriber.publish(STATUS, "offline", retain=True)
        wait_for(lambda: subscriber.payloads("status") == ["online", "offline", "online"])
        close(publisher, 0)
        wait_for(lambda: subscriber.payloads("status")[-1] == "offline")


def test_giving_up_keeps_and_reports_what_was_not_delivered(mosquitto, started, outbox, caplog):
    mosquitto.stop()
    publisher = started(mosquitto.url, must_connect=False)
    outbox.put(EVENTS, "1")
    close(publisher, 0.2)
    assert "1 event messages were not acknowledged" in caplog.text
    assert outbox.backlog == 1


@pytest.mark.parametrize(("typed", "real"), [("p@ss:/?+ x",) * 2, ("a%23b", "a%23b"), ("a%23b", "a#b")])
def test_login(serve, started, typed, real):
    broker = serve(Mosquitto, login=("me", real))
    close(started(f"mqtt://me:{typed}@127.0.0.1:{broker.port}"))
    close(started(broker.url, user="me", password=real))
    with Subscriber(broker.port, broker.login) as subscriber:
        assert wait_for(subscriber.retained) == {STATUS: b"offline"}
    assert real not in repr(parse_broker(broker.url, user="me", password=real))


def test_a_refused_login_or_wrong_port_is_one_line(serve, started, mediamtx, monkeypatch):
    broker = serve(Mosquitto, login=("me", "right"))
    causes = {broker.port: "refused the login", free_port(): "Connection refused", mediamtx.port: "no MQTT"}
    for port, cause in causes.items():
        if port == mediamtx.port:
            monkeypatch.setattr(connection, "ANSWER_S", 0.2)
        with pytest.raises(InputError, match=cause) as caught:
            started(f"mqtt://me:hunter2@127.0.0.1:{port}")
        assert "hunter2" not in str(caught.value)


def test_certificates_and_host_names_are_checked(serve, started, tmp_path_factory):
    tls, other = (
        Certificates(tmp_path_factory.mktemp("a")),
        Certificates(tmp_path_factory.mktemp("b"), "b.test"),
    )
    url = serve(Mosquitto, tls=tls, client_certificates=True).url
    assert started(url, ca_file=tls.ca, cert_file=tls.client).connected
    for address, options, cause in [
        (url, {"cert_file": tls.client}, "not trusted.*as ca_file"),
        (url, {"ca_file": other.ca, "cert_file": tls.client}, "not trusted.*holds the authority"),
        (serve(Mosquitto, tls=other).url, {"ca_file": other.ca}, "mismatch.*use the host name"),
        (url, {"ca_file": tls.ca}, "cert_file|certificate"),
        (url, {"ca_file": tls.ca.with_name("absent")}, "Cannot use ca_file"),
        (url, {"cert_file": tls.client, "key_file": other.client}, "Cannot use cert_file"),
        (url, {"key_file": tls.client}, "no cert_file"),
        (url.replace("mqtts", "mqtt"), {"ca_file": tls.ca}, "not encrypted"),
    ]:
        with pytest.raises(InputError, match=cause):
            started(address, **options)
