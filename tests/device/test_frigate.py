"""Frigate's objects, from messages written after its documentation and sent through a real broker."""

import json
import time
from types import SimpleNamespace

import pytest

from oddwatch.device.live import frigate as module
from oddwatch.device.live import notifier
from oddwatch.device.live.frigate import Frigate, parse_object
from tests.device.test_notifications import HERE, THERE, Yard, parts, report  # noqa: F401
from tests.servers import wait_for


def tracked(label="person", box=HERE, type="new", **fields):
    after = {
        "id": f"1800000000.5-{label}",
        "camera": "back",
        "frame_time": time.time(),
        "label": label,
        "false_positive": False,
        "box": box,
        "stationary": False,
        "position_changes": 1,
        "path_data": [],
        **fields,
    }
    after = {key: value for key, value in after.items() if value is not None}
    return json.dumps({"type": type, "before": after, "after": after})


class FrigateYard(Yard):
    """It notifies for people. Its clock can be put forward."""

    def __init__(self, store, publisher, subscriber, detect_size=None):
        self.frigate = Frigate(publisher).camera("site/nvr", "back", detect_size)
        super().__init__(store, publisher, subscriber, frigate=self.frigate, wanted=["person"])
        self.heard = []
        publisher.subscribe("site/mark", lambda *_: self.heard.append(1))
        self.notifications()

    def say(self, payload, level="events", retain=False):
        """Return once it has been dealt with."""
        before = len(self.heard)
        self.subscriber.publish(f"site/nvr/{level}", payload, retain)
        self.subscriber.publish("site/mark", "1")
        wait_for(lambda: len(self.heard) > before)

    def start_frigate(self):
        self.say("ON", "back/detect/state", retain=True)
        self.say("online", "available", retain=True)
        return self


@pytest.fixture
def clock(monkeypatch):
    """Add to `ahead_s` to let time pass."""
    clock = SimpleNamespace(ahead_s=0, time=time.time, monotonic=lambda: time.monotonic() + clock.ahead_s)
    for each in module, notifier:
        monkeypatch.setattr(each, "time", clock)
    return clock


@pytest.fixture
def yard(parts, clock):  # noqa: F811
    return FrigateYard(*parts).start_frigate()


def test_a_person_who_is_named_late_releases_the_happening_with_its_picture(yard):
    yard.say(tracked("dog"))
    yard.step(report(), report(incident=2, group=2, box=THERE))
    assert not yard.notifications() and [each["objects"] for each in yard.news] == [["dog"], []]
    yard.say(tracked())
    yard.step()
    yard.step(report(incident=3))
    (told,) = yard.notifications()
    assert told["picture"] == told["id"] == yard.news[0]["id"] and told["objects"] == ["dog", "person"]
    yard.say(tracked("dog", THERE))
    yard.step(report("end"))
    assert yard.messages[-1]["objects"] == ["dog", "person"]


@pytest.mark.parametrize(("after_s", "count"), [(3, 1), (6, 0)])
def test_an_object_counts_until_shortly_after_the_end(yard, clock, after_s, count):
    yard.step(report(), report("end"))
    clock.ahead_s += after_s
    yard.say(tracked())
    yard.step()
    assert len(yard.notifications()) == count


def test_a_held_happening_outlasts_a_full_disk_but_not_disarming(yard, clock, parts, monkeypatch):  # noqa: F811
    yard.step(report(incident=2, group=2, box=THERE))
    yard.reporter.arm(False)
    yard.reporter.arm(True)
    monkeypatch.setattr(parts[0], "flush", lambda: False)
    yard.step(report())
    assert yard.messages[-1]["type"] == "end"
    clock.ahead_s += 30
    yard.say(tracked(box=THERE, id="other"))
    yard.say(tracked())
    yard.step()
    assert [each["box"] for each in yard.notifications()] == [list(HERE)]


