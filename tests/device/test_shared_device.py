"""Processes that share a device name."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from oddwatch.device.delivery import connection
from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from tests.device.sites import as_process, until, write_site
from tests.device.test_mqtt import STATUS, close, outbox  # noqa: F401
from tests.servers import Mosquitto, RtspCamera, Subscriber, wait_for

WATCHER = f"""
import sys, time
from oddwatch.device.delivery.mqtt import Publisher, parse_broker
publisher = Publisher(parse_broker(sys.argv[1]), {STATUS!r})
publisher.retain(f"oddwatch/pi/{{sys.argv[2]}}/health", "ok")
publisher.start()
time.sleep(600)
"""


@pytest.fixture
def spawn():
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments]))
            stack.callback(process.kill)
            return process

        yield start


def history(subscriber):
    """After each message, the cameras that a consumer would take to be watched."""
    latest, moments = {}, []
    for message in list(subscriber.messages):
        latest[message.topic] = message.payload
        online = any(topic.endswith("/status") and said == b"online" for topic, said in latest.items())
        healthy = {topic.split("/")[2] for topic, said in latest.items() if said == b"ok"}
        moments.append(healthy if online else set())
    return moments


def until_watched(subscriber, *cameras):
    wait_for(lambda: history(subscriber)[-1:] == [set(cameras)], 180)


def since_the_will(subscriber):
    will = [(message.topic, message.payload) for message in subscriber.messages].index((STATUS, b"offline"))
    return set().union(*history(subscriber)[will:])


@pytest.mark.parametrize("options", [{}, {"max_qos": 0}, {"settings": ["retain_available false"]}], ids=str)
def test_a_dead_camera_never_reads_as_clear_and_live_ones_stay(serve, spawn, options):
    broker = serve(Mosquitto, **options)
    with Subscriber(broker.port) as subscriber:
        processes = {}
        for camera in "yard", "gate", "door":
            processes[camera] = spawn("-c", WATCHER, broker.url, camera)
            until_watched(subscriber, *processes)
        wait_for(lambda: len(subscriber.payloads("yard/health")) >= 3)
        assert "offline" not in subscriber.payloads("health")
        processes["yard"].kill()
        wait_for(lambda: subscriber.payloads("status").count("online") == 5)
        until_watched(subscriber, "gate", "door")
    assert since_the_will(subscriber) == {"gate", "door"}


@pytest.mark.parametrize("settings", [[], ["retain_available false"]], ids=str)
def test_a_camera_that_died_while_this_process_was_away_is_not_revived(serve, spawn, outbox, settings):  # noqa: F811
    broker = serve(Mosquitto, settings=settings)
    first = Publisher(parse_broker(broker.url), STATUS, outbox)
    second = Publisher(parse_broker(broker.url), STATUS, outbox)
    with Subscriber(broker.port) as subscriber:
        process = spawn("-c", WATCHER, broker.url, "yard")
        until_watched(subscriber, "yard")
        if settings:
            first.retain("oddwatch/pi/gate/health", "ok")
            first.start()
            wait_for(lambda: outbox.recall(f"#others/{STATUS}"))
            close(first)
            wait_for(lambda: subscriber.payloads("status")[-2:] == ["offline", "online"])
            until_watched(subscriber, "yard")
        process.kill()
        until(subscriber, "status", "offline")
        before = len(subscriber.messages)
        second.retain("oddwatch/pi/gate/health", "ok")
        second.start()
        until_watched(subscriber, "gate")
        close(second)
    assert set().union(*history(subscriber)[before:]) == {"gate"}


def test_a_camera_whose_will_the_broker_lost_is_given_up(mosquitto, monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_S", 0.5)
    with Subscriber(mosquitto.port) as subscriber:
        subscriber.publish("oddwatch/pi/yard/health", "ok", retain=True)
        subscriber.publish(STATUS, "online", retain=True)
        publisher = Publisher(parse_broker(mosquitto.url), STATUS)
        publisher.retain("oddwatch/pi/gate/health", "ok")
        publisher.start()
        until_watched(subscriber, "gate")
        close(publisher)


def test_a_site_beside_a_typed_run(oddwatch, mosquitto, mediamtx, street_model, street_clip, spawn, tmp_path):
    site = write_site(tmp_path, {"gate": {"model": street_model, "source": mediamtx.url}}, mosquitto.url)
    typed = "run", street_model, mediamtx.url, "--mqtt", mosquitto.url, "--device=pi"
    with Subscriber(mosquitto.port) as subscriber, RtspCamera(street_clip, mediamtx.url), as_process(site):
        process = spawn("-m", "oddwatch.device.cli", *typed, "--camera=yard")
        until_watched(subscriber, "yard", "gate")
        assert "already publishes oddwatch/pi/gate" in oddwatch(*typed, "--camera=gate", fails=True)
        process.kill()
        until(subscriber, "yard/health", "offline")
        until_watched(subscriber, "gate")
        assert since_the_will(subscriber) == {"gate"}
