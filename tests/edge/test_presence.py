"""Movement where, when or in what light it is rare."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pytest

from oddwatch.device.demo.street import ROAD_Y, Actor, Street, Stroke, cyclist, eastward, walker
from oddwatch.edge import Pipeline
from oddwatch.edge.hour import training as hours
from oddwatch.edge.hour.model import HOURS, slot_at
from oddwatch.edge.presence import training as places
from oddwatch.edge.presence.model import rarity
from oddwatch.edge.training.camera import train
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View
from tests import weather
from tests.staging import incidents, play, usual

SMALL = {"size": (160, 90), "fps": 5}
DOOR = [(100, 190), (130, 90), (170, 90), (200, 190)]


def local(day, hour):
    """Day 0 is a Monday."""
    return time.mktime((2026, 3, 2 + day, hour, 20, 0, 0, 0, -1))


@dataclass(frozen=True)
class Dated:
    street: Street
    start_s: float
    name: str = "door"

    def frames(self):
        return (frame._replace(wall_s=self.start_s + frame.time_s) for frame in self.street.frames())


def door(caller, seed, seconds=12):
    return Street(seconds, (walker(DOOR, 1, 24, seed=seed),) * caller, seed=seed, **SMALL)


def found(bundle, clip):
    """The incidents that the bundle's presence cues would raise alone."""
    alone = type(bundle)(bundle.view, presence=bundle.presence, hour=bundle.hour)
    return incidents(play(alone, clip.frames()))


def reasons(bundle, clip):
    return [event.reason for event in found(bundle, clip)]


@pytest.mark.parametrize("speed", [1, 4, 20])
def test_a_walker_on_the_unused_road_is_found_at_any_speed(street_bundle, speed):
    street = usual(13).adding(walker([(60, ROAD_Y + 10), (320, ROAD_Y + 10)], 2, speed))
    (event,) = found(street_bundle, street)
    assert (event.kind, event.reason) == ("presence", "movement here is rare")
    left, top, right, _ = event.box
    assert event.start_time < 8 and top > 125 and left - 8 <= 60 + 11 * speed <= right + 8


def test_a_small_figure_is_found(street_bundle):
    figure = Actor(lambda *_: [Stroke((0, -10), (0, -2), 2, 40)], ((1, 60, 172), (9, 160, 172)))
    assert reasons(street_bundle, usual(9).adding(figure)) == ["movement here is rare"]


def test_a_cyclist_raises_no_presence_beside_motion(street_bundle):
    street = usual(8).adding(cyclist(eastward(ROAD_Y + 10), 2))
    assert found(street_bundle, street)
    assert [event.kind for event in incidents(play(street_bundle, street))] == ["motion"]


@pytest.fixture(scope="module")
def empty_bundle():
    return train([Street(20, fps=5)]).bundle


@pytest.mark.parametrize(
    "effect",
    [
        pytest.param(weather.specks(200, radius=0.7, length=14, speed=30, frames=1), id="rain"),
        pytest.param(weather.clouds(0.45, 20), id="clouds"),
        pytest.param(weather.tree_shadow(3), id="leaves"),
        pytest.param(weather.LightChange(3, 0.4, 1, 1 / 3), id="light"),
        pytest.param(weather.shake(2), id="wind"),
    ],
)
def test_in_an_empty_view_weather_is_nothing_and_a_walker_is_an_event(empty_bundle, effect):
    street = Street(14, noise=3).adding(effect, walker([(300, 100), (160, 100)], 8))
    (event,) = found(empty_bundle, street)
    assert event.start_time > 8 and event.box[0] > 150


def test_a_brief_look_at_a_busy_view_claims_little():
    brief = train([Street(16, (walker(eastward()),), **SMALL)]).bundle
    assert not found(brief, Street(10, (walker(eastward(150)),), **SMALL))


