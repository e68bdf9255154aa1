"""Strays made from normal tracks, for training without labels."""

import numpy as np

from oddwatch.edge.frames import Doubles
from oddwatch.edge.tracks.paths import places
from oddwatch.kernels.paths import POINTS


def synthesise(X: Doubles, count: int, rng: np.random.Generator) -> Doubles:
    """Return features of `count` tracks: rows of X reversed, turned back, spliced, bent or shifted."""
    rows = X[rng.integers(len(X), size=count)]
    path, other = places(rows), places(X[rng.integers(len(X), size=count)])
    steps, cut = np.arange(POINTS), rng.integers(POINTS // 4, 3 * POINTS // 4, (count, 1))
    extent = np.abs(path - path.mean(axis=1, keepdims=True)).mean()
    push = extent * rng.uniform(0.1, 1, (count, 1)) * np.exp(2j * np.pi * rng.random((count, 1)))
    kinds = [
        path[:, ::-1],
        np.take_along_axis(path, np.abs(cut - np.abs(steps - cut)), axis=1),
        np.where(steps < cut, path, other + np.take_along_axis(path - other, cut, axis=1)),
        path + push * np.sin(np.pi * rng.integers(1, 7, (count, 1)) * steps / (POINTS - 1)),
        path + 2 * push,
    ]
    made = np.stack(kinds)[np.arange(count) % len(kinds), np.arange(count)]
    return np.column_stack([made.real, made.imag, rows[:, -1]])
