import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.errors import InputError
from oddwatch.edge.flatten import flatten, rebuild
from oddwatch.edge.training import AnalysisDictionary
from oddwatch.edge.training.dictionary import fit_dictionary, unit_rows
from oddwatch.edge.training.dictionary_solver import DictionaryParams, solve
from tests.reference import dictionary as twin


def samples(n, p, classes, noise=0.5):
    rng, y = np.random.default_rng(0), np.arange(n) % classes
    return rng.normal(size=(classes, p))[y] + rng.normal(0, noise, (n, p)), y


def test_scikit_learn_contract():
    check_estimator(AnalysisDictionary(), on_skip=None)


@pytest.mark.parametrize(("n", "p", "classes"), [(41, 12, 4), (17, 30, 3), (25, 8, 2)])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.15, "lam": 0.3, "eta": 2.0}])
def test_solver_matches_the_literal_twin(n, p, classes, settings):
    X, y = samples(n, p, classes)
    X = unit_rows(X).T
    ours, (Omega, Z, E, iterations) = solve(X, y, DictionaryParams(**settings)), twin.solve(X, y, **settings)
    assert ours.convergence[:2] == (True, iterations)
    np.testing.assert_allclose(ours.XZ, X @ Z, atol=1e-6)
    np.testing.assert_allclose(ours.E, E, atol=1e-6)
    np.testing.assert_allclose(ours.Omega @ ours.Omega.T, Omega @ Omega.T, atol=1e-6)


@pytest.mark.parametrize(("n", "p", "classes"), [(4, 3, 2), (33, 64, 5), (90, 333, 30), (130, 31, 2)])
def test_kernel_matches_the_literal_twin(n, p, classes):
    X, y = samples(n + 40, p, classes, noise=2)
    model, unseen = fit_dictionary(X[:n], y[:n]), np.vstack([X[n:], np.zeros(p)])
    labels, distances = zip(*(twin.nearest(x, model) for x in unseen), strict=True)
    np.testing.assert_array_equal(model.nearest(unseen)[0], labels)
    np.testing.assert_allclose(model.nearest(unseen)[1], distances, atol=1e-3)


@pytest.mark.parametrize("known", [2, 6])
def test_a_new_class_is_unknown_and_known_ones_are_named(known):
    X, y = samples(700, 400, known + 1)
    train = (y < known) & (np.arange(len(y)) < 200)
    model = fit_dictionary(X[train], y[train])
    names, y = model.predict(X[200:]), y[200:]
    assert (names[y == known] == "unknown").all()
    assert (names == y.astype(str))[y < known].mean() >= 0.9
    np.testing.assert_array_equal(model.score(X[200:]) >= 1, names == "unknown")


def test_copies_within_a_group_do_not_shrink_the_reach():
    X, y = samples(212, 100, 3)
    clips = np.repeat(np.arange(12), 8)
    assert (fit_dictionary(X[clips], y[clips]).score(X[12:]) < 1).mean() < 0.1
    assert (fit_dictionary(X[clips], y[clips], groups=clips).score(X[12:]) < 1).mean() > 0.85


def test_the_error_term_takes_up_spikes():
    X, y = samples(120, 40, 3, noise=0.01)
    X, rng = unit_rows(X).T, np.random.default_rng(1)
    spikes = rng.choice([0, -0.5, 0.5], X.shape, p=[0.96, 0.02, 0.02])
    assert np.linalg.norm(
        solve(X + spikes, y, DictionaryParams(alpha=0.03)).E - spikes
    ) < 0.2 * np.linalg.norm(spikes)


def test_running_out_of_iterations_is_reported():
    X, y = samples(30, 10, 3)
    assert AnalysisDictionary().fit(X, y).converged_
    with pytest.warns(ConvergenceWarning, match="after 3 iterations"):
        assert not AnalysisDictionary(max_iter=3).fit(X, y).converged_
    with pytest.warns(RuntimeWarning, match="raise max_iter"):
        fit_dictionary(X, y, max_iter=3)


def test_memory_holds_nothing_of_n_by_n():
    X, y = samples(5000, 8, 3)
    tracemalloc.start()
    fit_dictionary(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * X.nbytes


def test_refitting_and_storing_change_nothing():
    X, y = samples(30, 20, 3)
    names = np.array(["登る", "wave", "courir"])[y]
    model = fit_dictionary(X, names)
    for other in (
        fit_dictionary(X, names),
        pickle.loads(pickle.dumps(model)),
        rebuild(Dictionary, flatten(model)),
    ):
        assert other.classes == ("courir", "wave", "登る")
        np.testing.assert_array_equal(other.nearest(X), model.nearest(X))


def test_a_row_that_is_not_finite_is_unknown_and_spoils_no_other():
    X, y = samples(30, 20, 3)
    model, clean = fit_dictionary(X, y), X[2:4].copy()
    X[0, 3], X[1, 19] = np.nan, np.inf
    assert list(model.predict(X[:2])) == ["unknown"] * 2
    np.testing.assert_array_equal(model.score(X[:4])[2:], model.score(clean))


def test_a_model_that_would_read_out_of_bounds_is_refused():
    model = fit_dictionary(*samples(12, 5, 3))
    for change in (
        {"labels": model.labels + 1},
        {"labels": model.labels[1:]},
        {"prototypes": model.prototypes[1:]},
        {"gallery": model.gallery[:, 1:]},
        {"reach": 0.0},
    ):
        with pytest.raises(ValueError, match=next(iter(change))):
            replace(model, **change)
    with pytest.raises(ValueError, match=r"\(n, 5\)"):
        model.nearest(np.ones((1, 6)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": np.zeros(12)}, "one class"),
        ({"y": np.arange(12)}, "second clip"),
        ({"y": [0, 1]}, "n labels"),
        ({"X": np.full((12, 5), np.nan)}, "NaN"),
        ({"X": np.ones((12, 5))}, "alike"),
        ({"groups": [1]}, "a group for each"),
        ({"eta": 1}, "eta must be above 1"),
        ({"width": 0}, "width must be"),
    ],
)
def test_bad_input_is_named(change, cause):
    X, y = samples(12, 5, 3)
    with pytest.raises(InputError, match=cause):
        fit_dictionary(**{"X": X, "y": y} | change)


def test_fitting_does_not_import_scikit_learn():
    code = "import sys, oddwatch.edge.training.dictionary; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