def test_a_way_that_is_used_only_by_day_is_rare_in_the_dark():
    dark = weather.LightChange(-1, 0.4)
    clips = [clip for seed in range(12) for clip in (door(True, seed), door(False, seed, 24).adding(dark))]
    bundle = train(clips).bundle
    assert len(bundle.presence.lights) == 2 and bundle.hour is None
    assert reasons(bundle, door(True, 50)) == []
    assert reasons(bundle, door(True, 50).adding(dark)) == ["movement here is rare in this light"]


@pytest.fixture(scope="module")
def week_bundle():
    """A delivery every afternoon, and nobody at night."""
    clips = [Dated(door(hour == 15, day), local(day, hour)) for day in range(7) for hour in (3, 15)]
    return train(clips).bundle


def test_the_daily_delivery_is_quiet_and_the_same_at_night_is_an_event(week_bundle):
    assert not incidents(play(week_bundle, Dated(door(True, 50), local(7, 15)).frames()))
    (event,) = incidents(play(week_bundle, Dated(door(True, 50), local(7, 3)).frames()))
    assert (event.kind, event.reason) == ("presence", "movement here is rare at this hour")


@pytest.mark.parametrize("start_s", [local(7, 9), 3 * 3600.0], ids=["never watched", "clock not set"])
def test_an_unknown_hour_claims_nothing(week_bundle, start_s):
    assert not found(week_bundle, Dated(door(True, 50), start_s))


def test_a_late_night_is_one_happening(week_bundle):
    rounds = tuple(walker(DOOR, 1 + 30 * turn, 24, seed=turn) for turn in range(8))
    events = found(week_bundle, Dated(Street(240, rounds, **SMALL), local(7, 3)))
    assert events[0].start_time < 10 and events[-1].start_time < 130


def test_the_hour_is_local(monkeypatch):
    friday_night = 1_772_838_000  # 23:00 UTC
    slots = []
    for zone in ("UTC0", "EAST-3"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            slots.append(slot_at(friday_night))
    time.tzset()
    assert slots == [23, HOURS + 2]


def office_hours(weeks):
    """The rarity in each slot, after weeks with ten visits at 09:00 on each weekday."""
    summary = Summary(View(48, 48, 5))
    summary.pictures.seconds = weeks * places.WEEK_S
    seen = summary.parts["hour"]
    seen.seconds[:] = np.repeat([5, 2], HOURS) * weeks * 3600
    seen.visits[9] = summary.parts["presence"].visits[:] = 50 * weeks
    return rarity(hours.fit(summary).visits[:, 3, 3])


def test_weekends_are_told_apart_once_there_are_enough():
    assert office_hours(1)[[9, HOURS + 9, 3]] == pytest.approx([0, 0, 1], abs=0.01)
    assert office_hours(2)[[9, HOURS + 9, 3]] == pytest.approx([0, 1, 1], abs=0.01)


def test_maps_of_the_wrong_size_are_refused(week_bundle):
    with pytest.raises(ValueError, match="maps of visits"):
        replace(week_bundle.hour, visits=week_bundle.hour.visits[:, 1:])
    with pytest.raises(ValueError, match="does not fit"):
        type(week_bundle)(View(320, 180, 5), presence=week_bundle.presence)


def test_a_device_in_another_zone_keeps_the_hours_that_were_learned(monkeypatch):
    noon_utc_s, slots = 1_782_907_200, []  # A Wednesday in July.
    with monkeypatch.context() as patch:
        for zone in "CET-1CEST", "UTC0", "EST5EDT":
            patch.setenv("TZ", zone)
            time.tzset()
            slots.append(slot_at(noon_utc_s, 3600))
    time.tzset()
    assert slots == [14, 13, 13]


def test_damaged_video_is_no_evidence_that_movement_lasted(street_bundle):
    pipeline, lengths_s = Pipeline(street_bundle), []
    for frame in usual(16).frames():
        pipeline.step(*frame._replace(damaged=6 < frame.time_s < 10))
        lengths_s.append(pipeline.scene.use_activity().interval_s)
    assert 0.39 < max(lengths_s) < 0.6
