"""Traces, and what the owner's verdicts on them do to a pipeline."""

from dataclasses import replace

import numpy as np
import pytest

from oddwatch.device.demo.scenes import staged_clip
from oddwatch.device.demo.street import ROAD_Y, Street, car, cyclist, eastward, walker, westward
from oddwatch.edge import Pipeline
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.examples import Example, Excused, SightingList, Trace, no_sightings
from oddwatch.kernels.sightings import COLUMNS, HOUR, NO_HOUR, has_alike
from tests.edge.test_presence import Dated, local
from tests.staging import incidents, play


@pytest.mark.parametrize(("count", "points"), [(0, 0), (1, 0), (0, 5), (96, 80)])
def test_a_trace_comes_back_from_its_bytes(count, points):
    rng = np.random.default_rng(count)
    trace = Trace(rng.random((count, COLUMNS), np.float32), 320 * rng.random((points, 3), np.float32))
    trace.sightings[:, HOUR] = NO_HOUR
    content = trace.to_bytes()
    for part, expected in zip(Trace.from_bytes(content), trace, strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-3, atol=1e-6, strict=True)
    assert len(content) <= 2048


def test_a_list_drops_repeats_and_keeps_to_its_bound_without_losing_an_end():
    way = np.tile(np.array([0, 0, 0.3, 0.02, 0.05, 0.1, 0, NO_HOUR], np.float32), (200, 1))
    way[:, 1] = np.linspace(0, 1, 200)
    sightings = SightingList(24)
    sightings.add(way[[0] * 50])
    assert len(sightings.rows) == 1
    sightings.add(way)
    assert len(sightings.rows) <= 24 and all(has_alike(sightings.rows, row, 0.0, 1.0) for row in way)


def test_a_list_keeps_to_its_bound_whatever_comes():
    rows = np.random.default_rng(0).random((3000, COLUMNS), np.float32)
    rows[:, 0] = np.arange(3000) % 3
    rows[:, HOUR] = np.where(rows[:, HOUR] < 0.2, NO_HOUR, 24 * rows[:, HOUR])
    sightings = SightingList(16)
    sightings.add(rows)
    assert 3 <= len(sightings.rows) <= 16


def ended(pipeline, frames):
    return incidents([*(pipeline.step(*frame) for frame in frames), pipeline.interrupt("end")])


def verdicts(verdict, events):
    return [Example(verdict, Trace.from_bytes(event.trace.to_bytes())) for event in events]


def ride(seed):
    return list(Street(8, (cyclist(westward(margin=18), 2, 65 + seed, seed),), seed=seed).frames())


@pytest.fixture(scope="module")
def first_ride(street_bundle):
    events = incidents(play(street_bundle, ride(0)))
    assert events
    return events


def test_harmless_quietens_its_like_until_it_is_undone(street_bundle, first_ride):
    pipeline, again = Pipeline(street_bundle), ride(1)
    pipeline.teach(verdicts("harmless", first_ride))
    assert not ended(pipeline, again)
    assert ended(pipeline, Street(7, (car(westward(margin=38), 1, 65),)).frames())
    assert ended(pipeline, Street(7, (cyclist(eastward(ROAD_Y), 1),)).frames())
    pipeline.teach([])
    assert ended(pipeline, again)


def test_a_harmless_car_does_not_come_back_as_a_trajectory(street_bundle):
    pipeline, frames = Pipeline(street_bundle), list(staged_clip().frames())
    pipeline.teach(verdicts("harmless", incidents(play(street_bundle, frames))))
    assert not ended(pipeline, frames)


def test_verdicts_survive_a_swap_even_to_another_working_size(street_bundle, first_ride):
    pipeline = Pipeline(street_bundle)
    pipeline.teach(verdicts("harmless", first_ride))
    pipeline.swap(Bundle(replace(street_bundle.view, width=64, height=48)))
    pipeline.swap(street_bundle)
    assert not ended(pipeline, ride(1))


def test_real_beats_harmless_from_a_verdict_or_a_bundle(street_bundle, first_ride):
    harmless = np.vstack([no_sightings(), *(event.trace.sightings for event in first_ride)])
    pipeline, again = Pipeline(replace(street_bundle, excused=Excused(harmless))), ride(1)
    assert not ended(pipeline, again)
    pipeline.teach(verdicts("harmless", first_ride) + verdicts("real", first_ride))
    assert ended(pipeline, again)


def test_real_keeps_the_weights_by_place_from_learning_it(street_bundle, first_ride):
    frames = ride(1)

    def last_of_five_is_raised(examples):
        pipeline = Pipeline(Bundle(street_bundle.view, motion=street_bundle.motion))
        pipeline.teach(examples)
        rides = [[frame._replace(time_s=frame.time_s + 10 * turn) for frame in frames] for turn in range(5)]
        return [ended(pipeline, each) for each in rides][-1]

    assert not last_of_five_is_raised([])
    assert last_of_five_is_raised(verdicts("real", first_ride))


def test_presence_that_is_harmless_at_14_is_an_event_at_03(street_bundle):
    bundle = Bundle(street_bundle.view, presence=street_bundle.presence)
    street = Street(8, (walker([(60, ROAD_Y + 10), (320, ROAD_Y + 10)], 1),))

    def events(examples, day, hour):
        pipeline = Pipeline(bundle)
        pipeline.teach(examples)
        return ended(pipeline, Dated(street, local(day, hour)).frames())

    examples = verdicts("harmless", events([], 0, 14))
    assert examples and not events(examples, 1, 15)
    assert [event.kind for event in events(examples, 1, 3)] == ["presence"]
