"""What is large or rolls among the drawn street's walkers is odd at any speed. Company is not."""

from dataclasses import replace

import numpy as np
import pytest

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import (
    ROAD_Y,
    WALKING_SPEED,
    WEST_Y,
    Stroke,
    car,
    cyclist,
    eastward,
    walker,
    westward,
)
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.size.detector import GLIDING, LARGE
from oddwatch.edge.training.camera import train
from oddwatch.edge.training.correction import extend
from tests.staging import incidents, play, usual


def cart(y=WEST_Y, start_s=1, seed=0):
    return car(westward(y, margin=36), start_s, WALKING_SPEED, seed)


def wheelchair(seed=0):
    def strokes(travelled, shade):
        return [
            *(Stroke((0, -7), (0, -7), radius, tone) for radius, tone in ((7, 30), (4, 130))),
            Stroke((-2, -16), (-1, -11), 4, shade + 25),
            Stroke((0, -10), (9, -9), 2, shade),
            Stroke((9, -9), (10, -2), 1.7, shade),
            Stroke((-1, -22), (-1, -22), 2.8, 75),
        ]

    return replace(walker(westward(), 1, seed=seed), shape=strokes)


def top_size_score(bundle, street, **options):
    pipeline = Pipeline(bundle, **options)
    return max(pipeline.cues["size"].score for frame in street.frames() if pipeline.step(*frame).analysed)


@pytest.mark.parametrize(("thing", "reason"), [(cart(), LARGE), (wheelchair(), GLIDING)])
def test_wheels_at_a_walk_are_caught(street_bundle, thing, reason):
    (event,) = incidents(play(street_bundle, usual(8).adding(thing)))
    assert (event.kind, event.reason) == ("motion", reason)
    assert 1 < event.start_time < 5
    (left, top, right, bottom), (x, y) = event.box, thing.position(event.end_time)
    assert left <= x <= right and top <= y - 10 <= bottom and right - left < 100


@pytest.mark.parametrize("speed", [35, 65])
def test_a_cyclist_is_fast_above_all(street_bundle, speed):
    (event,) = incidents(play(street_bundle, usual(6).adding(cyclist(westward(margin=18), 1, speed))))
    assert event.reason == "faster than usual here"


@pytest.mark.parametrize("apart", [(7, 0), (4, 6), (0, 8)])
def test_three_who_walk_together_are_ordinary(street_bundle, apart):
    paths = (np.add(westward(), np.multiply(apart, place)).tolist() for place in (-1, 0, 1))
    company = (walker(path, 1, seed=seed) for seed, path in enumerate(paths))
    assert top_size_score(street_bundle, usual(7).adding(*company)) < 0.5


def test_walkers_whose_legs_are_masked_do_not_glide(street_bundle):
    legs = ((0, 0.58), (1, 0.58), (1, 0.7), (0, 0.7))
    assert top_size_score(street_bundle, usual(7), settings=Settings(ignore=(legs,))) < 0.5


@pytest.mark.parametrize("fps", [2, 3, 5])
def test_walkers_do_not_glide_when_the_frame_rate_drops(street_bundle, fps):
    assert top_size_score(street_bundle, usual(20, fps=fps)) < 0.5


def test_a_place_where_nothing_moved_has_no_usual_size(street_bundle):
    assert top_size_score(street_bundle, usual(7).adding(cart(ROAD_Y + 10))) < 0.5


def test_carts_are_ordinary_where_they_usually_go_and_only_there():
    clips = [
        clip.adding(*(cart(ROAD_Y, start_s, seed) for start_s in range(-16, int(clip.seconds), 9)))
        for seed, clip in enumerate(ordinary_clips())
    ]
    bundle = train(clips).bundle
    assert top_size_score(bundle, usual(7).adding(cart(ROAD_Y, seed=9))) < 0.5
    assert top_size_score(bundle, usual(7).adding(cart(seed=9))) > 1


def test_a_wheelchair_can_be_taught_and_a_cart_in_the_other_lane_stays_odd(street_bundle):
    bundle = extend(street_bundle, [usual(10, 5).adding(wheelchair(1))]).bundle
    assert not incidents(play(bundle, usual(8).adding(wheelchair())))
    assert top_size_score(bundle, usual(7).adding(car(eastward(margin=36), 1, WALKING_SPEED))) > 1
