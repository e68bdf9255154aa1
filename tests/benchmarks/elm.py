"""`WeightedELM.fit` against scikit-learn, and `model.score(X)` against ONNX Runtime and NumPy."""

from functools import partial
from timeit import timeit

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training import WeightedELM
from oddwatch.edge.training.tracks import fit_tracks
from tests.benchmarks.runtime import open_graph
from tests.benchmarks.timing import Row, best_times, ratio_row
from tests.reference import elm as twin
from tests.walks import clusters, lane_walkers

GAUSSIAN = """
    scorer (float[n, p] X) => (float[n] score) {
        centred = Sub(X, centre)
        Z = Mul(centred, scale)
        products = Gemm(Z, slopes, starts)
        norm = ReduceSumSquare<axes=[1]>(Z)
        exponents = Sub(products, norm)
        H = Exp(exponents)
        output = MatMul(H, beta)
        score = Add(output, bias)
    }"""


def peers(model):
    """Return scorers in ONNX Runtime and in NumPy."""
    arrays = {name: getattr(model, name) for name in ("centre", "scale", "beta", "bias")}
    arrays |= {"slopes": 2 * model.nodes.T, "starts": -np.square(model.nodes).sum(axis=1)}
    constants = {name: np.asarray(array, np.float32, order="C") for name, array in arrays.items()}
    centre, scale, beta, bias, slopes, starts = constants.values()
    session = open_graph(GAUSSIAN, constants)

    def with_numpy(X):
        Z = (X - centre) * scale
        H = Z @ slopes
        H += starts
        H -= np.einsum("np,np->n", Z, Z)[:, None]
        return np.exp(H, out=H) @ beta + bias

    return lambda X: session.run(["score"], {"X": X})[0], with_numpy


def fitting():
    peers = {"SVC": SVC(class_weight="balanced"), "MLP": MLPClassifier(random_state=0)}
    # The time that SVC takes depends on how far the classes overlap.
    for noise, name in (0.02, "well apart"), (0.1, "overlapping"):
        (X, y), _ = clusters(0, each=3840, strays=800, noise=noise)
        (ours,) = best_times(partial(WeightedELM(C=1000, width=1).fit, X, y), rounds=5)
        for peer, estimator in peers.items():
            what = f"Fitting {len(X):,} tracks, classes {name}, against {peer}"
            yield ratio_row(what, ours, timeit(partial(estimator.fit, X, y), number=1), 10)


def scoring():
    (X, y), (unseen, _) = clusters(0, each=800, strays=96)
    model, unseen = WeightedELM(C=1000, width=1).fit(X, y).model_, unseen.astype(np.float32)
    scorers = peers(model)
    for peer in scorers:
        np.testing.assert_allclose(peer(unseen), model.score(unseen), atol=1e-3)
    exact = twin.hidden(unseen, model.centre, model.scale, model.nodes) @ model.beta + model.bias
    gap = np.abs(model.score(unseen) - exact).max()
    yield Row(f"Outputs against the float64 twin, {len(unseen):,} tracks", "1e-04", f"{gap:.0e}", gap <= 1e-4)
    for count, target in (1, 2), (4, 2), (16, 2), (64, 1), (4096, 1.5):
        ours, *theirs = best_times(*(partial(score, unseen[:count]) for score in (model.score, *scorers)))
        what = f"Scoring tracks, {count:,} at a time, against the faster of ONNX Runtime and NumPy"
        yield ratio_row(what, ours, min(theirs), target)


def run():
    yield from fitting()
    yield from scoring()
    walkers = lane_walkers(2000, np.random.default_rng(0))
    million = Tracks.of(walkers.split() * 4)
    for window_s, name in (None, "whole tracks"), (4.0, "windows of 4 s"):
        train = partial(fit_tracks, walkers, window_s=window_s)
        fit_s, score_s = best_times(train, partial(train().score, million), rounds=2)
        yield Row(f"Training on {walkers.size:,} tracks, {name}", "reported", f"{fit_s:.2f} s")
        yield Row(f"Scoring {len(million.points):,} rows, {name}", "reported", f"{score_s:.2f} s")
