"""The product in tiles against NumPy, and screening against the combinations' literal twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oddwatch.edge.motion.combinations import Combinations
from oddwatch.kernels import products, screening
from oddwatch.kernels.simd import LANES
from tests.reference import combinations as twin

pytestmark = pytest.mark.skipif(not products.BYTE_GAIN, reason="this processor multiplies no bytes")
LARGE = 60, 150, 7


@pytest.mark.parametrize("as_bytes", [False, True])
def test_the_product_is_exact_at_every_edge_of_a_tile(as_bytes):
    rng = np.random.default_rng(0)
    for count, depth, columns in (
        (1, 4, 1),
        (products.ROWS, 12, 2 * LANES),
        (3, 8, 3 * LANES),
        (17, 100, 4 * LANES + 1),
    ):
        left = rng.choice([-127, 0, 5, 127], (count + 2, depth))
        right = rng.choice([-products.BYTE_LIMIT, 1, products.BYTE_LIMIT], (depth, columns))
        sides = left.astype(np.float32), right.astype(np.float32)
        if as_bytes:
            left += products.BYTE_ZERO
            sides = left.astype(np.uint8).view(np.int32), right.T.astype(np.int8, order="C").view(np.int32).T
        out = np.zeros((24, columns + -columns % LANES), sides[0].dtype)
        products.multiply(sides[0], 2, count, products.panels(sides[1]), out.shape[1], out)
        assert_array_equal(out[:count, :columns], left[2:] @ right)


def case(seed, apart=1.0, shape=LARGE, count=70):
    """Return a model whose subspaces lie so far apart, and rows at all distances from them."""
    (k, p, s), rng = shape, np.random.default_rng(seed)
    S = rng.normal(size=(p, s)) * (apart < 1) + apart * rng.normal(size=shape)
    X = np.einsum("nps,ns->np", S[rng.integers(k, size=count)], rng.normal(size=(count, s))) / np.sqrt(p * s)
    X += rng.normal(size=X.shape) * rng.choice([0.01, 0.5, 0.9, 3], (count, 1)) / np.sqrt(p)
    return Combinations.from_bases(S, rng.integers(1, 9, k), threshold=1, mu=0.6), X.astype(np.float32)


def screened_rows(model, X):
    out, counts = np.empty(len(X), np.float32), model.new_state().counts
    return screening.score_rows(X, screening.pack(model.Q), model.packed, counts, False, out)


@pytest.mark.parametrize("apart", [1, 0.3, 0.05])
@pytest.mark.parametrize("shape", [LARGE, (33, 256, 4), (130, 45, 10)])
def test_screening_matches_the_twin(shape, apart):
    model, X = case(0, apart, shape, count=40)
    X[5], X[6], X[7] = 0, 1e-20 * X[6], 20 * model.Q[3, :, 0] + X[7]
    X[8:12, 2] = 9
    expected, tau = twin.bounded_scores(twin.residual_maps(model.Q), model.tau, model.mu, X, threshold=1)
    state, out = model.new_state(), np.empty(len(X), np.float32)
    screen = screening.pack(model.Q)
    for rows in np.split(np.arange(len(X)), [1, 20]):
        part = out[rows[0] : rows[-1] + 1]
        assert screening.score_rows(X[rows], screen, model.packed, state.counts, True, part) == len(rows)
    assert_allclose(out, expected, atol=1e-4, rtol=1e-5)
    # A row of next to nothing ties, and any combination may win it.
    assert np.abs(state.tau - tau).sum() <= 2
    assert state.tau.sum() == tau.sum()


@pytest.mark.parametrize("apart", [1, 0.2, 0.02, 0.001])
def test_no_winner_is_screened_out(apart):
    model, X = case(1, apart, count=3000)
    assert_allclose(model.score(X), model.weigh(model.errors(X)), atol=1e-5, rtol=1e-6)


def test_screening_goes_on_only_while_it_rules_most_out():
    assert screening.pays(*LARGE)
    assert screened_rows(*case(2, count=500)) == 500
    assert screened_rows(*case(2, 0.001, count=500)) <= 64


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 1e17])
def test_a_row_too_large_to_screen_spoils_no_other(value):
    model, X = case(3, count=1200)
    X[40, 7] = value
    state, elsewhere = model.new_state(), model.new_state()
    assert_allclose(model.score(X, state), model.weigh(model.errors(X), elsewhere), atol=1e-5, rtol=1e-6)
    assert_array_equal(state.tau, elsewhere.tau)
