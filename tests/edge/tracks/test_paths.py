import numpy as np
import pytest

from oddwatch.edge.tracks.paths import STILL, Tracks, describe, latest_windows
from tests.reference import elm as twin


@pytest.mark.parametrize("seed", range(5))
def test_features_match_their_twins(seed):
    rng = np.random.default_rng(seed)
    steps = [np.c_[rng.uniform(0.05, 1, m), rng.normal(0, 4, (m, 2))] for m in rng.integers(15, 80, 10)]
    tracks = Tracks.of(step.cumsum(axis=0) for step in steps)
    whole = [twin.whole_features(track) for track in tracks.split()]
    np.testing.assert_allclose(describe(tracks, None, sliding=False).X, whole, atol=1e-8)
    latest = [twin.window_features(track, 4, STILL) for track in tracks.split()]
    np.testing.assert_allclose(describe(tracks, 4, sliding=False).X, latest, atol=1e-8)
    X, owners = describe(tracks, 4, sliding=True)
    assert len(X) > 3 * tracks.size
    np.testing.assert_allclose(X[np.cumsum(np.bincount(owners)) - 1], latest, atol=1e-8)


def test_short_tracks_have_no_pieces_and_long_gaps_cost_nothing():
    line = np.arange(6.0)[:, None] * np.ones(3)
    tracks = Tracks.of([line[:0], line[:3], line * [0, 1, 1], line / 5, line * 1e12, line * [1, 0, 0]])
    assert describe(tracks, None, sliding=True).owners.tolist() == [3, 4, 5]
    X, owners = describe(tracks, 4, sliding=True)
    assert set(owners) == {4, 5}
    assert len(X) < 12
    assert np.isfinite(X).all()
    assert not len(describe(Tracks.of([]), 4, sliding=True).X)


@pytest.mark.parametrize(
    ("starts", "times"),
    [([0, 9], [0, 1]), ([1, 2], [0, 1]), ([0, 5, 2], [0, 1]), ([0, 2], [1, 0]), ([0, 2], [0, np.nan])],
)
def test_broken_tracks_never_reach_the_kernel(starts, times):
    with pytest.raises(ValueError, match=r"starts|finite"):
        describe(Tracks(np.array(starts), np.c_[times, times, times]), None, sliding=False)


def test_a_trackers_paths_are_described_like_any_other_tracks():
    rng = np.random.default_rng(0)
    paths = [
        rng.uniform(0, (step_s, 9, 9), (n, 3)).cumsum(axis=0) for n, step_s in ((90, 0.2), (3, 9), (9, 0.2))
    ]
    X, stretches = latest_windows(paths, 4.0), describe(Tracks.of(paths), 4.0, sliding=False)
    np.testing.assert_array_equal(X[:1], stretches.X)
    assert np.isnan(X[1:]).all()