@pytest.mark.parametrize(
    ("fields", "age_s", "counts"),
    [
        ({}, 50, True),
        ({}, 100, False),
        ({"type": "end"}, 3, True),
        ({"type": "end"}, 6, False),
        ({"false_positive": True}, 0, False),
        ({"camera": "front"}, 0, False),
        ({"box": THERE}, 30, False),
        ({"box": THERE, "path_data": None}, 0, False),
        ({"box": THERE, "path_data": None}, 4, True),
        ({"box": THERE, "path_data": None, "position_changes": 0}, 30, False),
        ({"box": THERE, "path_data": None, "stationary": True}, 30, False),
        ({"box": (60, 90, 300, 200), "stationary": True}, 0, False),
        ({"stationary": True}, 30, True),
        ({"stationary": True, "frame_time": 1e9}, 0, False),
    ],
)
def test_what_counts(yard, clock, fields, age_s, counts):
    yard.say(tracked(**fields))
    clock.ahead_s += age_s
    yard.step(report())
    assert yard.news[0]["objects"] == ["person"] * counts and len(yard.notifications()) == counts


def test_boxes_are_in_the_detect_size_and_a_wrong_one_silences_nothing(parts, caplog):  # noqa: F811
    right, wrong = FrigateYard(*parts, (1920, 1080)), FrigateYard(*parts).start_frigate()
    wrong.say(tracked(box=[3 * edge for edge in THERE]))
    assert (right.frigate.labels(report(box=THERE)), right.frigate.labels(report())) == ({"person"}, set())
    wrong.step(report())
    assert not right.frigate.away and len(wrong.notifications()) == 1 and "detect_size" in caplog.text


@pytest.mark.parametrize(
    ("level", "off", "on"),
    [
        ("available", "offline", "online"),
        ("back/detect/state", "OFF", "ON"),
        ("back/enabled/state", "OFF", "ON"),
        ("back/status/detect", "offline", "online"),
    ],
)
def test_everything_goes_out_while_frigate_is_not_looking(yard, level, off, on):
    yard.step(report())
    assert not yard.notifications()
    yard.say(off, level)
    yard.step(report(incident=2, group=2))
    yard.say(on, level)
    yard.step(report(incident=3, group=3))
    assert {each["id"] for each in yard.notifications()} == {each["id"] for each in yard.news[:2]}


def test_a_frigate_that_is_unheard_of_lacks_the_camera_or_is_late_is_away(parts, caplog):  # noqa: F811
    yard = FrigateYard(*parts)
    assert yard.frigate.away
    yard.say("online", "available")
    yard.say("ON", "front/detect/state")
    assert yard.frigate.away
    assert not yard.start_frigate().frigate.away
    yard.say(tracked(frame_time=time.time() - 600))
    assert yard.frigate.away and not yard.frigate.labels(report()) and "clocks" in caplog.text


def test_frigate_is_away_for_a_minute_after_our_link_returns(yard, clock, mosquitto):
    yard.step(report())
    assert not yard.notifications()
    mosquitto.restart()

    def is_back():
        yard.publisher.send_now("oddwatch/pi/back", "1")
        return yard.subscriber.payloads("back")

    wait_for(is_back)
    yard.start_frigate().step()
    assert len(yard.notifications()) == 1
    clock.ahead_s += 61
    assert not yard.frigate.away


def test_bad_huge_and_retained_messages_are_ignored_and_memory_is_bounded(parts, caplog):  # noqa: F811
    parts[2].publish("site/nvr/events", tracked(), retain=True)
    yard = FrigateYard(*parts).start_frigate()
    faults = [
        *({"box": box} for box in ([1, 2, 3], [9, 9, 1, 1], [0, 0, 10**400, 5], ["1", 2, 3, 4], None)),
        *({"label": label} for label in ("", "x" * 65, "\ud800", "a\nb", ["person"])),
        *({"frame_time": value} for value in (float("nan"), 10**400, "now")),
        {"type": ["new"]},
    ]
    for payload in (
        "",
        "[]",
        "null",
        b"\xff",
        "[" * 100_000,
        "1" * 5000,
        *(tracked(**each) for each in faults),
    ):
        yard.say(payload)
    yard.say(tracked(padding="x" * module.MOST_BYTES))
    yard.step(report())
    assert not yard.notifications() and not yard.news[0]["objects"] and "could not" not in caplog.text
    for number in range(1000):
        yard.frigate.hear(parse_object(tracked(f"a{number}")))
    assert len(yard.frigate.labels(report())) == module.MOST_OBJECTS
    yard.say(tracked())
    yard.step(report("update"))
    assert len(yard.messages[-1]["objects"]) == 32 and "person" in yard.notifications()[0]["objects"]
