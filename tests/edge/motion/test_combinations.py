"""The frozen model and its kernels against their literal twin."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from oddwatch.edge.motion.combinations import Combinations
from oddwatch.kernels import screening
from tests.reference import combinations as twin

PUBLISHED = {"max_weight": 1, "reach": None, "memory": None}
seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
# Subspaces that leave under three dimensions free give errors so small that rounding picks the winner.
shapes = st.tuples(
    st.sampled_from([1, 2, 17, 48, 49, 100]), st.sampled_from([6, 16, 48, 64, 70]), st.integers(1, 5)
).filter(lambda shape: shape[1] - shape[2] >= 3)


def scene(shape=(8, 48, 2), seed=0, count=60, **weighting):
    """Return a model, its float64 H, and samples with zeros whose errors lie on both sides of T and mu."""
    k, p, s = shape
    rng = np.random.default_rng(seed)
    S = rng.normal(size=shape)
    X = np.einsum("nps,ns->np", S[rng.integers(k, size=count)], rng.normal(size=(count, s))) / np.sqrt(p)
    X += rng.normal(size=(count, p)) * rng.uniform(0, 2, (count, 1)) / np.sqrt(p)
    X[rng.random(X.shape) < 0.3] = 0
    model = Combinations.from_bases(S, rng.integers(1, 4, k), threshold=1, mu=0.6, **weighting)
    return model, twin.residual_maps(S), X.astype(np.float32)


@seeded
@given(shapes, st.integers(0, 1000))
def test_with_the_limits_off_it_is_the_published_rule(shape, seed):
    model, H, X = scene(shape, seed, **PUBLISHED)
    expected, tau = twin.published_scores(H, model.tau, model.mu, X)
    state = model.new_state()
    scores = model.score(X, state)
    assert_allclose(model.errors(X), twin.errors(H, X), atol=1e-4)
    assert_allclose(scores, expected, atol=1e-4)
    assert_array_equal(scores < 1, expected < 1)
    assert_array_equal(state.tau, tau)


@seeded
@given(
    shapes, st.integers(0, 1000), st.sampled_from([{}, {"memory": 0.25}, {"reach": 1.5, "max_weight": 0.2}])
)
def test_bounded_weights_match_the_twin_however_rows_are_batched(shape, seed, weighting):
    model, H, X = scene(shape, seed, **weighting)
    expected, tau = twin.bounded_scores(H, model.tau, model.mu, X, threshold=1, **weighting)
    state, elsewhere = model.new_state(), model.new_state()
    scores = np.concatenate([model.score(batch, state) for batch in np.split(X, [0, 1, 8])])
    assert_allclose(scores, expected, atol=1e-4)
    assert_array_equal(state.tau, tau)
    # Screening sums in another order. The other kernels agree to the last bit.
    rounding = 1e-5 if screening.pays(*shape) else 0
    assert_allclose(model.weigh(model.errors(X), elsewhere), scores, rtol=0, atol=rounding)
    assert_array_equal(elsewhere.tau, tau)


@seeded
@given(shapes, st.integers(0, 1000), st.sampled_from([0.1, 0.3, 1]))
def test_the_sparse_and_dense_kernels_give_the_same_bits(shape, seed, share):
    model, H, X = scene(shape, seed)
    X[np.random.default_rng(seed).random(X.shape) > share] = 0
    state, elsewhere = model.new_state(), model.new_state()
    assert_allclose(model.errors(X), twin.errors(H, X), atol=1e-4)
    assert_array_equal(model.score(X, state, sparse=True), model.weigh(model.errors(X), elsewhere))
    assert_array_equal(state.tau, elsewhere.tau)


def test_without_a_state_nothing_is_learned():
    model, H, X = scene()
    expected, _ = twin.bounded_scores(H, model.tau, -1, X, threshold=1)
    model.score(X, model.new_state())
    assert_allclose(model.score(X), expected, atol=1e-4)
    assert_allclose(model.weigh(model.errors(X)), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 50, 3), (8, 500, 3)])
@pytest.mark.parametrize("length", [10, 14, 20, 100, 1000])
def test_a_long_sample_near_a_subspace_keeps_its_small_error(length, shape):
    model, _, X = scene(shape, count=20)
    X = (length * model.Q[5, :, 1] + 0.5 * X).astype(np.float32)
    expected = twin.errors(twin.residual_maps(model.Q), X)
    assert_allclose(model.errors(X), expected, atol=1e-4, rtol=1e-4)


def test_only_the_first_of_tied_combinations_counts():
    model, H, X = scene((100, 16, 2))
    X[::2] = 0
    state = model.new_state()
    expected, tau = twin.bounded_scores(H, model.tau, model.mu, X, threshold=1)
    assert_allclose(model.score(X, state), expected, atol=1e-4)
    assert_array_equal(state.tau, tau)


def with_error(model, errors):
    """Return samples that have these errors under the first combination, and greater under the rest."""
    away = np.random.default_rng(1).normal(size=(len(errors), model.Q.shape[1])) @ model.H[0]
    return 5 * model.Q[0, :, 0] + away * np.sqrt(errors / np.square(away).sum(axis=1))[:, None]


@pytest.mark.parametrize("k", [1, 2, 48])
def test_a_pattern_that_repeats_hides_no_anomaly_unless_the_limits_are_off(k):
    model = replace(scene((k, 48, 2))[0], tau=np.full(k, 20))
    anomalies = with_error(model, np.geomspace(1.001, 3, 200))
    flag = np.tile(with_error(model, np.array([0.4])), (100 * 20 * k, 1))
    for tried, found in (model, 1), (replace(model, **PUBLISHED), 0):
        state = tried.new_state()
        tried.score(flag, state)
        assert np.mean(tried.score(anomalies, state) >= 1) == found


@pytest.mark.parametrize("tau", [[100, 100, 100, 100], [250, 50, 50, 50]])
def test_a_recurring_pattern_scores_less_and_is_forgotten_once_it_stops(tau):
    model = replace(scene((4, 48, 2))[0], tau=tau)
    flag, state = with_error(model, np.array([0.4])), model.new_state()
    scores = model.score(np.tile(flag, (4000, 1)), state)
    assert scores[-1] < 0.85 * scores[0]
    assert state.w.max() <= model.max_weight
    model.score(np.tile(model.Q[1, :, 0], (10_000, 1)), state)
    assert model.score(flag, state)[0] >= scores[0]
    assert state.tau.sum() < 5 * model.tau.sum()


def test_counts_stay_exact_past_float32():
    model = replace(scene((2, 6, 1), **PUBLISHED)[0], tau=[2**30, 1])
    state = model.new_state()
    model.score(np.zeros((3, 6)), state)
    assert state.tau[0] == 2**30 + 3


@pytest.mark.parametrize("weighting", [{}, PUBLISHED])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("zeros", [0, 40])
def test_a_row_that_is_not_finite_is_never_normal(value, weighting, zeros):
    model, _, X = scene(**weighting)
    X[:, :zeros] = 0
    state, clean = model.new_state(), model.new_state()
    X[2, 7] = value
    scores = model.score(X, state)
    assert scores[2] == model.weigh(np.full((1, 8), np.nan), state)[0] == np.inf
    assert_array_equal(np.delete(scores, 2), model.score(np.delete(X, 2, axis=0), clean))
    assert_array_equal(state.tau, clean.tau)


def test_the_residual_is_what_the_nearest_combination_leaves():
    model, H, X = scene()
    assert_allclose(model.residual(X[0]), -H[twin.errors(H, X[:1]).argmin()] @ X[0], atol=1e-5)


def test_a_pickled_or_stored_state_carries_on():
    model, _, X = scene()
    state = model.new_state()
    model.score(X, state)
    copy, restored = pickle.loads(pickle.dumps(model)), model.new_state(state.tau)
    assert "packed" not in vars(copy)
    scores = copy.score(np.asfortranarray(X, float), pickle.loads(pickle.dumps(state)))
    assert_array_equal(scores, model.score(X, restored))
    assert_array_equal(scores, model.score(X, state))


@pytest.mark.parametrize(
    "change",
    [
        {"H": np.zeros((8, 48, 48))},
        {"H": np.zeros((8, 48))},
        {"Q": np.full((8, 48, 2), np.nan)},
        {"Q": np.ones((8, 48, 2))},
        {"tau": np.ones(7)},
        {"tau": np.zeros(8)},
        {"tau": np.full(8, np.inf)},
        {"threshold": 0},
        {"threshold": None},
        {"mu": np.nan},
        {"max_weight": 1.5},
        {"reach": "1"},
        {"memory": -1},
    ],
)
def test_a_damaged_model_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(scene()[0], **change)


def test_wrong_shapes_and_foreign_states_are_refused():
    model, _, X = scene()
    for wrong in X[0], X[:, 1:], X[None]:
        with pytest.raises(ValueError, match=r"\(n, 48\)"):
            model.score(wrong)
    with pytest.raises(ValueError, match=r"\(n, 8\)"):
        model.weigh(X)
    with pytest.raises(ValueError, match="another model"):
        model.score(X, scene(seed=1)[0].new_state())
