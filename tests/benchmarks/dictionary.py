"""`AnalysisDictionary` against its twin and its peers, and `model.nearest(X)` against ONNX Runtime."""

import tracemalloc
from functools import partial
from timeit import timeit

import numpy as np
import onnx
import onnxruntime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from oddwatch.edge.training import AnalysisDictionary
from oddwatch.edge.training.dictionary import fit_dictionary, unit_rows
from oddwatch.edge.training.dictionary_solver import Recipe, discriminants, solve
from tests.benchmarks.timing import Row, best_times, ratio_row
from tests.data import DATA
from tests.edge.training.test_dictionary import samples
from tests.reference import dictionary as twin

GRAPH = """
    <ir_version: 8, opset_import: ["": 17]>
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


def onnx_classifier(model):
    lengths = np.hypot(np.linalg.norm(model.gallery, axis=1), model.lift)
    constants = {
        name: getattr(model, name) for name in ("centre", "Omega", "labels", "prototypes", "variation")
    }
    constants |= {"gallery": model.gallery.T / lengths, "starts": model.lift**2 / lengths}
    constants |= {"one": np.float32(1), "features": [1]}
    graph = onnx.parser.parse_model(GRAPH)
    graph.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(constants[name]), name) for name in constants
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda X: session.run(["label", "distance"], {"X": X})


def faces(share=0.0):
    """Return training and test halves. That share of the training entries is noise over their whole range."""
    with np.load(DATA / "tables/ar-faces.npz") as table:
        X, y, *test = (table[name] for name in ("X_train", "y_train", "X_test", "y_test"))
    rng = np.random.default_rng(0)
    return (np.where(rng.random(X.shape) < share, rng.uniform(X.min(), X.max(), X.shape), X), y), test


def first_step_alone(train, test):
    X, unseen = unit_rows(train[0]), unit_rows(test[0])
    X, unseen = X - X.mean(axis=0), unseen - X.mean(axis=0)
    ridge = Recipe.ridge * np.square(X).sum() / X.shape[1]
    Omega = discriminants(X.T, np.unique(train[1], return_inverse=True)[1], ridge, None)
    return KNeighborsClassifier(1, metric="cosine").fit(X @ Omega, train[1]).score(unseen @ Omega, test[1])


def accuracy():
    peers = {
        "alpha = 0.05": AnalysisDictionary(alpha=0.05),
        "nearest neighbour": KNeighborsClassifier(1),
        "LDA": LinearDiscriminantAnalysis(),
        "linear SVM": LinearSVC(C=10, random_state=0),
    }
    for share in 0, 0.1, 0.2:
        train, test = faces(share)
        ours = AnalysisDictionary().fit(*train).score(*test)
        theirs = {"Omega alone": first_step_alone(train, test)}
        for name, peer in peers.items():
            theirs[name] = make_pipeline(Normalizer(), peer).fit(*train).score(*test)
        measured = f"{ours:.3f} ({', '.join(f'{name}: {value:.3f}' for name, value in theirs.items())})"
        what = f"Accuracy on ar-faces, {share:.0%} of training entries corrupted"
        yield Row(what, "reported", measured) if share else Row(what, "0.92", measured, ours >= 0.92)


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
    (ours,) = best_times(partial(solve, X, y, Recipe(max_iter=_TWIN_ITERATIONS)), rounds=3)
    theirs = timeit(partial(twin.solve, X, y, max_iter=_TWIN_ITERATIONS), number=1)
    yield ratio_row(f"{_TWIN_ITERATIONS} iterations on 1,000 samples, against the twin", ours, theirs, 10)


def classifying():
    for p in 336, 1500:
        X, y = samples(301, p, 10)
        one, X, y = X[-1:].astype(np.float32), X[:-1], y[:-1]
        model = fit_dictionary(X, y)
        (fit_s,) = best_times(partial(fit_dictionary, X, y), rounds=2)
        yield Row(f"Fitting 300 samples of {p:,} features", "reported", f"{fit_s:.2f} s")
        runtime = onnx_classifier(model)
        np.testing.assert_allclose(runtime(one), model.nearest(one), atol=1e-3)
        search = KNeighborsClassifier(1, metric="cosine").fit(model.gallery, model.labels)
        peers = {
            "ONNX Runtime": partial(runtime, one),
            "scikit-learn's search alone": partial(
                search.predict, (unit_rows(one) - model.centre) @ model.Omega
            ),
        }
        for name, peer in peers.items():
            times = best_times(partial(model.nearest, one), peer)
            yield ratio_row(f"Classifying one sample of {p:,} features, against {name}", *times, 2)


def run():
    yield from classifying()
    yield from fitting()
    if DATA:
        yield from accuracy()
