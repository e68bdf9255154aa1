"""`WeightedELM.fit` against scikit-learn, and `model.score(X)` against ONNX Runtime."""

from functools import partial
from timeit import timeit

import numpy as np
import onnx
import onnxruntime
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training import WeightedELM
from oddwatch.edge.training.tracks import fit_tracks
from tests.benchmarks.timing import Row, best_times, ratio_row
from tests.reference import elm as twin
from tests.walks import clusters, lane_walkers

GAUSSIAN = """
    <ir_version: 8, opset_import: ["": 17]>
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


def onnx_scorer(model):
    constants = {name: getattr(model, name) for name in ("centre", "scale", "beta", "bias")}
    constants |= {"slopes": 2 * model.nodes.T, "starts": -np.square(model.nodes).sum(axis=1)}
    graph = onnx.parser.parse_model(GAUSSIAN)
    graph.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array, np.float32), name) for name, array in constants.items()
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda X: session.run(["score"], {"X": X})[0]


def fitting():
    peers = {"SVC": SVC(class_weight="balanced"), "MLP": MLPClassifier(random_state=0)}
    # The time that SVC takes depends on how far the classes overlap.
    for noise, name in (0.02, "well apart"), (0.1, "overlapping"):
        (X, y), _ = clusters(0, each=3840, strays=800, noise=noise)
        (ours,) = best_times(partial(WeightedELM(C=1000, width=1).fit, X, y), rounds=5)
        for peer, estimator in peers.items():
            what = f"Fitting {len(X):,} tracks, classes {name}, against {peer}"
            yield ratio_row(what, ours, timeit(partial(estimator.fit, X, y), number=1), 10)


def run():
    yield from fitting()
    (X, y), (unseen, _) = clusters(0, each=800, strays=96)
    model, unseen = WeightedELM(C=1000, width=1).fit(X, y).model_, unseen.astype(np.float32)
    peer = onnx_scorer(model)
    np.testing.assert_allclose(peer(unseen), model.score(unseen), atol=1e-3)
    exact = twin.hidden(unseen, model.centre, model.scale, model.nodes) @ model.beta + model.bias
    gap = np.abs(model.score(unseen) - exact).max()
    yield Row(f"Outputs against the float64 twin, {len(unseen):,} tracks", "1e-04", f"{gap:.0e}", gap <= 1e-4)
    for count in (1, 64, 4096):
        times = best_times(partial(model.score, unseen[:count]), partial(peer, unseen[:count]))
        yield ratio_row(f"Scoring {count:,} at a time, against ONNX Runtime", *times, 2 if count == 1 else 1)

    walkers = lane_walkers(2000, np.random.default_rng(0))
    million = Tracks.of(walkers.split() * 4)
    for window_s, name in (None, "whole tracks"), (4.0, "windows of 4 s"):
        train = partial(fit_tracks, walkers, window_s=window_s)
        fit_s, score_s = best_times(train, partial(train().score, million), rounds=2)
        yield Row(f"Training on {walkers.size:,} tracks, {name}", "reported", f"{fit_s:.2f} s")
        yield Row(f"Scoring {len(million.points):,} rows, {name}", "reported", f"{score_s:.2f} s")
