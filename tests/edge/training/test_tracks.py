import subprocess
import sys

import numpy as np
import pytest
from sklearn import manifold

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training.tracks import fit_tracks
from oddwatch.edge.training.tracks_isomap import NEIGHBOURS, fit_isomap
from oddwatch.export import load, save
from tests.walks import EAST, ODD_WALKS, as_tracks, clusters, lane_walkers, walk


@pytest.fixture(scope="module")
def camera():
    return fit_tracks(lane_walkers(30, np.random.default_rng(0)), window_s=4.0)


@pytest.mark.parametrize("reason", ODD_WALKS)
def test_an_odd_walk_stands_out_while_under_way(camera, reason):
    track = walk(ODD_WALKS[reason], np.random.default_rng(1))
    X = camera.features(Tracks.of(track[:end] for end in range(45, len(track) - 20)))
    live = camera.raw(X) / camera.alarm.level
    assert live[0] < 1 < 2 < live.max()
    assert camera.reason(X[live.argmax()]) == reason
    assert camera.score(Tracks.of([track]))[0] > 2


@pytest.mark.parametrize("pause_s", [0, 3])
def test_walkers_are_quiet_even_if_they_pause(camera, pause_s):
    scores = camera.score(lane_walkers(200, np.random.default_rng(2), pause_s=pause_s))
    assert (scores >= 1).mean() <= 0.02
    assert 0 < np.median(scores) < 0.7


def test_the_score_keeps_growing_and_a_short_track_has_none(camera):
    track = walk(EAST, np.random.default_rng(3))
    scores = camera.score(Tracks.of([track[:20], *(track - [0, 0, 4**k] for k in range(2, 8))]))
    assert np.isnan(scores[0])
    assert (scores[2:] > 2 * scores[1:-1]).all()
    assert np.isnan(camera.raw(camera.features(Tracks.of([track[:20]])))).all()


@pytest.mark.parametrize("isomap", [False, True])
def test_strays_are_found_without_labels_and_after_saving(tmp_path, isomap):
    (X, y), (unseen, strange) = clusters(0)
    model = fit_tracks(as_tracks(X[~y]), isomap=isomap)
    assert Bundle(tracks=model).hash == Bundle(tracks=fit_tracks(as_tracks(X[~y]), isomap=isomap)).hash
    save(model, tmp_path / "model.npz")
    flagged = load(tmp_path / "model.npz").tracks.score(as_tracks(unseen)) >= 1
    assert flagged[strange].mean() >= 0.9
    assert flagged[~strange].mean() <= 0.03


def test_whole_tracks_keep_speed_and_dwell_in_any_units():
    rng = np.random.default_rng(0)
    seen, odd = lane_walkers(100, rng), Tracks.of([walk(EAST, rng, 60), walk(EAST, rng, pause_s=10)])
    scores = fit_tracks(seen).score(odd)
    assert (scores > 1).all()
    seen, odd = (Tracks(t.starts, t.points * [25, 1e-6, 1e-6] + 50) for t in (seen, odd))
    np.testing.assert_allclose(fit_tracks(seen).score(odd), scores, rtol=0.05)


def test_a_few_labels_help_and_cost_no_other_sort():
    rng = np.random.default_rng(0)

    def swerves(count):
        return [walk([(0, 80), (120, 80), (160, 92), (200, 80), (320, 80)], rng) for _ in range(count)]

    seen, labels = Tracks.of(lane_walkers(200, rng).split() + swerves(8)), np.arange(208) >= 200
    blind, told = fit_tracks(seen), fit_tracks(seen, labels)
    alike, others = Tracks.of(swerves(40)), Tracks.of(walk(route, rng) for route in ODD_WALKS.values())
    assert (told.score(alike) >= 1).mean() > (blind.score(alike) >= 1).mean() + 0.5
    assert (told.score(others) > np.maximum(1, 0.8 * blind.score(others))).all()


@pytest.mark.parametrize("options", [{}, {"window_s": 4.0}, {"isomap": True}])
@pytest.mark.parametrize("speed", [0, 20])
def test_identical_tracks_give_a_usable_model(options, speed):
    track = np.arange(0, 8, 0.1)[:, None] * [1, speed, 0]
    scores = fit_tracks(Tracks.of([track] * 10), **options).score(Tracks.of([track, track + np.r_[0, 0, 90]]))
    assert scores[0] < 1 < scores[1]


def test_too_few_tracks_are_refused():
    tracks = lane_walkers(12, np.random.default_rng(0))
    for given, labels in (tracks, np.arange(12) < 3), (Tracks.of([]), None):
        with pytest.raises(InputError, match="10 or more"):
            fit_tracks(given, labels)


def test_frozen_isomap_matches_scikit_learn():
    X, unseen = np.random.default_rng(0).normal(size=(2, 120, 10))
    expected = manifold.Isomap(n_neighbors=NEIGHBOURS, n_components=8).fit(X).transform(unseen)
    np.testing.assert_allclose(np.abs(fit_isomap(X).embed(unseen)[:, :-1]), np.abs(expected), atol=1e-6)


def test_training_does_not_import_scikit_learn():
    code = "import sys, oddwatch.edge.training.tracks; sys.exit('sklearn' in sys.modules)"
    assert not subprocess.run([sys.executable, "-c", code]).returncode
