"""Kernels, a reloaded npz and stock ONNX Runtime agree within 1e-4 of the threshold."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.tracks.paths import describe
from oddwatch.edge.training.tracks import fit_tracks
from oddwatch.export import heads, load, save
from oddwatch.export.runtime import OnnxRuntime
from tests.export import models
from tests.walks import lane_walkers

seeds = pytest.mark.parametrize("seed", range(8))


@pytest.fixture
def stored(tmp_path):
    """Return a model's reloaded npz, and a function that runs its ONNX file."""

    def store(model):
        save(model, tmp_path / "a.npz")
        save(model, tmp_path / "a.onnx")
        save(load(tmp_path / "a.onnx"), tmp_path / "b.npz")
        assert (tmp_path / "b.npz").read_bytes() == (tmp_path / "a.npz").read_bytes()
        session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
        return load(tmp_path / "a.npz"), lambda name, X, **more: session.run(
            [name], {f"{name.split('/')[0]}/X": X, **more}
        )[0]

    return store


def spoilt(X):
    X = np.vstack([X, X[:3]])
    X[-1], X[-2, 1], X[-3, 1] = np.nan, np.inf, np.nan
    return X


def agree(found, expected, threshold):
    # Far above the threshold, float32 cannot hold 1e-4 of it.
    np.testing.assert_allclose(found, expected, atol=1e-4 * threshold, rtol=1e-5)


@seeds
@pytest.mark.parametrize("options", [{}, {"max_weight": 1, "reach": None, "memory": None}])
def test_motion(stored, seed, options):
    model, X = models.combinations(seed, **options)
    if len(model.Q) == model.max_weight == 1:
        # A weight of 1 leaves of an error only its rounding, which grows with the error.
        X *= np.sqrt(100 * model.threshold / model.errors(X).max())
    (bundle, run), X = stored(model), spoilt(X)
    np.testing.assert_array_equal(bundle.motion.combinations.score(X), model.score(X))
    agree(run("motion/score", X), model.score(X), model.threshold)
    agree(run("motion/errors", X), model.errors(X), model.threshold)

    ours, theirs = model.new_state(), model.new_state()
    agree(model.weigh(OnnxRuntime().errors(model)(X), theirs), model.score(X, ours), model.threshold)
    np.testing.assert_array_equal(theirs.tau, ours.tau)
    later = replace(model, tau=ours.tau[::-1])
    w = later.new_state().w.astype(np.float32)
    agree(run("motion/score", X, **{"motion/w": w}), later.score(X), model.threshold)


@seeds
@pytest.mark.parametrize("activation", ["gaussian", "sigmoid"])
def test_elm(stored, seed, activation):
    model, X = models.elm(seed, activation)
    (bundle, run), X = stored(model), spoilt(X)
    np.testing.assert_array_equal(bundle.tracks.elm.score(X), model.score(X))
    agree(run("tracks/output", X), model.score(X), 1)


@seeds
@pytest.mark.parametrize("isomap", [False, True])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_tracks(stored, seed, isomap):
    model, X = models.tracks(seed, isomap)
    (bundle, run), X = stored(model), spoilt(X)
    np.testing.assert_array_equal(bundle.tracks.raw(X), model.raw(X))
    agree(run("tracks/score", X), model.raw(X) / model.alarm.level, 1)
    agree(OnnxRuntime().raw(model)(X), model.raw(X), model.alarm.level)


@seeds
def test_a_cameras_tracks_even_where_they_repeat_the_training(seed):
    rng = np.random.default_rng(seed)
    trained = lane_walkers(30, rng)
    model = fit_tracks(trained, window_s=4)
    X = np.vstack([describe(tracks, 4, sliding=True).X for tracks in (trained, lane_walkers(10, rng))])
    agree(OnnxRuntime().raw(model)(X), model.raw(X), model.alarm.level)


@seeds
def test_actions(stored, seed):
    model, X = models.dictionary(seed)
    (bundle, run), X = stored(model), spoilt(np.vstack([X, 0 * X[0]]))
    np.testing.assert_array_equal(bundle.actions.dictionary.score(X), model.score(X))
    agree(run("actions/score", X), model.score(X), 1)
    labels, distances = OnnxRuntime().nearest(model)(X)
    np.testing.assert_array_equal(labels, model.nearest(X)[0])
    agree(distances, model.nearest(X)[1], model.reach)


@pytest.mark.parametrize("isomap", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 30])
def test_each_head_of_three_runs_alone(stored, tmp_path, isomap, rows):
    (motion, A), (tracks, B), (actions, C) = (
        models.combinations(5),
        models.tracks(0, isomap),
        models.dictionary(1),
    )
    _, run = stored(Bundle(motion=MotionModel(motion), tracks=tracks, actions=ActionModel(actions)))
    agree(run("motion/score", A[:rows]), motion.score(A)[:rows], motion.threshold)
    agree(run("tracks/raw", B[:rows]), tracks.raw(B)[:rows], tracks.alarm.level)
    agree(run("actions/score", C[:rows]), actions.score(C)[:rows], 1)
    file = onnx.load(tmp_path / "a.onnx")
    assert (file.ir_version, [(o.domain, o.version) for o in file.opset_import]) == (8, [("", 17)])
    assert {"motion/H", "tracks/beta", "actions/Omega"} <= {
        name for node in file.graph.node for name in node.input
    }


@pytest.mark.parametrize(
    ("make", "constant"), [(models.combinations, "TAPER"), (models.tracks, "TRUST")], ids=["motion", "tracks"]
)
def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch, make, constant):
    monkeypatch.setattr(heads, constant, 0.1)
    with pytest.raises(InputError, match="disagree"):
        save(make(5)[0], tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
