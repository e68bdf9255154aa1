"""`model.score(X, state)` against ONNX Runtime and NumPy, which are spared the online update."""

from functools import partial

import numpy as np

from oddwatch.edge.training.combinations import fit_combinations
from oddwatch.kernels.blocks import DIRECTIONS, SPEEDS
from tests.benchmarks.runtime import open_graph
from tests.benchmarks.timing import Row, best_times, ratio_row
from tests.reference import combinations as twin

H_FORM = """
    residuals = MatMul(X, H)
    split = Reshape(residuals, shape)
    E = ReduceSumSquare<axes=[2], keepdims=0>(split)
"""
FACTORED_FORM = """
    beta = MatMul(X, Q)
    squares = Mul(beta, beta)
    first, second = Split<axis=1>(squares)
    kept = Add(first, second)
    norm = ReduceSumSquare<axes=[1]>(X)
    E = Sub(norm, kept)
"""


def flow_histograms(count):
    """Return soft histograms, weighted by speed, of blocks of 16 cells that move roughly together."""
    rng = np.random.default_rng(0)
    heading = rng.uniform(0, DIRECTIONS, (count, 1, 1)) + rng.normal(0, 0.4, (count, 16, 1))
    speed = rng.gamma(8, 0.25, (count, 1, 1)) * rng.uniform(0.3, 1, (count, 16, 1))
    turn = (heading - np.arange(DIRECTIONS) + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2
    by_direction, by_speed = (np.maximum(0, 1 - np.abs(gap)) for gap in (turn, speed - np.arange(SPEEDS)))
    # Some blocks also go against the usual way, or stray from the usual paths.
    by_place = rng.random((count, 16, 2)) * (rng.random((count, 1, 2)) < 0.2)
    bands = np.concatenate([by_speed * speed, by_place], axis=2)
    return (bands.swapaxes(1, 2) @ by_direction).reshape(count, -1).astype(np.float32)


def onnx_scorer(body, **constants):
    graph = f"""
        scorer (float[n, p] X) => (float[n] score) {{
            {body}
            e = Mul(E, keep)
            score = ReduceMin<axes=[1], keepdims=0>(e)
        }}"""
    session = open_graph(graph, constants)
    return lambda X: session.run(["score"], {"X": X})[0]


def peers(model):
    """Return scorers with fixed weights: ONNX Runtime on H, ONNX Runtime on Q, and NumPy on Q."""
    k, p, s = model.Q.shape
    keep = (1 - model.new_state().w).astype(np.float32)
    Q = np.ascontiguousarray(model.Q.transpose(1, 2, 0).reshape(p, s * k))

    def with_numpy(X):
        # Samples run along the last axis, where NumPy's reductions are fastest.
        beta = Q.T @ X.T
        beta *= beta
        E = np.einsum("np,np->n", X, X) - beta[:k]
        E -= beta[k:]
        E *= keep[:, None]
        return E.min(axis=0)

    on_H = onnx_scorer(H_FORM, H=model.H.reshape(k * p, p).T, shape=np.array([-1, k, p]), keep=keep)
    scorers = on_H, onnx_scorer(FACTORED_FORM, Q=Q, keep=keep), with_numpy
    X = flow_histograms(64)
    for scorer in scorers:
        np.testing.assert_allclose(
            scorer(X), (model.errors(X) * keep).min(axis=1), atol=1e-4 * model.threshold
        )
    return scorers


def parity(model, X):
    H, state = twin.residual_maps(model.Q), model.new_state()
    expected, tau = twin.bounded_scores(H, model.tau, model.mu, X, threshold=model.threshold)
    scores = model.score(X, state)
    gap = (
        max(np.abs(model.errors(X) - twin.errors(H, X)).max(), np.abs(scores - expected).max())
        / model.threshold
    )
    same = np.array_equal(scores < model.threshold, expected < model.threshold) and np.array_equal(
        state.tau, tau
    )
    what = f"Errors, decisions and tau against the float64 twin, {len(X):,} blocks"
    measured = f"{gap:.0e} of T; {'equal' if same else 'not equal'}"
    return Row(what, "1e-04 of T; equal", measured, same and gap <= 1e-4)


def largest_model(samples):
    """Training never stops short of the default cap here, so the model has the largest default shape."""
    return fit_combinations(samples, coverage=1, min_share=0)


def run():
    samples = flow_histograms(30_000)
    model = largest_model(samples)
    k, p, s = model.Q.shape
    (seconds,) = best_times(partial(largest_model, samples), rounds=3)
    yield Row(
        f"Training on {len(samples):,} blocks (k = {k}, p = {p}, s = {s})", "reported", f"{seconds:.2f} s"
    )
    yield parity(model, samples[:1024])
    yield from scoring()
    yield from rates(model, samples[:16384])


def scoring():
    samples = flow_histograms(30_000)
    model = largest_model(samples)
    scorers, state = peers(model), model.new_state()
    for count in (4, 16, 64, 128, 1024):
        X = samples[:count]
        ours, on_H, *factored = best_times(
            partial(model.score, X, state), *(partial(peer, X) for peer in scorers)
        )
        what, live = f"Scoring {count:,} blocks, against", count <= 128
        if live:
            yield ratio_row(f"{what} ONNX Runtime on H", ours, on_H, 10)
        yield ratio_row(
            f"{what} the faster of ONNX Runtime and NumPy on Q", ours, min(factored), 2 if live else 1.3
        )


def rates(model, X):
    """Count the work as a dense product would, although the kernel skips features that are 0."""
    square = np.ones((1024, 1024), np.float32)
    batches = (X, 0.8), (X + np.float32(0.01), None)
    *ours, theirs = best_times(
        *(partial(model.score, batch, model.new_state()) for batch, _ in batches),
        partial(np.matmul, square, square, out=np.empty_like(square)),
    )
    for (batch, target), seconds in zip(batches, ours, strict=True):
        what = (
            f"Scoring {len(X):,} blocks with {np.mean(batch == 0):.0%} of features 0, against the SGEMM rate"
        )
        yield ratio_row(what, seconds, theirs * len(X) * model.Q.size / len(square) ** 3, target)
