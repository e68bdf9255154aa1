"""Fits the motion model to a survey."""

import numpy as np
from scipy.ndimage import gaussian_filter

from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.motion.features import Blocks
from oddwatch.edge.motion.model import Habits, MotionModel
from oddwatch.edge.training.combinations import fit_combinations
from oddwatch.edge.training.survey import Survey
from oddwatch.kernels.blocks import DIRECTIONS, OCTAVE_BINS, SLOWEST

LEAST_SAMPLES, MOST_SAMPLES = 200, 20_000
_USUAL = 0.97
"""The quantile of speed that counts as the usual limit. A few cyclists in the footage stay above it."""
_NEARBY_CELLS = 2.0
_BORROWED_S = 5.0
"""The weight of the surroundings' speeds, which decides where a place has seen less motion than this."""
_ANYWHERE_S = 0.05
"""The weight of the whole view's speeds among those, so that a stray match cannot set a quiet place's."""
_GLIMPSE_S = 0.1
"""Added to every tally, so that never and hardly ever differ little, and short footage claims little."""


def fit_motion(survey: Survey) -> MotionModel | None:
    """Return a model without its alarm, or None if too little moved."""
    if survey.tally.sum() < 1:
        return None
    habits = learn_habits(survey.tally)
    X = sampled_blocks(survey, habits)
    return MotionModel(fit_combinations(X), habits) if len(X) >= LEAST_SAMPLES else None


def sampled_blocks(survey: Survey, habits: Habits) -> Floats:
    """Return the features of a uniform sample of the moving blocks."""
    blocks = Blocks(habits)
    rows = [
        blocks.X[: blocks.describe(cells, trails, len(cells))].copy()
        for cells, trails in survey.motion.items()
    ]
    X = np.concatenate([blocks.X[:0], *rows])
    return X[np.random.default_rng(0).permutation(len(X))[:MOST_SAMPLES]]


def learn_habits(seconds: Floats) -> Habits:
    """Turn a tally of directions and speeds into maps of what is usual."""
    directions, speeds = np.split(seconds.astype(np.float64), [DIRECTIONS], axis=2)
    maps = _usual_speed(speeds), _against(directions), _astray(directions.sum(axis=2))
    speed, against, astray = (part.astype(np.float32) for part in maps)
    return Habits(speed, against, astray, seconds)


def _shares(counts: Doubles) -> Doubles:
    shares: Doubles = counts / counts.sum(axis=-1, keepdims=True)
    return shares


def _usual_speed(speeds: Doubles) -> Doubles:
    # Perspective changes speed with height in the picture, so a quiet place borrows from its sides.
    around = gaussian_filter(speeds, (1.5 * _NEARBY_CELLS, 10 * _NEARBY_CELLS, 0))
    around += _ANYWHERE_S * _shares(speeds.sum(axis=(0, 1)))
    shares = _shares(
        gaussian_filter(speeds, (_NEARBY_CELLS, _NEARBY_CELLS, 0)) + _BORROWED_S * _shares(around)
    )
    missing = _USUAL - (shares.cumsum(axis=2) - shares)
    bins = np.clip(missing / np.maximum(shares, 1e-12), 0, 1).sum(axis=2)
    speed: Doubles = SLOWEST * 2 ** (bins / OCTAVE_BINS)
    return speed


def _surprise(usual: Doubles | float, seen: Doubles, glimpse_s: float, margin: float) -> Doubles:
    surprise: Doubles = 0.5 * np.maximum(np.log((usual + glimpse_s) / (seen + glimpse_s)) - margin, 0)
    return surprise


def _against(directions: Doubles) -> Doubles:
    nearby = gaussian_filter(
        directions, (_NEARBY_CELLS, _NEARBY_CELLS, 0.5), mode=["reflect", "reflect", "wrap"]
    )
    return _surprise(nearby.mean(axis=2, keepdims=True), nearby, _GLIMPSE_S / 4, margin=1)


def _astray(presence: Doubles) -> Doubles:
    nearby = gaussian_filter(presence, 1)
    typical = np.quantile(nearby, 0.5, weights=presence, method="inverted_cdf")
    return _surprise(float(typical), nearby, _GLIMPSE_S, margin=3)
