"""The scene and open incidents belong to the camera, and outlive a change of bundle."""

from dataclasses import replace

import pytest

from oddwatch.device.demo.scenes import staged_clip
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.camera import train
from tests.staging import incidents, play, reports, usual


def bag(picture, time_s):
    if time_s > 10:
        picture[146:172, 30:62] = 235
        picture[152:166, 38:54] = 20
    return picture


@pytest.fixture(scope="module")
def retrained():
    return train([usual(60, seed) for seed in (3, 4)]).bundle


def swapping(first, second, clip, at_s):
    """Every report, with a change of bundle at that time."""
    pipeline, events = Pipeline(first), []
    for frame in clip.frames():
        if frame.time_s == at_s:
            events += pipeline.swap(second)
        events += pipeline.step(*frame).events
    return events + list(pipeline.interrupt("end").events)


@pytest.mark.parametrize("at_s", [15, 28], ids=["before its event", "during its event"])
def test_a_left_bag_is_one_incident_across_a_swap(street_bundle, retrained, at_s):
    clip = usual(40).adding(bag)
    (expected,) = incidents(play(street_bundle, clip))
    (found,) = (event for event in swapping(street_bundle, retrained, clip, at_s) if event.type == "end")
    assert (found.kind, found.end_time) == ("change", expected.end_time)
    assert found.start_time == pytest.approx(expected.start_time, abs=1.1)


def test_a_swap_raises_nothing_by_itself(street_bundle, retrained):
    assert swapping(street_bundle, retrained, usual(40), 15) == []


def test_a_moving_thing_stays_one_incident(street_bundle, retrained):
    events = swapping(street_bundle, retrained, staged_clip(), 8)
    assert [event.type for event in events if event.type != "update"] == ["new", "end"] * 2


def test_an_incident_that_cannot_go_on_ends_as_interrupted(street_bundle):
    smaller = train([usual(40, size=(160, 90))]).bundle
    for other in replace(street_bundle, motion=None, size=None), smaller:
        first_end = next(e for e in swapping(street_bundle, other, staged_clip(), 8) if e.type == "end")
        assert (first_end.time, first_end.interrupted) == (7.9, True)


def test_a_refused_swap_changes_nothing(street_bundle, retrained):
    pipeline, results = Pipeline(street_bundle), []
    for frame in staged_clip().frames():
        if frame.time_s == 8:
            with pytest.raises(InputError, match="no actions"):
                pipeline.swap(retrained, settings=Settings(alert_on=("wave",)))
        results.append(pipeline.step(*frame))
    assert reports([*results, pipeline.interrupt("end")]) == reports(play(street_bundle, staged_clip()))
