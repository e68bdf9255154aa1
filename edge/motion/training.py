"""Learns how things usually move."""

from dataclasses import replace
from random import Random

import numpy as np
from scipy.ndimage import gaussian_filter

from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.kinds import UNCALIBRATED, Addition
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.motion.features import Blocks
from oddwatch.edge.motion.model import Habits, MotionModel
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.combinations import fit_combinations
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View
from oddwatch.kernels.blocks import DIRECTIONS, FEATURES, LEAST_CELLS, OCTAVE_BINS, SLOWEST, SPEED_BINS, tally

CALIBRATION = "held out and final"
_KEPT_CELLS = 150_000
LEAST_SAMPLES, MOST_SAMPLES = 200, 20_000
_USUAL = 0.97
"""The quantile of speed that counts as the usual limit. A few cyclists in the footage stay above it."""
_NEARBY_CELLS = 2.0
_BORROWED_S = 5.0
"""The weight of the surroundings' speeds, which decides where a place has seen less motion than this."""
_ANYWHERE_S = 0.05
"""The weight of the whole view's speeds among those, so that a stray match cannot set a quiet place's."""
_PASSER_PIXELS = 12.0
"""About the width of a person. The time that one takes to pass is added to every tally, so that never and
hardly ever differ little, and a place that few have passed claims little, however slowly they went."""
_WALKING = 1e-6 * (np.arange(SPEED_BINS) == 5 * OCTAVE_BINS)
"""A trace of motion at 16 pixels a second, which sets the usual speed only if there was no other."""
_NEVER_SEEN = 2.0
"""How far astray anything is in such a view: about as far as beside a busy path."""
_MOST_COMBINATIONS, _MOST_ADDED, _LEAST_UNCOVERED = 256, 12, 8
_USUAL_FEATURES = 4 * DIRECTIONS
"""The bands up to the usual speed. What lies beyond is better learned by place than for the whole view."""


class MotionSummary:
    """Where things moved, which way and how fast, and a sample of whole frames."""

    def __init__(self, view: View) -> None:
        self.seconds = np.zeros((*view.cells, DIRECTIONS + SPEED_BINS), np.float32)
        self.frames = Reservoir(_KEPT_CELLS)
        """Each has a row for a moving cell: its row and column, and then its trail."""

    def learn(self, scene: Scene, keys: Random) -> None:
        count, key = scene.moving, keys.random()
        if count:
            tally(scene.flow.cells, scene.trails, count, scene.interval_s, self.seconds)
            if count >= LEAST_CELLS and key < self.frames.cutoff:
                self.frames.add(
                    key, np.hstack([scene.flow.cells[:count], scene.trails[:count]], dtype=np.float32)
                )

    def blocks(self, habits: Habits) -> Floats:
        """Return the features of a uniform sample of the moving blocks."""
        blocks = Blocks(habits)
        rows = [blocks.X[:0]]
        for frame in self.frames.items():
            cells, trails = np.hsplit(frame, [2])
            rows.append(blocks.X[: blocks.describe(cells.astype(np.int32), trails.copy(), len(frame))].copy())
        X = np.concatenate(rows)
        return X[np.random.default_rng(0).permutation(len(X))[:MOST_SAMPLES]]


new_summary = MotionSummary


def fit(summary: Summary) -> MotionModel | str:
    seen: MotionSummary = summary.parts["motion"]
    if not summary.seconds:
        return "Motion is left out: there is no footage."
    habits = learn_habits(seen.seconds.copy())
    if len(X := seen.blocks(habits)) >= LEAST_SAMPLES:
        return MotionModel(fit_combinations(X), habits, UNCALIBRATED)
    # Next to nothing moved. One combination stands in, and holds only a slow drift.
    still = replace(habits, astray=np.full_like(habits.astray, _NEVER_SEEN))
    return MotionModel(Combinations.from_bases(np.eye(FEATURES, 1)[None], [1], 1.0, 0.5), still, UNCALIBRATED)


