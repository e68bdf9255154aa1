import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from oddwatch.device.demo.street import EAST_Y, cyclist, eastward
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.warm_up import warm_up
from tests.staging import incidents, play, reports, usual

RIDER = cyclist(eastward(), start_s=3)
STAGED = usual(13).adding(RIDER)


@pytest.fixture(scope="module")
def frames():
    return list(STAGED.frames())


def test_ordinary_traffic_is_quiet(street_bundle):
    results = play(street_bundle, usual(40))
    assert reports(results) == []
    assert results[0].score is None
    assert all(0 <= result.score < 1 for result in results[1:-1])


def test_an_incident_opens_updates_and_closes_with_a_box_on_the_cause(street_bundle, frames):
    new, *updates, end = reports(play(street_bundle, frames))
    assert (new.type, {update.type for update in updates}, end.type) == ("new", {"update"}, "end")
    assert 3 < new.time == end.start_time < 4.2
    assert 7.5 < end.end_time < 9.5
    assert not end.interrupted
    assert end.top_score >= new.score >= 1
    for update in updates[:3]:
        left, top, right, bottom = update.box
        assert left < RIDER.position(update.time)[0] < right < left + 90
        assert top < EAST_Y - 15 < bottom


@pytest.mark.parametrize(("size", "fps"), [((640, 360), 25), ((480, 360), 15), ((320, 180), 5)])
def test_size_and_rate_do_not_change_the_event(street_bundle, frames, size, fps):
    [expected] = incidents(play(street_bundle, frames))
    results = play(street_bundle, replace(STAGED, size=size, fps=fps))
    [found] = incidents(results)
    assert found.start_time == pytest.approx(expected.start_time, abs=0.5)
    assert found.frame_size == size
    assert sum(result.analysed for result in results) == pytest.approx(13 * min(fps, 10), abs=3)


def test_scores_do_not_depend_on_later_frames(street_bundle, frames):
    whole, part = ([result.score for result in play(street_bundle, frames[:n])] for n in (130, 50))
    assert part[:50] == whole[:50]


@pytest.mark.parametrize("jump_s", [60, -60])
def test_a_jump_in_time_interrupts_the_incident(street_bundle, frames, jump_s):
    later = [frame._replace(time_s=frame.time_s + jump_s) for frame in frames[55:]]
    first, second = incidents(play(street_bundle, frames[:55] + later))
    assert (first.interrupted, second.interrupted) == (True, False)
    assert first.end_time == pytest.approx(5.4)


def test_weights_learn_unless_frozen(street_bundle, frames):
    for online in (True, False):
        state = street_bundle.motion.combinations.new_state()
        play(street_bundle, frames[:30], state=state, settings=Settings(online=online))
        assert (state.tau.sum() > street_bundle.motion.combinations.tau.sum()) == online


def test_a_dropped_pipeline_is_freed_at_once(street_bundle, frames):
    pipeline = Pipeline(street_bundle)
    for frame in frames[:60]:
        pipeline.step(*frame)
    scene = weakref.ref(pipeline.scene)
    del pipeline
    assert scene() is None


def test_a_frame_allocates_nothing_large(street_bundle, frames):
    warm_up(street_bundle)
    pipeline = Pipeline(street_bundle)
    for frame in frames[:45]:
        pipeline.step(*frame)
    tracemalloc.start()
    most = 0
    for frame in frames[45:]:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        pipeline.step(*frame)
        most = max(most, tracemalloc.get_traced_memory()[1] - before)
    tracemalloc.stop()
    assert most < frames[0].luma.nbytes


@pytest.mark.parametrize(
    ("picture", "time_s", "cause"),
    [
        (np.zeros((90, 90, 3), np.uint8), 0, "shape"),
        (np.zeros((90, 90)), 0, "float64"),
        (np.zeros((8, 90), np.uint8), 0, "90x8"),
        (None, 0, "NoneType"),
        (np.zeros((90, 90), np.uint8), float("nan"), "time"),
    ],
)
def test_bad_frames_are_refused(street_bundle, picture, time_s, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline(street_bundle).step(picture, time_s)


def test_a_model_without_a_view_is_refused():
    with pytest.raises(InputError, match="not trained on video"):
        Pipeline(Bundle())


@pytest.mark.parametrize(
    ("unit", "named"), [(1e3, "100 s apart"), (1e9, "s apart"), (0, "do not rise"), (-1, "do not rise")]
)
def test_times_that_are_not_seconds_are_refused(street_bundle, unit, named):
    pipeline, picture = Pipeline(street_bundle), next(usual(1).frames()).luma
    with pytest.raises(InputError, match=f"{named}.*times in seconds"):
        for number in range(400):
            pipeline.step(picture, number / 10 * unit)


def test_a_camera_that_keeps_dropping_out_is_not_refused(street_bundle):
    pipeline, picture = Pipeline(street_bundle), next(usual(1).frames()).luma
    for number in range(30):
        pipeline.step(picture, 100.0 * number)
        pipeline.interrupt("the stream ended")
    assert [pipeline.step(picture, number / 10).health for number in range(2)] == ["starting", "ok"]
