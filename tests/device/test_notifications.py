"""One notification for each happening, and one verdict for it, with a real pipeline, store and broker."""

import json
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.demo.street import Street, cyclist, westward
from oddwatch.device.live.notifier import Notifier
from oddwatch.device.live.outputs import MqttOutput
from oddwatch.device.live.reporter import Reporter
from oddwatch.device.live.verdict_topics import VerdictTopics
from oddwatch.device.messages import Messages
from oddwatch.device.store import database
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.device.store.verdicts import Verdicts
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.examples import Trace
from oddwatch.edge.results import Event, Result
from tests.device.sites import open_store
from tests.lessons import delivery
from tests.servers import Subscriber, wait_for

TOPICS = "oddwatch/pi/yard"
HERE, THERE = (100, 100, 140, 180), (500, 20, 540, 100)
NOW_S = 1.8e9


def report(type="new", incident=1, group=1, box=HERE, at_s=0.0):
    end_s = at_s if type == "end" else None
    return Event(type, incident, "motion", at_s, at_s, end_s, 2, 2, box, (640, 360), group=group)


class Script:
    """A pipeline that reports what it is told to."""

    damaged_frames, events = 0, ()

    def step(self, *_):
        return Result(2.0, self.events, "ok", True)

    def close_incidents(self):
        return ()


class Yard:
    """A camera's reporter on a broker. Each snapshot is its incident's id."""

    FRAME = next(Street(1).frames())._replace(wall_s=NOW_S)

    def __init__(self, store, publisher, subscriber, pipeline=None, frigate=None, wanted=()):
        self.publisher, self.subscriber, self.messages, self.jobs = publisher, subscriber, [], []
        self.output = MqttOutput(publisher, TOPICS, Notifier(store, "yard", frigate, wanted))
        self.verdicts = Verdicts(store)
        messages = Messages("0" * 64, camera="yard", labels=frigate and frigate.labels)
        log = IncidentLog(store, messages, None, self.verdicts)
        self.reporter = Reporter(pipeline or Script(), log, self.output, self._illustrate)

    def _illustrate(self, message, _frame):
        self.messages.append(message)
        if message["type"] == "new":
            self.output.retain("snapshot", message["id"].encode())

    def step(self, *events):
        self.reporter.pipeline.events = events
        self.reporter.step(self.FRAME)

    @property
    def news(self):
        return [message for message in self.messages if message["type"] == "new"]

    def notifications(self):
        """All so far, each with the snapshot that the broker had when it came."""
        before = len(self.subscriber.payloads("mark"))
        assert self.publisher.send_now(f"{TOPICS}/mark", "1")
        wait_for(lambda: len(self.subscriber.payloads("mark")) > before)
        found, picture = [], None
        for message in list(self.subscriber.messages):
            if message.topic.endswith("/snapshot"):
                picture = message.payload.decode()
            elif message.topic.endswith("/live"):
                found.append(json.loads(message.payload) | {"picture": picture})
        return found


@pytest.fixture
def parts(mosquitto, tmp_path):
    """A store, a connected publisher and a subscriber."""
    with ExitStack() as stack:
        store = stack.enter_context(open_store(tmp_path / "state"))
        subscriber = stack.enter_context(Subscriber(mosquitto.port))
        publisher = Publisher(parse_broker(mosquitto.url), "oddwatch/pi/status")
        publisher.start()
        stack.callback(publisher.close, lambda: not publisher.connected)
        yield store, publisher, subscriber


def test_each_group_notifies_once_after_its_own_picture(parts):
    yard = Yard(*parts)
    yard.step(report(), report(incident=2), report(incident=3, group=3, box=THERE))
    yard.step(report("end"), report("end", 2))
    yard.step(report(incident=4))
    told = yard.notifications()
    assert [each["id"] for each in told] == [yard.news[0]["id"], yard.news[2]["id"]]
    assert all(each["picture"] == each["id"] == each["group"] and each["snapshot"] for each in told)
    assert [each["objects"] for each in yard.messages] == [[]] * 6


def test_a_notification_says_when_the_picture_is_not_its_own(parts):
    yard = Yard(*parts)
    yard.step(report())
    yard.reporter.arm(None)
    yard.step(report(incident=2, group=2))
    assert [each["snapshot"] for each in yard.notifications()] == [True, False]


