import json
import sys
import threading
import time

import pytest

from oddwatch.device import mqtt
from oddwatch.device.mqtt import Publisher, parse_broker
from oddwatch.edge.errors import InputError
from tests.servers import Mosquitto, Server, Subscriber, free_port, wait_for

EVENTS, STATE = "oddwatch/pi/yard/events", "oddwatch/pi/yard/state"


class Amqtt(Server):
    """A broker that speaks only MQTT 3.1.1."""

    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"mqtt://127.0.0.1:{self.port}"
        settings = {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{self.port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
        (folder / "conf").write_text(json.dumps(settings))
        self.command = [sys.executable, "-m", "amqtt.scripts.broker_script", "-c", "conf"]


def started(url, **options):
    publisher = Publisher(parse_broker(url), "oddwatch/pi/status")
    publisher.start(**options)
    return publisher


def close(publisher, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    publisher.close(lambda: time.monotonic() > deadline)


@pytest.mark.parametrize("kind", [Mosquitto, Amqtt])
def test_messages_arrive_in_order_at_qos_1(serve, kind):
    broker = serve(kind)
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url)
        for number in range(50):
            publisher.publish(EVENTS, str(number))
        close(publisher)
        wait_for(lambda: len(subscriber.messages) >= 52)
    assert subscriber.events() == list(range(50))
    assert subscriber.payloads("status") == ["online", "offline"]
    assert {message.qos for message in subscriber.messages} == {1}


@pytest.mark.parametrize(("limit", "kept"), [(1000, range(50)), (10, range(40, 50))])
def test_an_outage_keeps_events_and_skips_stale_state(mosquitto, monkeypatch, limit, kept):
    monkeypatch.setattr(mqtt, "MAX_BACKLOG", limit)
    publisher = started(mosquitto.url)
    # The publisher is held back until the subscriber is there to see what it sends.
    subscribed, connect = threading.Event(), mqtt.Client.connect
    held = type("Held", (mqtt.Client,), {"connect": lambda *args: subscribed.wait() and connect(*args)})
    monkeypatch.setattr(mqtt, "Client", held)
    mosquitto.stop()
    wait_for(lambda: not publisher.connected)
    publisher.publish(STATE, "ON", retain=True)
    for number in range(50):
        publisher.publish(EVENTS, str(number))
    publisher.publish(STATE, "OFF", retain=True)
    with Subscriber(mosquitto.start().port) as subscriber:
        subscribed.set()
        wait_for(lambda: subscriber.payloads("state"))
        close(publisher)
    assert subscriber.events() == list(kept)
    assert subscriber.payloads("state") == ["OFF"]
    assert subscriber.payloads("status")[0] == "online"


@pytest.mark.parametrize(("typed", "real"), [("p@ss:/?+ x",) * 2, ("a%23b", "a%23b"), ("a%23b", "a#b")])
def test_login(serve, typed, real):
    broker = serve(Mosquitto, login=("me", real))
    close(started(f"mqtt://me:{typed}@127.0.0.1:{broker.port}"))
    with Subscriber(broker.port, broker.login) as subscriber:
        assert wait_for(lambda: subscriber.payloads("status")) == ["offline"]


def test_a_refused_login_or_wrong_port_is_one_line(serve, mediamtx, monkeypatch):
    broker = serve(Mosquitto, login=("me", "right"))
    causes = {broker.port: "refused the login", free_port(): "Connection refused", mediamtx.port: "no MQTT"}
    for port, cause in causes.items():
        if port == mediamtx.port:
            monkeypatch.setattr(mqtt, "_ANSWER_S", 0.2)
        with pytest.raises(InputError, match=cause) as caught:
            started(f"mqtt://me:hunter2@127.0.0.1:{port}")
        assert "hunter2" not in str(caught.value)


def test_a_refused_message_is_reported(serve, caplog):
    publisher = started(serve(Mosquitto, acl="topic readwrite oddwatch/pi/status\n").url)
    publisher.publish(EVENTS, "1")
    close(publisher)
    assert publisher.refused == 1
    assert EVENTS in caplog.text


def test_giving_up_says_what_was_not_delivered(caplog):
    publisher = started(f"mqtt://127.0.0.1:{free_port()}", must_connect=False)
    publisher.publish(EVENTS, "1")
    close(publisher, 0.5)
    assert "1 event messages were not acknowledged" in caplog.text
