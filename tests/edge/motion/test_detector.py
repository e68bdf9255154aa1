"""The motion detector knows what is usual at each place of the drawn street, and says what was not."""

import numpy as np
import pytest

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import EAST_Y, ROAD_Y, WEST_Y, cyclist, eastward, walker, westward
from oddwatch.edge.training.camera import train
from tests.staging import incidents, play, usual


def motion_incidents(bundle, street):
    return [event for event in incidents(play(bundle, street)) if event.kind == "motion"]


@pytest.mark.parametrize("seed", [77, 78])
def test_ordinary_traffic_raises_nothing(street_bundle, seed):
    assert not motion_incidents(street_bundle, usual(30, seed))


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        (westward(EAST_Y), "against the usual direction here"),
        (eastward(WEST_Y), "against the usual direction here"),
        (eastward(ROAD_Y), "movement where there is rarely any"),
        (westward(ROAD_Y), "movement where there is rarely any"),
    ],
)
def test_a_walker_out_of_place_is_caught(street_bundle, path, reason):
    stray = walker(path, start_s=3, seed=4)
    (event,) = motion_incidents(street_bundle, usual(12).adding(stray))
    assert 3 < event.start_time < 6
    assert event.reason == reason
    (left, top, right, bottom), (x, y) = event.box, stray.position(event.end_time)
    assert left <= x <= right and top <= y - 15 <= bottom and right - left < 80


def test_a_crowd_that_scatters_is_caught(street_bundle):
    rng = np.random.default_rng(0)
    starts = np.column_stack([rng.uniform(100, 220, 8), rng.choice([EAST_Y, WEST_Y], 8)])
    runners = [
        walker([(x, y), (x + np.sign(x - 160) * 200, y + rng.uniform(-25, 25))], 3, speed=60, seed=seed)
        for seed, (x, y) in enumerate(starts)
    ]
    event, *others = motion_incidents(street_bundle, usual(8).adding(*runners))
    assert all(other.group == event.group for other in others)
    assert 3 < event.start_time < 4.5
    assert event.reason == "faster than usual here"


def test_an_oddity_in_training_does_not_become_normal():
    first, *others = ordinary_clips()
    bundle = train([first.adding(cyclist(westward(margin=18), 8)), *others]).bundle
    (event,) = motion_incidents(bundle, usual(9).adding(cyclist(westward(margin=18), 3, seed=1)))
    assert event.reason == "faster than usual here"