def add(model: MotionModel, addition: Addition) -> MotionModel:
    """Add long footage to the tally. No limit tightens, so what was quiet stays so."""
    if addition.is_example or not (old := model.habits):
        return model
    seen: MotionSummary = addition.summary.parts["motion"]
    new = learn_habits(old.seconds + seen.seconds)
    against, astray = np.minimum(old.against, new.against), np.minimum(old.astray, new.astray)
    habits = Habits(np.maximum(old.speed, new.speed), against, astray, new.seconds, old.squared)
    return replace(model, habits=habits, combinations=_covering(model.combinations, seen.blocks(habits)))


def _covering(old: Combinations, X: Floats) -> Combinations:
    """Add combinations for the samples at a usual speed that none covers."""
    energy = np.square(X)
    ordinary = energy[:, _USUAL_FEATURES:].sum(axis=1) < 0.1 * energy.sum(axis=1)
    uncovered = X[(old.score(X) > old.threshold) & ordinary]
    room = min(_MOST_COMBINATIONS - len(old.Q), _MOST_ADDED)
    if len(uncovered) < _LEAST_UNCOVERED or room < 1:
        return old
    new = fit_combinations(uncovered, n_atoms=old.Q.shape[2], max_combinations=room, lam=old.threshold)
    Q, tau = np.concatenate([old.Q, new.Q]), np.concatenate([old.tau, new.tau])
    weighting = {"max_weight": old.max_weight, "reach": old.reach, "memory": old.memory}
    return Combinations.from_bases(Q, tau, old.threshold, old.mu, **weighting)


def learn_habits(seconds: Floats) -> Habits:
    """Turn a tally of directions and speeds into maps of what is usual."""
    directions, speeds = np.split(seconds.astype(np.float64), [DIRECTIONS], axis=2)
    usual_speed = _usual_speed(speeds)
    passer_s = _PASSER_PIXELS / usual_speed
    maps = usual_speed, _against(directions, passer_s), _astray(directions.sum(axis=2), passer_s)
    speed, against, astray = (part.astype(np.float32) for part in maps)
    return Habits(speed, against, astray, seconds, squared=True)


def _shares(counts: Doubles) -> Doubles:
    shares: Doubles = counts / counts.sum(axis=-1, keepdims=True)
    return shares


def _usual_speed(speeds: Doubles) -> Doubles:
    # Perspective changes speed with height in the picture, so a quiet place borrows from its sides.
    around = gaussian_filter(speeds, (1.5 * _NEARBY_CELLS, 10 * _NEARBY_CELLS, 0))
    around += _ANYWHERE_S * _shares(speeds.sum(axis=(0, 1)) + _WALKING)
    shares = _shares(
        gaussian_filter(speeds, (_NEARBY_CELLS, _NEARBY_CELLS, 0)) + _BORROWED_S * _shares(around)
    )
    missing = _USUAL - (shares.cumsum(axis=2) - shares)
    bins = np.clip(missing / np.maximum(shares, 1e-12), 0, 1).sum(axis=2)
    speed: Doubles = SLOWEST * 2 ** (bins / OCTAVE_BINS)
    return speed


def _surprise(usual: Doubles | float, seen: Doubles, glimpse_s: Doubles, margin: float) -> Doubles:
    surprise: Doubles = 0.5 * np.maximum(np.log((usual + glimpse_s) / (seen + glimpse_s)) - margin, 0)
    return surprise


def _against(directions: Doubles, passer_s: Doubles) -> Doubles:
    nearby = gaussian_filter(
        directions, (_NEARBY_CELLS, _NEARBY_CELLS, 0.5), mode=["reflect", "reflect", "wrap"]
    )
    return _surprise(nearby.mean(axis=2, keepdims=True), nearby, passer_s[..., None] / DIRECTIONS, margin=1)


def _astray(presence: Doubles, passer_s: Doubles) -> Doubles:
    nearby = gaussian_filter(presence, 1)
    typical = np.quantile(nearby, 0.5, weights=presence + 1e-12, method="inverted_cdf")
    return _surprise(float(typical), nearby, passer_s, margin=2)
