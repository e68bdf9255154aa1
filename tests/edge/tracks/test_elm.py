import pickle
from dataclasses import replace

import numpy as np
import pytest

from oddwatch.edge.tracks.elm import ELM
from oddwatch.export import load, save
from tests.reference import elm as twin


def machine(rng, count=70, p=5, sigmoid=False):
    parts = rng.normal(size=p), rng.uniform(0.2, 2, p) / p**0.5, rng.normal(size=(count, p)) / p**0.5
    kind = {"offsets": rng.normal(size=count)} if sigmoid else {"usual": (count + 1) // 2}
    return ELM(*parts, rng.normal(size=count), 0.5, **kind)


@pytest.mark.parametrize("sigmoid", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_kernel_matches_its_twin(seed, sigmoid):
    rng = np.random.default_rng(seed)
    model = machine(rng, rng.integers(1, 200), rng.integers(1, 40), sigmoid)
    X = rng.normal(size=(seed + 1, len(model.centre))) * rng.choice([1, 30], (seed + 1, 1), p=[0.8, 0.2])
    H = twin.hidden(X, model.centre, model.scale, model.nodes, model.offsets)
    np.testing.assert_allclose(model.score(X), H @ model.beta + model.bias, atol=5e-5)
    if not sigmoid:
        gaps = ((X - model.centre) * model.scale)[:, None] - model.nodes[: model.usual]
        np.testing.assert_allclose(model.measure(X)[1], np.linalg.norm(gaps, axis=2).min(axis=1), 1e-5, 2e-3)


@pytest.mark.parametrize("sigmoid", [False, True])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
def test_a_bad_row_scores_infinity_and_spoils_no_other(bad, sigmoid):
    model, X = machine(np.random.default_rng(0), sigmoid=sigmoid), np.ones((6, 5))
    X[1, 2] = bad
    scores = model.score(X)
    assert scores[1] == np.inf
    np.testing.assert_allclose(np.delete(scores, 1), model.score(X[:1])[0], atol=1e-6)


def test_wrong_shapes_are_refused():
    model = machine(np.random.default_rng(0))
    assert model.score(np.ones((0, 5))).shape == (0,)
    for shape in (5,), (2, 4), (2, 5, 1):
        with pytest.raises(ValueError, match=r"\(n, 5\)"):
            model.score(np.ones(shape))
    for change in {"beta": np.ones(3)}, {"scale": np.full(5, np.nan)}, {"usual": 71}:
        with pytest.raises(ValueError, match=next(iter(change))):
            replace(model, **change)


@pytest.mark.parametrize("sigmoid", [False, True])
def test_a_bare_model_survives_a_bundle_and_a_pickle(tmp_path, sigmoid):
    model, X = machine(np.random.default_rng(0), sigmoid=sigmoid), np.eye(5)
    save(model, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        np.testing.assert_array_equal(arrays["tracks/beta"], model.beta)
    for copy in load(tmp_path / "model.npz").tracks.elm, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.score(X), model.score(X))
