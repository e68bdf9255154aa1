"""Fitting Isomap with scikit-learn, and freezing it."""

import warnings

import numpy as np
from sklearn import manifold

from oddwatch.edge.frames import Doubles
from oddwatch.edge.tracks.isomap import Isomap

LANDMARKS, NEIGHBOURS, DIMENSIONS = 400, 8, 8


def fit_isomap(X: Doubles) -> Isomap:
    """Embed the first rows of X (n, p), which should be in random order."""
    landmarks = X[:LANDMARKS]
    m = len(landmarks)
    neighbours = min(NEIGHBOURS, m - 1)
    with warnings.catch_warnings():
        # Separate routes give a graph in pieces, which scikit-learn joins at their nearest points.
        warnings.simplefilter("ignore")
        fitted = manifold.Isomap(n_neighbors=neighbours, n_components=1, eigen_solver="dense").fit(landmarks)
    squares, centring = np.square(fitted.dist_matrix_), np.eye(m) - 1 / m
    values, vectors = np.linalg.eigh(-0.5 * centring @ squares @ centring)
    kept = np.flatnonzero(values > 1e-9 * values[-1])[::-1][:DIMENSIONS]
    projection = -0.5 * centring @ vectors[:, kept] / np.sqrt(values[kept])
    return Isomap(landmarks, fitted.dist_matrix_, projection, -squares.mean(axis=0) @ projection, neighbours)
