"""Working through many tracks a batch at a time, since their features take far more memory than they do."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.frames import Floats
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks, describe

BATCH_POINTS = 2**16


def batches(tracks: Tracks) -> Iterator[tuple[int, Tracks]]:
    """Yield runs of whole tracks, of about `BATCH_POINTS` points, each with the index of its first."""
    starts, points = tracks
    cuts = np.unique(np.searchsorted(starts, np.arange(BATCH_POINTS, len(points), BATCH_POINTS)))
    firsts = [0, *cuts[cuts < tracks.size].tolist()]
    rows = [0, *(starts[first] for first in firsts[1:]), len(points)]
    for (first, end), (top, bottom) in zip(pairwise([*firsts, tracks.size]), pairwise(rows), strict=True):
        yield first, Tracks(np.subtract(starts[first : end + 1], top), points[top:bottom])


def long_enough(tracks: Tracks, window_s: float | None) -> NDArray[np.bool_]:
    """Return whether each track can be scored."""
    flags = np.zeros(tracks.size, np.bool_)
    for first, batch in batches(tracks):
        flags[first + describe(batch, window_s, sliding=False).owners] = True
    return flags


def score_in_batches(model: TrackModel, tracks: Tracks) -> Floats:
    """Return what `model.score` does."""
    return np.concatenate([model.score(batch) for _, batch in batches(tracks)])
