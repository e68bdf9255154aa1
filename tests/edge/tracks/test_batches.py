import numpy as np
import pytest

from oddwatch.edge.tracks import batches
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training import tracks_sample
from oddwatch.edge.training.tracks import fit_tracks
from tests.walks import EAST, ODD_WALKS, lane_walkers, walk


@pytest.mark.parametrize("window_s", [None, 4.0])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, window_s):
    walkers = lane_walkers(30, np.random.default_rng(0)).split()
    tracks = Tracks.of([np.empty((0, 3)), *walkers, walkers[0][:2], np.empty((0, 3))])
    model = fit_tracks(tracks, window_s=window_s)
    scores = model.score(tracks)
    monkeypatch.setattr(batches, "BATCH_POINTS", 100)
    assert len(list(batches.batches(tracks))) > 10
    np.testing.assert_allclose(batches.score_in_batches(model, tracks), scores, atol=1e-3)
    np.testing.assert_allclose(fit_tracks(tracks, window_s=window_s).score(tracks), scores, atol=1e-3)
    assert batches.long_enough(tracks, window_s).tolist() == (~np.isnan(scores)).tolist()


def test_starts_that_miss_some_points_are_still_refused():
    starts, points = lane_walkers(12, np.random.default_rng(0))
    for wrong in starts[1:], starts[:-1]:
        with pytest.raises(ValueError, match="starts must"):
            fit_tracks(Tracks(wrong, points))


def test_a_sample_of_the_stretches_is_enough_to_learn_from(monkeypatch):
    monkeypatch.setattr(tracks_sample, "MOST_STRETCHES", 1000)
    rng = np.random.default_rng(0)
    model = fit_tracks(lane_walkers(300, rng), window_s=4.0)
    assert (model.score(lane_walkers(200, rng)) >= 1).mean() <= 0.03
    assert (model.score(Tracks.of(walk(route, rng) for route in ODD_WALKS.values())) > 1).all()


def test_a_sample_is_bounded_and_keeps_strays_whole_and_anchors(monkeypatch):
    monkeypatch.setattr(tracks_sample, "MOST_STRETCHES", 100)
    rng = np.random.default_rng(0)
    parked = np.arange(20_000)[:, None] * [1.0, 0, 0]
    tracks, strange = Tracks.of([parked, *(walk(EAST, rng) for _ in range(60))]), np.arange(61) > 10
    counts = tracks_sample.count_stretches(tracks, 4.0)
    sample = tracks_sample.sample_stretches(tracks, 4.0, counts, strange, np.arange(1, 11))
    kept = np.bincount(sample.owners, minlength=61)
    assert 50 < kept[0] < 150
    assert kept[1:11].all()
    assert ((kept == 0) | (kept == counts))[strange].all()
    assert 100 <= kept[strange].sum() < 100 + counts[strange].max()
