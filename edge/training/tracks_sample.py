"""A sample of the stretches of any number of tracks, which is all that a fit needs at once."""

import numpy as np

from oddwatch.edge.errors import InputError
from oddwatch.edge.tracks.batches import batches
from oddwatch.edge.tracks.paths import Stretches, Tracks, describe
from oddwatch.edge.training.elm import Flags
from oddwatch.kernels.paths import Indices

MOST_STRETCHES = 50_000
"""About so many are kept of normal tracks, and again of strays. A fit uses a few thousand."""
_ANCHOR_STRETCHES = 50


def count_stretches(tracks: Tracks, window_s: float | None) -> Indices:
    """Return how many each track has, which is 0 for one that is too short."""
    counts = np.zeros(tracks.size, np.int64)
    for first, batch in batches(tracks):
        X, owners = describe(batch, window_s, sliding=True)
        if not np.abs(X).max(initial=0) < 1e15:
            raise InputError("the tracks hold values above 1e15; remove or rescale those rows")
        counts[first : first + batch.size] = np.bincount(owners, minlength=batch.size)
    return counts


def sample_stretches(
    tracks: Tracks, window_s: float | None, counts: Indices, strange: Flags, anchors: Indices
) -> Stretches:
    """Return all the stretches, or an even sample if there are too many.

    The tracks in `anchors` keep some, however long the others are.
    """
    rng = np.random.default_rng(0)
    shares = np.where(strange, 0.0, MOST_STRETCHES / counts[~strange].sum())
    shares[anchors] = np.maximum(shares[anchors], _ANCHOR_STRETCHES / counts[anchors])
    # A stray is kept whole or not at all, since only its strangest stretch is learned.
    strays = rng.permutation(np.flatnonzero(strange))
    shares[strays[counts[strays].cumsum() - counts[strays] < MOST_STRETCHES]] = 1
    parts = []
    for first, batch in batches(tracks):
        X, owners = describe(batch, window_s, sliding=True)
        kept = rng.random(len(owners)) < shares[first + owners]
        parts.append((X[kept], first + owners[kept]))
    return Stretches(*map(np.concatenate, zip(*parts, strict=True)))
