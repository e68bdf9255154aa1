"""What keeps happening at one spot grows quiet there, and nothing else does."""

from functools import cache

import numpy as np
import pytest

from oddwatch.device.demo.street import ROAD_Y, Street, box, car, cyclist, eastward, walker
from oddwatch.edge import Pipeline, Settings
from oddwatch.export.runtime import OnnxRuntime
from tests.staging import usual


def towel(picture, time_s):
    """Stripes that wave over the road, and are a bright thing beside anyone who passes."""
    y, x = np.mgrid[136:172, 120:200]
    sway = 9 * (y - 130) / 40 * np.sin(2.2 * time_s) + 2 * np.sin(y / 4 - 6 * time_s)
    cloth = abs(x - sway - 160) < 18
    picture[136:172, 120:200][cloth] = (210 + 35 * np.sin((x - sway) / 1.8))[cloth]
    return picture


@cache
def windy():
    return list(Street(20).adding(towel).frames())


def watch(pipeline, frames, start_s):
    """Return the incidents that open."""
    frames = frames.frames() if isinstance(frames, Street) else frames
    results = [pipeline.step(frame.luma, start_s + frame.time_s) for frame in frames]
    return [event for result in results for event in result.events if event.type == "new"]


def in_the_wind(bundle, loops=10, **options):
    pipeline = Pipeline(bundle, **options)
    return pipeline, [event for loop in range(loops) for event in watch(pipeline, windy(), 20 * loop)]


def test_a_towel_grows_quiet_unless_the_weights_are_frozen(street_bundle):
    pipeline, events = in_the_wind(street_bundle)
    assert 1 <= len(events) <= 3 and not pipeline.open_incidents
    assert in_the_wind(street_bundle, settings=Settings(online=False))[0].open_incidents


def test_onnx_runtime_gives_the_same_events(street_bundle):
    ours, theirs = (in_the_wind(street_bundle, 8, backend=each) for each in (None, OnnxRuntime()))
    assert [(e.kind, e.time, e.box) for e in ours[1]] == [(e.kind, e.time, e.box) for e in theirs[1]]
    assert not theirs[0].open_incidents


@pytest.mark.parametrize(
    "oddity",
    [
        cyclist(eastward(), 2),
        car(eastward(ROAD_Y, margin=38), 2),
        walker([(125, ROAD_Y), (195, ROAD_Y)], 2, speed=12),
    ],
    ids=["elsewhere", "a car there", "a walker across it"],
)
def test_something_else_is_still_caught(street_bundle, oddity):
    pipeline, _ = in_the_wind(street_bundle)
    assert watch(pipeline, Street(10).adding(towel, oddity), 200)


@pytest.mark.parametrize(("calm_s", "odd_again"), [(30, False), (1200, True)])
def test_the_discount_fades_once_it_stops(street_bundle, calm_s, odd_again):
    pipeline, _ = in_the_wind(street_bundle)
    assert bool(watch(pipeline, windy(), 200 + calm_s)) == odd_again


def test_the_weights_outlive_a_swap_and_go_with_the_state(street_bundle):
    pipeline, _ = in_the_wind(street_bundle)
    pipeline.swap(street_bundle)
    assert not watch(pipeline, windy(), 200)
    assert not watch(Pipeline(street_bundle, state=pipeline.state), windy(), 220)


def test_what_comes_every_two_minutes_is_never_learned(street_bundle):
    pipeline, frames = Pipeline(street_bundle), list(usual(8).adding(cyclist(eastward(), 1)).frames())
    assert all(watch(pipeline, frames, 120 * turn) for turn in range(8))


def test_a_look_that_keeps_coming_back_grows_quiet_and_a_parcel_is_still_caught(street_bundle):
    pipeline, street = Pipeline(street_bundle), Street(45, fps=2).adding(box((260, 160), 15, 35))
    frames = list(street.frames())
    counts = [len(watch(pipeline, frames, 45 * turn)) for turn in range(5)]
    assert counts == [1, 1, 0, 0, 0]
    (event,) = watch(pipeline, street.adding(box((60, 160), 15)), 225)
    assert event.kind == "change" and event.box[2] < 100


def test_a_parcel_beside_a_towel_is_caught(street_bundle):
    pipeline, _ = in_the_wind(street_bundle)
    (event,) = watch(pipeline, Street(20).adding(towel, box((212, 165), 1)), 200)
    assert event.kind == "change"


def test_what_motion_has_let_pass_does_not_come_back_as_another_kind(street_bundle):
    pipeline, frames = Pipeline(street_bundle), list(Street(10).adding(cyclist(eastward(), 1)).frames())
    counts = [len(watch(pipeline, frames, 10 * turn)) for turn in range(6)]
    assert counts[:2] == [1, 1] and not any(counts[3:])


def test_the_weights_can_be_stored_until_they_have_faded(street_bundle):
    places, state = in_the_wind(street_bundle)[0].state.places, street_bundle.motion.combinations.new_state()
    state.places.restore(places.to_bytes(210))
    assert not watch(Pipeline(street_bundle, state=state), windy()[:100], 210)
    assert len(places.to_bytes(210)) < 100_000 and places.to_bytes(2000) is None
