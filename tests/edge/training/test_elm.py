import tracemalloc

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from oddwatch.edge.errors import InputError
from oddwatch.edge.training import WeightedELM
from oddwatch.edge.training.elm import fit_elm
from tests.reference import elm as twin
from tests.walks import clusters


@pytest.mark.parametrize("activation", ["gaussian", "sigmoid"])
def test_scikit_learn_contract(activation):
    check_estimator(WeightedELM(24, activation), on_skip=None)


@pytest.mark.parametrize("activation", ["gaussian", "sigmoid"])
@pytest.mark.parametrize(("each", "C"), [(4, 100), (250, 100), (250, 1e5)])
def test_beta_matches_both_closed_forms(activation, each, C):
    (X, y), _ = clusters(0, each)
    model = fit_elm(X, y, n_nodes=60, activation=activation, C=C, width=1)
    H = twin.hidden(X, model.centre, model.scale, model.nodes, model.offsets)
    for form in twin.beta_for_many_samples, twin.beta_for_few_samples:
        beta = form(H, twin.weights(y), np.where(y, 1, -1) - model.bias, C)
        np.testing.assert_allclose(model.beta, beta, atol=2e-3 * np.abs(beta).max())


def test_strays_are_found_whichever_label_they_have():
    (X, y), (unseen, strange) = clusters(1)
    fitted = WeightedELM().fit(X, np.where(y, "a stray", "normal"))
    flagged = fitted.predict(unseen) == "a stray"
    assert flagged[strange].mean() >= 0.9
    assert flagged[~strange].mean() <= 0.01
    np.testing.assert_array_equal(fitted.model_.score(unseen) > 0, flagged)


def test_weights_rescue_a_rare_class_that_overlaps():
    rng, y = np.random.default_rng(0), np.arange(2000) % 50 == 0
    X, unseen = rng.normal(size=(2, 2000, 2)) + 1.2 * y[:, None]
    found = [WeightedELM(32, weighted=flag).fit(X, y).predict(unseen)[y].mean() for flag in (True, False)]
    assert found[0] > 0.6 > 0.3 > found[1]


def test_memory_does_not_hold_the_hidden_layer():
    X = np.random.default_rng(0).random((100_000, 4), np.float32)
    tracemalloc.start()
    fit_elm(X, X[:, 0] > 0.9, C=10, width=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 256 * 4 / 10


@pytest.mark.parametrize("setting", [{"n_nodes": 0}, {"C": -1}, {"width": np.nan}, {"activation": "relu"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fit_elm(np.eye(4), [0, 0, 1, 1], **setting)
