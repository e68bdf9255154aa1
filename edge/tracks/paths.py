"""Many tracks in one array, and their features."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oddwatch.edge.frames import Doubles
from oddwatch.kernels.paths import FEATURES, POINTS, Indices, mark_ends, resample, resample_one

FEWEST_POINTS = 4
"""A track with fewer is too short to score."""
LEAST_SHARE = 0.75
"""So is one that lasts less than this share of a window."""
STILL = 3.5
"""Within a window, a move of fewer working pixels is a tracker's jitter."""
_STEPS = 8  # Sliding windows start this many times in the length of one.


class Tracks(NamedTuple):
    """Track i is `points[starts[i] : starts[i + 1]]`."""

    starts: Indices
    """(n + 1,) from 0 to the number of rows."""
    points: Doubles
    """(rows, 3) time, x and y, in order of time within each track."""

    @classmethod
    def of(cls, tracks: Iterable[ArrayLike]) -> Self:
        """Join tracks, each (m, 3) and in order of time."""
        arrays = [np.asarray(track, np.float64) for track in tracks]
        starts = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
        return cls(starts, np.concatenate([np.empty((0, 3)), *arrays]))

    @property
    def size(self) -> int:
        """How many tracks there are."""
        return len(self.starts) - 1

    def split(self) -> list[Doubles]:
        """Return each track's rows."""
        return np.split(self.points, self.starts[1:])[:-1]


class Stretches(NamedTuple):
    """Stretches of tracks, in the tracks' order. A track that is too short to score has none."""

    X: Doubles
    """(m, FEATURES)"""
    owners: Indices
    """(m,) the track that each comes from."""


def describe(tracks: Tracks, window_s: float | None, *, sliding: bool, steps: int = _STEPS) -> Stretches:
    """Return the features of each whole track, of its latest window, or of all its sliding windows."""
    starts, points = _checked(tracks)
    owners = np.flatnonzero(np.diff(starts))
    durations = points[starts[owners + 1] - 1, 0] - points[starts[owners], 0]
    owners = owners[_can_score(np.diff(starts)[owners], durations, window_s)]
    lasts = starts[owners + 1] - 1
    if window_s and sliding:
        lasts = np.flatnonzero(mark_ends(points, starts[owners], lasts, window_s, window_s / steps))
        owners = np.searchsorted(starts, lasts, "right") - 1
    X = np.empty((len(owners), FEATURES))
    resample(points, starts[owners], lasts, window_s or math.inf, STILL if window_s else 0.0, X)
    return Stretches(X, owners)


def latest_windows(paths: Sequence[Doubles], window_s: float) -> Doubles:
    """Return (n, FEATURES) for a tracker's paths, which need no checks. NaN marks one that is too short."""
    X = np.empty((len(paths), FEATURES))
    for index, path in enumerate(paths):
        if _can_score(len(path), path.item(-1, 0) - path.item(0, 0), window_s):
            resample_one(path, window_s, STILL, X[index])
        else:
            X[index] = np.nan
    return X


def _can_score(points: Any, duration: Any, window_s: float | None) -> Any:
    """Whether a track is long enough, or each of an array of them."""
    return (points >= FEWEST_POINTS) & (duration > LEAST_SHARE * (window_s or 0))


def places(X: Doubles) -> NDArray[np.complex128]:
    """Return the points of features (..., FEATURES) as x + iy, (..., POINTS)."""
    return X[..., :POINTS] + 1j * X[..., POINTS:-1]


def _checked(tracks: Tracks) -> Tracks:
    starts, points = np.asarray(tracks.starts, np.int64), np.ascontiguousarray(tracks.points, np.float64)
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise ValueError(f"expected finite points of shape (rows, 3), got {points.shape}")
    if starts.ndim != 1 or not len(starts) or starts[0] or starts[-1] != len(points):
        raise ValueError("starts must run from 0 to the number of points")
    backwards = np.flatnonzero(points[1:, 0] < points[:-1, 0]) + 1
    if (starts[1:] < starts[:-1]).any() or (starts[np.searchsorted(starts, backwards)] != backwards).any():
        raise ValueError("starts must be in order, and so must the times within each track")
    return Tracks(starts, points)
