import io
import random
from itertools import islice

import numpy as np
import pytest

from oddwatch.device.demo.scenes import staged_clip
from oddwatch.device.demo.street import Street, eastward, walker
from oddwatch.edge import Pipeline
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.look import training as look
from oddwatch.edge.motion import training as motion
from oddwatch.edge.training import reference
from oddwatch.edge.training.fitting import fit, fit_summaries
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summariser, Summary
from oddwatch.edge.view import View
from tests.staging import incidents, play, usual

VIEW = View(320, 180, 10)


def stored(summary):
    file = io.BytesIO()
    np.savez(file, **summary.arrays())
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        return Summary.from_arrays(summary.view, arrays)


@pytest.fixture(scope="module")
def periods():
    """One pass over a stream, in which each period is scored by a fit to those before it."""
    pipeline, frames, summaries = Pipeline(Bundle(VIEW)), usual(160).frames(), []
    summariser = Summariser(pipeline)
    for _ in range(4):
        summaries.append(summariser.play(islice(frames, 400)))
        pipeline.swap(fit(Summary.merged(VIEW, summaries), for_scoring=True).bundle)
    return summaries


def test_a_calibrated_bundle_is_fitted_from_stored_summaries_alone(periods):
    bundle = fit_summaries([stored(summary) for summary in periods], 5).bundle
    assert bundle.hash == fit_summaries(periods, 5).bundle.hash
    assert bundle.motion.alarm.seconds == pytest.approx(120, abs=1)
    assert incidents(play(bundle, usual(30, seed=5))) == []
    assert [round(event.start_time / 6) for event in incidents(play(bundle, staged_clip()))] == [1, 3]


def test_a_period_that_is_dropped_leaves_no_trace(periods):
    before = fit_summaries(periods[:3], 5).bundle.hash
    assert fit_summaries(periods, 5).bundle.hash != before
    assert fit_summaries(periods[:3], 5).bundle.hash == before
    assert Summary.merged(VIEW, periods[1:]).seconds == pytest.approx(120)


def test_a_summary_stops_growing(monkeypatch):
    monkeypatch.setattr(motion, "_KEPT_CELLS", 2000)
    monkeypatch.setattr(reference, "_KEPT_PICTURES", 5)
    monkeypatch.setattr(look, "MOST_THUMBNAILS", 5)
    short, long = (Summariser(Pipeline(Bundle(VIEW))).play(usual(seconds).frames()) for seconds in (15, 45))
    sizes = [sum(array.nbytes for array in summary.arrays().values()) for summary in (short, long)]
    assert sizes[1] < 1.05 * sizes[0]


def test_a_gap_ends_tracks_in_training_as_it_does_live():
    frames = Street(14, (walker(eastward(), start_s=0),)).frames()
    frames = [frame._replace(time_s=frame.time_s + 60 * (frame.time_s >= 7)) for frame in frames]
    paths = Summariser(Pipeline(Bundle(VIEW))).play(frames, last=True).parts["tracks"].paths.items()
    assert len(paths) == 2 and all(np.ptp(path[:, 0]) < 7 for path in paths)


def test_reservoirs_of_parts_merge_into_that_of_the_whole():
    keys = random.Random(0)
    entries = [(keys.random(), np.full(keys.randint(1, 9), index)) for index in range(3000)]
    whole, parts, joined = Reservoir(200), [Reservoir(200) for _ in range(3)], Reservoir(200)
    for key, item in entries:
        whole.add(key, item)
        parts[item[0] // 1000].add(key, item)
    for part in parts:
        joined += part
    kept = np.concatenate(whole.items()).tolist()
    assert 190 < len(kept) <= 200 and np.concatenate(joined.items()).tolist() == kept
    assert np.concatenate([item for _, item in sorted(entries)]).tolist()[: len(kept)] == kept
