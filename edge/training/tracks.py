"""Learning what tracks are normal, with few labelled strays or none."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.text import DAY_S
from oddwatch.edge.tracks.batches import batches
from oddwatch.edge.tracks.elm import ELM
from oddwatch.edge.tracks.isomap import squared_distances
from oddwatch.edge.tracks.model import Scaling, TrackModel
from oddwatch.edge.tracks.paths import FEWEST_POINTS, LEAST_SHARE, Stretches, Tracks, describe, places
from oddwatch.edge.training.calibration import set_alarm
from oddwatch.edge.training.elm import Flags, pick, solve
from oddwatch.edge.training.scores import KEPT_PEAKS
from oddwatch.edge.training.tracks_negatives import synthesise
from oddwatch.edge.training.tracks_sample import count_stretches, sample_stretches
from oddwatch.kernels.paths import FEATURES, POINTS, Indices

FEWEST_TRACKS = 10
"""Normal tracks, long enough to score, that training needs."""
_FOLDS = 3
_NEIGHBOURS, _ODD_SHARE = 5, 0.03
_WIDTH, _C = 2.0, 1000.0
_CHUNK = 4096


class _Design(NamedTuple):
    """How much each aspect of a path counts, and how large a fit is."""

    place: float
    travel: float
    """The straight, steady part of the path."""
    shape: float
    """What is left of it."""
    duration: float
    nodes: int
    rows: int


_WHOLE = _Design(place=1.0, travel=1.0, shape=2.0, duration=0.1, nodes=512, rows=3000)
_WINDOWS = _Design(place=0.1, travel=0.3, shape=1.0, duration=0.0, nodes=320, rows=1200)


def fit_tracks(
    tracks: Tracks,
    labels: ArrayLike | None = None,
    *,
    window_s: float | None = None,
    isomap: bool = False,
    false_alarm_share: float = 0.01,
) -> TrackModel:
    """Learn from tracks that are mostly normal.

    Args:
        tracks: In any units. With `window_s`, in seconds and working pixels.
        labels: (n,) true for each known stray.
        window_s: Learn every stretch of this length, so that a track can be scored while under way.
        isomap: Embed the features with Isomap first. This needs scikit-learn.
        false_alarm_share: The share of unseen normal tracks that may score 1.0 or more.
    """
    strange = np.zeros(tracks.size, bool) if labels is None else np.asarray(labels, bool)
    if strange.shape != (tracks.size,):
        raise InputError(f"expected one label for each of {tracks.size} tracks, got {strange.shape}")
    if not 0 < false_alarm_share < 1:
        raise InputError(f"false_alarm_share must lie between 0 and 1, got {false_alarm_share!r}")
    if window_s is not None and not 0 < window_s < np.inf:
        raise InputError(f"window_s must be above 0, got {window_s!r}")
    counts = count_stretches(tracks, window_s)
    usable = np.flatnonzero((counts > 0) & ~strange)
    if len(usable) < FEWEST_TRACKS:
        lasting = f" and last over {LEAST_SHARE * window_s:g} s" if window_s else ""
        raise InputError(
            f"only {len(usable)} normal tracks have at least {FEWEST_POINTS} points{lasting}; "
            f"give {FEWEST_TRACKS} or more"
        )
    rng = np.random.default_rng(0)
    folds = rng.integers(_FOLDS, size=tracks.size)
    turns = rng.permutation(len(usable))
    folds[usable] = turns % _FOLDS
    sample = sample_stretches(tracks, window_s, counts, strange, anchors=usable[turns < FEWEST_TRACKS])
    peaks = np.zeros(tracks.size, np.float32)
    # The matrices are too small to gain from threads, whose number would also change the rounding.
    with threadpool_limits(1, "blas"):
        final = _fit(sample, strange, window_s, isomap, rng)
        models = [
            _fit(Stretches(sample.X[seen], sample.owners[seen]), strange, window_s, isomap, rng)
            for seen in (folds[sample.owners] != fold for fold in range(_FOLDS))
        ]
        for first, batch in batches(tracks):
            X, owners = describe(batch, window_s, sliding=True)
            for fold, model in enumerate(models):
                held = folds[first + owners] == fold
                # Each fit has its own unit of distance.
                unit = final.elm.scale[0] / model.elm.scale[0]
                np.maximum.at(peaks, first + owners[held], unit * model.raw(X[held]))
    # The tracks stand in for a day of footage.
    alarm = set_alarm(np.sort(peaks[usable])[::-1], DAY_S, false_alarm_share * len(usable), final.least_level)
    return replace(final, alarm=replace(alarm, peaks=alarm.peaks[:KEPT_PEAKS], seconds=0.0, curve=None))


def _fit(
    stretches: Stretches, strange: Flags, window_s: float | None, isomap: bool, rng: np.random.Generator
) -> TrackModel:
    design = _WINDOWS if window_s else _WHOLE
    labelled = strange[stretches.owners]
    chosen = pick(np.flatnonzero(~labelled), design.rows, rng)
    X, owners = stretches.X[chosen], stretches.owners[chosen]
    scaling = _scaling(X, design)
    # Real tracks are never all normal. Those far from every other track are not learned.
    gaps = squared_distances(scaling.apply(X), scaling.apply(X[:1000]))
    gaps[owners[:, None] == owners[:1000]] = np.inf
    rank = min(_NEIGHBOURS, len(np.unique(owners)) // 5)
    loneliness = np.partition(gaps, rank, axis=1)[:, rank]
    X = X[loneliness <= np.quantile(loneliness, 1 - _ODD_SHARE, method="higher")]
    made = synthesise(X, max(len(X), 500), rng)
    if window_s:
        X = rng.permutation(np.concatenate([X, _paused(X, rng)]))
    embedding = None
    if isomap:
        from oddwatch.edge.training.tracks_isomap import fit_isomap

        embedding = fit_isomap(scaling.apply(X))
    normal, made, strays = (
        embedding.embed(scaling.apply(rows)) if embedding else scaling.apply(rows)
        for rows in (X, made, stretches.X[labelled])
    )
    return TrackModel(
        _machine(normal, made, strays, stretches.owners[labelled], design, rng), scaling, embedding, window_s
    )


def _scaling(X: Doubles, design: _Design) -> Scaling:
    """Weigh place, travel and shape apart. Distances stay in the tracks' own units."""
    ramp = np.linspace(-1, 1, POINTS)
    place, travel = np.full((POINTS, POINTS), 1 / POINTS), np.outer(ramp, ramp) / (ramp @ ramp)
    axis = design.place * place + design.travel * travel + design.shape * (np.eye(POINTS) - place - travel)
    mixing = np.zeros((FEATURES, FEATURES))
    mixing[:-1, :-1] = np.kron(np.eye(2), axis / np.sqrt(POINTS))
    mixing[-1, -1] = design.duration * places(X).std()
    return Scaling(X.mean(axis=0), mixing)


