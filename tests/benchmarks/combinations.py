"""`model.score(X, state)` against ONNX Runtime and NumPy, which are spared the online update."""

from functools import partial
from itertools import product

import numpy as np

from oddwatch.edge.motion.combinations import Combinations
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
    {summed}
    norm = ReduceSumSquare<axes=[1]>(X)
    E = Sub(norm, kept)
"""


def factored_form(s):
    """Return the graph on Q. Splitting and adding is ONNX Runtime's quickest way to sum a few atoms."""
    atoms = ", ".join(f"atom{atom}" for atom in range(s))
    summed = f"{atoms} = Split<axis=1>(squares) kept = {'Add' if s == 2 else 'Sum'}({atoms})"
    return FACTORED_FORM.format(summed=summed if s > 1 else "kept = Identity(squares)")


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


def kept_shares(model):
    return (1 - model.new_state().w).astype(np.float32)


def checked(scorer, model, X):
    expected = (model.errors(X) * kept_shares(model)).min(axis=1)
    np.testing.assert_allclose(scorer(X), expected, atol=1e-5 * np.square(X).sum(axis=1).max())
    return scorer


def peers_on_Q(model, X):
    """Return ONNX Runtime and NumPy on the factored form, with fixed weights, once they agree on X."""
    (k, p, s), keep = model.Q.shape, kept_shares(model)
    Q = np.ascontiguousarray(model.Q.transpose(1, 2, 0).reshape(p, s * k))

    def with_numpy(X):
        # Samples run along the last axis, where NumPy's reductions are fastest.
        beta = Q.T @ X.T
        beta *= beta
        E = np.einsum("np,np->n", X, X) - beta[:k]
        for atom in range(1, s):
            E -= beta[atom * k : (atom + 1) * k]
        E *= keep[:, None]
        return E.min(axis=0)

    return [checked(peer, model, X) for peer in (onnx_scorer(factored_form(s), Q=Q, keep=keep), with_numpy)]


def peer_on_H(model, X):
    k, p, _ = model.Q.shape
    constants = {"H": model.H.reshape(k * p, p).T, "shape": np.array([-1, k, p]), "keep": kept_shares(model)}
    return checked(onnx_scorer(H_FORM, **constants), model, X)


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
    yield from across_shapes()


def scoring():
    samples = flow_histograms(30_000)
    model = largest_model(samples)
    scorers = peer_on_H(model, samples[:64]), *peers_on_Q(model, samples[:64])
    state = model.new_state()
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


def dense_case(shape, count, alike, rng):
    """Return a model and rows without zeros. Nine in ten lie near a subspace, and the rest anywhere.

    With `alike`, one direction holds most of every row and is in every subspace, as with uncentred data.
    """
    k, p, s = shape
    S = rng.normal(size=shape)
    beta = rng.normal(size=(count, s))
    if alike:
        S[:, :, 0] = 1 + 0.3 * S[:, :, 0]
        beta[:, 0] = 3 * np.sqrt(s)
    X = np.einsum("nps,ns->np", S[rng.integers(k, size=count)], beta) / np.sqrt(s)
    X += rng.normal(size=X.shape) * np.where(rng.random((count, 1)) < 0.1, 1, 0.3)
    model = Combinations.from_bases(S, rng.integers(100, 1000, k), threshold=0.2 * p, mu=0.15 * p)
    return model, X.astype(np.float32)


def dense_ratios(shapes, counts, rng):
    """Yield (ratio, rows, shape) against the faster peer. Every other model has subspaces that are alike."""
    for number, shape in enumerate(shapes):
        model, X = dense_case(shape, max(counts), number % 2, rng)
        scorers = partial(model.score, state=model.new_state()), *peers_on_Q(model, X[:64])
        for count in counts:
            calls = (partial(scorer, X[:count]) for scorer in scorers)
            ours, *theirs = best_times(*calls, rounds=7, burst_s=0.001)
            yield min(theirs) / ours, count, shape


def across_shapes():
    rng = np.random.default_rng(0)
    grid = list(product((8, 32, 128), (32, 128, 512), (1, 4, 10)))
    drawn = np.geomspace((8, 32, 1), (128, 512, 10), 1000)
    drawn = [tuple(round(size) for size in shape) for shape in rng.permuted(drawn, axis=0)[:30]]
    for name, shapes in ("a grid of", grid), ("drawn at random,", drawn):
        ratios = sorted(dense_ratios(shapes, (1, 16, 128, 1024, 4096), rng))
        for rows, counts, target in ("1 to 128", (1, 16, 128), 2), ("1,024 and 4,096", (1024, 4096), 1.2):
            chosen = [entry for entry in ratios if entry[1] in counts]
            (worst, count, (k, p, s)), median = chosen[0], chosen[len(chosen) // 2][0]
            met = sum(ratio >= target for ratio, *_ in chosen)
            yield Row(
                f"{rows} dense rows, {name} {len(shapes)} shapes, against the faster peer on Q",
                f"{target}x",
                f"median {median:.2f}x; worst {worst:.2f}x ({count:,} rows, k = {k}, p = {p}, s = {s});"
                f" {met} of {len(chosen)} on target",
                worst >= target,
            )
