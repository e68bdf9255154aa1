"""What is left, taken or only lit otherwise. Long clips have few frames, since only one a second settles."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from oddwatch.device.demo.street import EAST_Y, ROAD_Y, WEST_Y, Actor, Street, box, car, passers_by, walker
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.training.camera import train
from tests.staging import incidents, play
from tests.weather import LightChange, during

FPS = 2
PORCH = (250, ROAD_Y - 18)
NEW, STAYING = "something new is here, and is not moving", "something is staying here longer than usual"
TAKEN, MISSING = "something that was left here is gone", "something that is usually here is gone"


def street(seconds, *extras, seed=77, every_s=6):
    return Street(seconds, passers_by(seconds, seed, every_s), fps=FPS, seed=seed).adding(*extras)


def trained(clips):
    bundle = train(clips).bundle
    return Bundle(bundle.view, change=bundle.change, look=bundle.look, outlook=bundle.outlook)


def changes(bundle, frames):
    return [(event.reason, event.start_time) for event in incidents(play(bundle, frames))]


def soon_after(time_s):
    return pytest.approx(time_s + 12, abs=5)


def covers(event, place):
    (left, top, right, bottom), (x, y) = event.box, place
    return left <= x <= right and top <= y - 6 <= bottom


def fidgeting(place, start_s, end_s):
    """Someone who stands, and shifts from foot to foot."""
    times, (x, y) = np.arange(start_s, end_s, 3.0), place
    steps = np.random.default_rng(int(x)).uniform(-3, 3, len(times))
    return replace(
        walker([place]), waypoints=tuple((t, x + step, y) for t, step in zip(times, steps, strict=True))
    )


@pytest.fixture(scope="module")
def bundle():
    return trained([street(30, seed=seed) for seed in range(4)])


def test_a_box_stands_out_of_a_crowd_in_which_people_stand():
    def crowd(seconds, seed):
        places = np.random.default_rng(seed).uniform(20, 300, seconds // 10)
        standing = (fidgeting((x, WEST_Y), 10 * n + 6, 10 * n + 26) for n, x in enumerate(places))
        return street(seconds, *standing, seed=seed, every_s=3)

    bundle, place = trained([crowd(40, seed) for seed in range(6)]), (160, WEST_Y)
    assert changes(bundle, crowd(60, 9)) == []
    (event,) = incidents(play(bundle, crowd(60, 9).adding(box(place, 8))))
    assert event.reason == NEW and covers(event, place) and event.start_time < 8 + 45


@pytest.mark.parametrize("taken_s", [60, 330], ids=["during its alarm", "as part of the scene"])
def test_a_parcel_that_is_taken_raises_its_own_event(bundle, taken_s):
    left, taken = incidents(play(bundle, street(taken_s + 45, box(PORCH, 6, taken_s))))
    assert (left.reason, left.start_time) == (NEW, soon_after(6))
    assert (taken.reason, taken.start_time) == (TAKEN, soon_after(taken_s))
    assert covers(taken, PORCH) and not taken.interrupted


def test_a_thief_who_hides_the_parcel_first_does_not_hide_the_theft(bundle):
    clip = street(90, box(PORCH, 6, 60), fidgeting((PORCH[0], PORCH[1] + 6), 54, 66))
    assert changes(bundle, clip) == [(NEW, soon_after(6)), (TAKEN, soon_after(63))]


def test_someone_who_stands_and_leaves_is_neither_a_thing_nor_missed(bundle):
    assert changes(bundle, street(80, fidgeting((100, EAST_Y), 6, 60))) == [(STAYING, soon_after(6))]


def test_an_open_alarm_hides_no_other_and_each_waits_its_own_time(bundle):
    van = Actor(car([(0, 0)]).shape, ((6, 70, ROAD_Y), (99, 70, ROAD_Y)))
    first, second = incidents(play(bundle, street(60, van, box(PORCH, 40))))
    assert covers(first, (70, ROAD_Y - 10)) and first.end_time > 59
    assert covers(second, PORCH) and second.start_time == soon_after(40)


def shelves(picture, time_s):
    picture[130:170, 220:290] = np.random.default_rng(0).uniform(60, 220, (10, 14)).repeat(4, 0).repeat(5, 1)
    return picture


def plain_coat(picture, time_s):
    picture[138:162, 240:266] = 40
    return picture


@pytest.mark.parametrize(("trained_with_it", "reason"), [(False, NEW), (True, MISSING)])
def test_a_plain_thing_before_busy_shelves_has_come_or_gone_as_it_really_has(trained_with_it, reason):
    usual = (shelves, plain_coat) if trained_with_it else (shelves,)
    bundle = trained([street(20, *usual, seed=seed) for seed in range(3)])
    coat = during(plain_coat, 0, 6) if trained_with_it else during(plain_coat, 6)
    assert changes(bundle, street(25, shelves, coat)) == [(reason, soon_after(6))]


def sky(picture, time_s):
    x, y = np.arange(320) - 0.3 * time_s, np.arange(30)[:, None]
    picture[:30] = 200 + 50 * np.tanh(3 * np.sin(x / 11 + np.sin(y / 7)) * np.sin(y / 6 + x / 37))
    return picture


def test_drifting_clouds_are_no_change():
    bundle = trained([street(20, lambda picture, _: sky(picture, 0), seed=seed) for seed in range(3)])
    assert changes(bundle, street(100, sky, box(PORCH, 80))) == [(NEW, soon_after(80))]


def test_shadows_that_fade_with_the_sun_are_no_change():
    def sun(until_s):
        lit = np.ones((180, 320), np.float32)
        lit[135:175, 30:60] = lit[50:70, 150:230] = 0
        return lambda picture, time_s: (
            picture * (0.5 + 0.5 * lit * np.interp(time_s, (until_s, until_s + 6), (1, 0)))
        )

    bundle = trained([street(20, sun(99), seed=seed) for seed in range(3)])
    assert changes(bundle, street(60, sun(10), box(PORCH, 40))) == [(NEW, soon_after(40))]


class Planes(NamedTuple):
    u: np.ndarray
    v: np.ndarray

    def chroma(self):
        return self.u, self.v


def in_colour(clip, bag_from_s=np.inf, colour_from_s=0):
    """Coloured house fronts, and a red bag that is exactly as bright as the ground."""
    for frame in clip.frames():
        u, v = np.full((2, 90, 160), 128, np.uint8)
        if frame.time_s >= colour_from_s:
            u[:40, np.arange(160) % 20 < 10] = 90
        if frame.time_s >= bag_from_s:
            v[68:75, 121:130] = 175
        yield frame._replace(colour=Planes(u, v))


def test_a_thing_that_differs_only_in_colour_is_found(bundle):
    (event,) = incidents(play(bundle, in_colour(street(25), bag_from_s=6)))
    assert (event.reason, event.start_time) == (NEW, soon_after(6)) and covers(event, PORCH)


def test_colour_that_returns_at_dawn_is_no_change(bundle):
    assert changes(bundle, in_colour(street(50), bag_from_s=30, colour_from_s=8)) == [(NEW, soon_after(30))]


def test_what_is_ordinary_by_day_is_odd_at_night():
    def van(picture, time_s):
        picture[125:178, 20:110], picture[135:150, 30:100] = 15, 50
        return picture

    def parked(start_s):
        return during(van, start_s)

    def lamp(picture, time_s):
        return picture * np.linspace(0.7, 0.1, 320, dtype=np.float32)

    days = [street(24, parked(8 + seed), seed=seed) for seed in range(3)]
    bundle = trained([clip for day in days for clip in (day, street(24, lamp, seed=day.seed))])
    assert changes(bundle, street(30, parked(8))) == []
    (event,) = incidents(play(bundle, street(30, parked(8), lamp)))
    assert "when the scene looks like this" in event.reason and covers(event, (70, ROAD_Y - 10))


def test_light_that_training_never_saw_is_no_odd_look(bundle):
    clip = street(70, LightChange(6, 0.3, 0.3, 1 / 3), box(PORCH, 50))
    assert changes(bundle, clip) == [(NEW, soon_after(50))]
