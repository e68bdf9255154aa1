"""The trainer of sparse combinations."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from oddwatch.edge.errors import InputError
from oddwatch.edge.training import SparseCombinations
from oddwatch.edge.training.combinations import fit_combinations
from tests.reference import combinations as twin


def planes(count, seed=0):
    """Return samples near five planes, which are the same for every seed."""
    bases, rng = np.random.default_rng(99).random((5, 24, 2)) ** 4, np.random.default_rng(seed)
    X = np.einsum("nps,ns->np", bases[rng.integers(5, size=count)], rng.uniform(0.5, 2, (count, 2)))
    return (X + rng.normal(0, 0.02, X.shape)).astype(np.float32)


def oddities(count):
    return 2 * np.random.default_rng(7).random((count, 24), np.float32) ** 4


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("solver", ["eigen", "gradient"])
def test_it_is_a_scikit_learn_estimator(solver):
    check_estimator(SparseCombinations(solver=solver))


@pytest.mark.parametrize("solver", ["eigen", "gradient"])
def test_oddities_in_training_are_not_learned(solver):
    odd = oddities(20)
    estimator = SparseCombinations(solver=solver).fit(np.vstack([planes(4000), odd]))
    assert (estimator.predict(odd) == -1).all()
    assert np.mean(estimator.predict(planes(2000, seed=1)) == 1) > 0.97
    assert 0 < estimator.model_.mu < estimator.model_.threshold


def test_an_oddity_that_repeats_needs_its_share():
    X = np.vstack([planes(4000), np.tile(oddities(1), (12, 1))])
    for min_share, strange in (0.01, True), (0.001, False):
        model = fit_combinations(X, min_share=min_share, coverage=1, lam=0.05, threshold=0.05)
        assert (model.score(X[-1:])[0] >= model.threshold) == strange


def test_published_rounds_cover_every_sample_and_count_their_members():
    X = np.vstack([planes(300), oddities(6)])
    model = fit_combinations(X, lam=0.05, threshold=0.1, mu=0.02, coverage=1, min_share=0)
    assert_array_equal(model.tau, twin.member_counts(twin.residual_maps(model.Q), X, 0.05))
    assert (model.tau.sum(), model.threshold, model.mu) == (len(X), 0.1, 0.02)


def test_the_gradient_solver_reaches_the_eigenvectors():
    X = planes(2000)
    settings = {"n_atoms": 4, "max_combinations": 1, "lam": 4.0, "tol": 0, "max_steps": 2000}
    exact, stepped = (fit_combinations(X, solver=solver, **settings) for solver in ("eigen", "gradient"))
    assert_allclose(stepped.H, exact.H, atol=0.05)


def test_one_combination_still_finds_anomalies():
    model = fit_combinations(planes(1000), n_atoms=10, max_combinations=1)
    assert model.Q.shape == (1, 24, 10)
    assert (model.score(oddities(50), model.new_state()) > model.threshold).all()


def test_the_same_samples_give_the_same_model_in_any_unit():
    model, again, scaled = (fit_combinations(planes(3000) * unit) for unit in (1, 1, 1024))
    assert_array_equal(model.H, again.H)
    assert_array_equal(model.tau, scaled.tau)
    assert scaled.threshold == pytest.approx(model.threshold * 1024**2)


@pytest.mark.parametrize("X", [np.zeros((50, 24)), np.ones((50, 24)), np.ones((1, 24))])
def test_samples_without_variety_are_normal_and_others_are_not(X):
    model = fit_combinations(X)
    assert model.score(X).max() < model.threshold < model.score(oddities(5)).min()


def test_training_makes_no_copy_of_the_samples():
    X = planes(300_000)
    fit_combinations(X[:100])
    tracemalloc.start()
    fit_combinations(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(
    ("X", "settings", "cause"),
    [
        (np.zeros((0, 4)), {}, "shape"),
        (np.zeros(4), {}, "shape"),
        (np.full((9, 4), np.nan), {}, "NaN"),
        (np.eye(4), {"n_atoms": 0}, "n_atoms"),
        (np.eye(4), {"coverage": 2}, "coverage"),
        (np.eye(4), {"lam": 0}, "lam"),
        (np.eye(4), {"solver": "newton"}, "solver"),
    ],
)
def test_bad_input_names_its_cause(X, settings, cause):
    with pytest.raises(InputError, match=cause):
        fit_combinations(X, **settings)


def test_the_plain_function_leaves_scikit_learn_unloaded():
    code = "import sys, oddwatch.edge.training.combinations; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
