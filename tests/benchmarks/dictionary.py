"""The speed of the dictionary: fitting, and `model.nearest(X)` against ONNX Runtime and NumPy."""

import tracemalloc
from functools import partial
from timeit import timeit

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from oddwatch.edge.training.dictionary import fit_dictionary, unit_rows
from oddwatch.edge.training.dictionary_solver import DictionaryParams, solve
from tests.benchmarks.runtime import open_graph
from tests.benchmarks.timing import Row, best_times, ratio_row
from tests.data import DATA
from tests.edge.training.test_dictionary import samples
from tests.reference import dictionary as twin

GRAPH = """
    classifier (float[n, p] X) => (int32[n] label, float[n] distance) {
        unit = LpNormalization<axis=1>(X)
        Z = Sub(unit, centre)
        codes = MatMul(Z, Omega)
        likeness = Gemm(codes, gallery, starts)
        winner = ArgMax<axis=1, keepdims=0>(likeness)
        label = Gather(labels, winner)
        prototype = Gather(prototypes, label)
        products = Mul(Z, prototype)
        along = ReduceSum<keepdims=0>(products, features)
        usual = MatMul(Z, variation)
        whole = ReduceSumSquare<axes=[1], keepdims=0>(Z)
        forgiven = ReduceSumSquare<axes=[1], keepdims=0>(usual)
        square = Sub(whole, forgiven)
        length = Sqrt(square)
        cosine = Div(along, length)
        gap = Sub(one, cosine)
        twice = Add(gap, gap)
        distance = Sqrt(twice)
    }"""
_TWIN_ITERATIONS = 3  # Each costs the twin seconds, and both solvers need the same number.


def peers(model):
    """Return classifiers in ONNX Runtime and in NumPy."""
    lengths = np.hypot(np.linalg.norm(model.gallery, axis=1), model.lift)
    constants = {
        name: getattr(model, name) for name in ("centre", "Omega", "labels", "prototypes", "variation")
    }
    constants |= {"gallery": model.gallery.T / lengths, "starts": model.lift**2 / lengths}
    constants |= {"one": np.float32(1), "features": [1]}
    session = open_graph(GRAPH, constants)
    gallery, starts = constants["gallery"], constants["starts"]

    def with_numpy(X):
        Z = X / np.sqrt(np.einsum("np,np->n", X, X))[:, None] - model.centre
        labels = model.labels[(Z @ model.Omega @ gallery + starts).argmax(axis=1)]
        usual = Z @ model.variation
        square = np.einsum("np,np->n", Z, Z) - np.einsum("nv,nv->n", usual, usual)
        return labels, np.sqrt(2 - 2 * np.einsum("np,np->n", Z, model.prototypes[labels]) / np.sqrt(square))

    return lambda X: session.run(["label", "distance"], {"X": X}), with_numpy


def faces(share=0.0):
    """Return training and test halves. That share of the training entries is noise over their whole range."""
    with np.load(DATA / "tables/ar-faces.npz") as table:
        X, y, *test = (table[name] for name in ("X_train", "y_train", "X_test", "y_test"))
    rng = np.random.default_rng(0)
    return (np.where(rng.random(X.shape) < share, rng.uniform(X.min(), X.max(), X.shape), X), y), test


def fitting():
    X, y = samples(10_000, 300, 10, noise=2)
    small_s = timeit(partial(fit_dictionary, X[:2500], y[:2500]), number=1)
    tracemalloc.start()
    large_s = timeit(partial(fit_dictionary, X, y), number=1)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    yield Row("Fitting 10,000 samples of 300 features", "60 s", f"{large_s:.1f} s", large_s <= 60)
    yield Row("Peak memory allocated by that fit", "1,000 MB", f"{peak_mb:.0f} MB", peak_mb <= 1000)
    growth = large_s / small_s
    yield Row("Time for 4 times the samples, from 2,500", "about 4x", f"{growth:.1f}x", growth <= 5)
    X, y = unit_rows(X[:1000]).T, y[:1000]
    (ours,) = best_times(partial(solve, X, y, DictionaryParams(max_iter=_TWIN_ITERATIONS)), rounds=3)
    theirs = timeit(partial(twin.solve, X, y, max_iter=_TWIN_ITERATIONS), number=1)
    yield ratio_row(f"{_TWIN_ITERATIONS} iterations on 1,000 samples, against the twin", ours, theirs, 10)


def scoring():
    for p in 336, 1500:
        X, y = samples(304, p, 10)
        model, unseen = fit_dictionary(X[:300], y[:300]), X[300:].astype(np.float32)
        classifiers = peers(model)
        for peer in classifiers:
            np.testing.assert_allclose(peer(unseen), model.nearest(unseen), atol=1e-3)
        for count, target in (1, 2), (4, None):  # A camera classifies one at a time.
            ours, *theirs = best_times(
                *(partial(call, unseen[:count]) for call in (model.nearest, *classifiers))
            )
            what = (
                f"Classifying {count} at a time, {p:,} features, against the faster of ONNX Runtime and NumPy"
            )
            yield ratio_row(what, ours, min(theirs), target)


def few_examples():
    for p in 336, 1500:
        X, y = samples(301, p, 10)
        one, fit = X[-1:].astype(np.float32), partial(fit_dictionary, X[:-1], y[:-1])
        model, (fit_s,) = fit(), best_times(fit, rounds=2)
        yield Row(f"Fitting 300 samples of {p:,} features", "reported", f"{fit_s:.2f} s")
        search = KNeighborsClassifier(1, metric="cosine").fit(model.gallery, model.labels)
        code = (unit_rows(one) - model.centre) @ model.Omega
        times = best_times(partial(model.nearest, one), partial(search.predict, code))
        yield ratio_row(f"Classifying one, {p:,} features, against scikit-learn's search alone", *times, 2)


def run():
    yield from scoring()
    yield from few_examples()
    yield from fitting()
