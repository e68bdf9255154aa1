"""Small models of every kind, fitted to seeded data, each with unseen samples."""

import numpy as np

from oddwatch.edge.training import AnalysisDictionary, SparseCombinations, WeightedELM
from oddwatch.edge.training.tracks import fit_tracks
from tests.walks import as_tracks, clusters


def blobs(seed, classes):
    rng = np.random.default_rng(seed)
    p, y = rng.integers(4, 40), np.arange(240) % classes
    X = (2 * rng.normal(size=(classes, p))[y] + rng.normal(size=(240, p))) * 10 ** rng.uniform(-2, 2)
    X[-20:] = rng.normal(size=(20, p)) * X.std()
    X = X.astype(np.float32)
    return X[:160], y[:160], X[160:]


def combinations(seed, **options):
    X, _, unseen = blobs(seed, 5)
    return SparseCombinations(1 + seed % 3, 1 + seed % 20, **options).fit(X).model_, unseen


def elm(seed, activation="gaussian"):
    X, y, unseen = blobs(seed, 5)
    return WeightedELM(60, activation).fit(X, y == 0).model_, unseen


def tracks(seed, isomap=False):
    (X, strange), (unseen, _) = clusters(seed, each=20)
    model = fit_tracks(as_tracks(X[~strange]), isomap=isomap)
    return model, model.features(as_tracks(unseen))


def dictionary(seed):
    X, y, unseen = blobs(seed, 2 + seed % 4)
    return AnalysisDictionary().fit(X, y).model_, unseen