@pytest.mark.parametrize("full_from", range(4))
def test_a_group_outlasts_a_full_disk(parts, monkeypatch, full_from):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(database, "RETRY_S", 0)
    yard = Yard(*parts)
    for index, event in enumerate([report(), report("update"), report(incident=2), report("end")]):
        if index == full_from:
            parts[0]._commit = fail
        yard.step(event)
    yard.step(report(incident=3))
    del parts[0]._commit
    yard.step(report(incident=4))
    assert len(yard.news) == 4 and {each["group"] for each in yard.news} == {yard.news[0]["id"]}
    assert len(yard.notifications()) == 1


@pytest.mark.parametrize("new_process", [False, True])
@pytest.mark.parametrize(("box", "at_s", "count"), [(HERE, 15, 1), (THERE, 15, 2), (HERE, 25, 2)])
def test_after_a_restart_only_what_goes_on_is_the_same_happening(parts, new_process, box, at_s, count):
    yard = Yard(*parts)
    yard.step(report())
    if new_process:
        yard = Yard(*parts)
    else:
        yard.reporter.restart(Script())
    yard.step(report(box=box, at_s=at_s))
    told = yard.notifications()
    assert len(told) == count and yard.news[-1]["group"] == told[-1]["group"]


def test_a_happening_that_began_without_a_broker_is_told_by_its_next_incident(parts, mosquitto):
    store, _, subscriber = parts
    publisher = Publisher(parse_broker(mosquitto.url), None)
    yard = Yard(store, publisher, subscriber)
    yard.step(report())
    publisher.start()
    yard.step(report("update"))
    assert not yard.notifications()
    yard.step(report(incident=2))
    assert [each["id"] for each in yard.notifications()] == [yard.news[1]["id"]]
    publisher.close(lambda: True)


def taking_verdicts(yard):
    setup = SimpleNamespace(name="yard", config=SimpleNamespace(commands=True))
    VerdictTopics(setup, yard.output, yard.verdicts, yard.jobs.append)
    yard.notifications()  # The subscription has been made.

    def send(**command):
        before = len(yard.subscriber.payloads("result"))
        yard.subscriber.publish(f"{TOPICS}/verdict/set", json.dumps(command))
        wait_for(lambda: yard.jobs).pop(0)()
        return json.loads(wait_for(lambda: yard.subscriber.payloads("result")[before:])[0])

    return send


def test_a_delivery_notifies_once_and_a_tap_quietens_all_that_had_happened(parts, street_bundle):
    pipeline = Pipeline(street_bundle, settings=Settings(online=False))
    yard = Yard(*parts, pipeline)
    yard.verdicts.listen("yard", lambda: pipeline.teach(yard.verdicts.examples("yard")))
    send, visit = taking_verdicts(yard), list(Street(44, delivery(2)).frames())

    def watch(frames, from_s):
        for frame in frames:
            yard.reporter.step(
                frame._replace(time_s=from_s + frame.time_s, wall_s=NOW_S + from_s + frame.time_s)
            )
            while yard.jobs:
                yard.jobs.pop(0)()

    watch(visit[:160], 0)
    (told,) = yard.notifications()
    result = send(group=told["group"], verdict="harmless")
    assert told["commands"] and result["error"] is None and len(result["ids"]) == len(yard.news) >= 2
    watch(visit[160:], 0)
    first = [each["id"] for each in yard.news]
    assert len(result["ids"]) < len(first) < 10
    assert {each["id"] for each in yard.verdicts.given()} == set(result["ids"])
    assert send(group=told["group"], verdict="harmless")["ids"] == first

    yard.reporter.interrupt("a day passes")
    watch(visit, 100)
    assert len(yard.notifications()) == 1 and len(yard.news) == len(first)
    watch(Street(8, (cyclist(westward(margin=18), start_s=1),)).frames(), 144)
    assert len(yard.notifications()) == 2

    assert sorted(send(group=first[-1][:10], verdict=None)["ids"]) == sorted(first)
    assert not yard.verdicts.given()


def test_a_group_s_verdict_is_refused_in_words(parts):
    yard, trace = Yard(*parts), Trace(np.full((3, 8), 0.25, np.float32), np.zeros((2, 3), np.float32))
    send = taking_verdicts(yard)
    yard.step(
        *(replace(report(incident=n, group=group), trace=trace) for n, group in ((1, 1), (2, 1), (3, 3)))
    )
    first, second, _ = (each["id"] for each in yard.news)
    assert "No incident" in send(group="0" * 16, verdict="real")["error"]
    assert send(id=second, group=first, verdict="real") == {"id": second, "verdict": "real", "error": None}
    assert [each["id"] for each in yard.verdicts.given()] == [second]
    assert send(group=first, verdict="harmless")["ids"] == [first, second]