def _paused(X: Doubles, rng: np.random.Generator) -> Doubles:
    """Return a part of each window's path, which is what is left of it when the walker pauses."""
    share = rng.random((len(X), 1))
    at = (rng.random((len(X), 1)) * (1 - share) + share * np.linspace(0, 1, POINTS)) * (POINTS - 1)
    before = np.minimum(at.astype(int), POINTS - 2)
    left, right = (np.take_along_axis(places(X), before + step, axis=1) for step in (0, 1))
    path = left + (at - before) * (right - left)
    return np.column_stack([path.real, path.imag, X[:, -1]])


def _machine(
    normal: Doubles,
    made: Doubles,
    strays: Doubles,
    owners: Indices,
    design: _Design,
    rng: np.random.Generator,
) -> ELM:
    """Fit Gaussian nodes on the normal rows, against made strays and labelled ones."""
    usual = _centres(normal, min(design.nodes, len(normal) // 2))
    near = float(np.quantile(_gaps(normal, usual), 0.95))
    near = max(near, 0.01 * np.sqrt(np.square(normal).sum(axis=1).mean()), 1e-12)
    made = made[_gaps(made, usual) > 1.5 * near]
    # Only the strangest window of a labelled track is known to be strange.
    order = np.argsort(-_gaps(strays, usual), kind="stable")
    strays = pick(strays[order[np.unique(owners[order], return_index=True)[1]]], design.rows, rng)
    nodes = np.concatenate([usual, strays[: design.nodes // 4]])
    p, scale = nodes.shape[1], 1 / (_WIDTH * near)
    arrays = np.zeros(p), np.full(p, scale), nodes * scale, np.zeros(len(nodes))
    centre, scales, placed, beta = (array.astype(np.float32) for array in arrays)
    layer = ELM(centre, scales, placed, beta, bias=1.0, usual=len(usual))
    groups = normal, made, strays
    sizes = [len(group) for group in groups]
    # A handful of labels counts for less than a whole class.
    weights = np.repeat(1 / np.maximum(sizes, [1, 1, 20]), sizes)
    return solve(layer, np.concatenate(groups), np.repeat([False, True, True], sizes), weights, _C)


def _centres(rows: Doubles, count: int) -> Doubles:
    """Return at most `count` means of neighbouring rows, by a few rounds of k-means. Rows are shuffled."""
    # It takes longer to import than most cameras take to fit, and many have no tracks.
    from sklearn.cluster import k_means

    starts = rows[np.sort(np.unique(rows[:count], axis=0, return_index=True)[1])]
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):  # Equal tracks leave a cluster empty.
        centres: Doubles = k_means(rows, len(starts), init=starts, n_init=1, max_iter=3)[0]
    return centres


def _gaps(rows: Doubles, nodes: Doubles) -> Doubles:
    chunks = np.array_split(rows, len(rows) // _CHUNK + 1)
    return np.concatenate([np.sqrt(squared_distances(chunk, nodes).min(axis=1)) for chunk in chunks])
