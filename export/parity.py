"""Compares a graph with the kernels, on samples made up from the model itself."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.export.runtime import open_session

TOLERANCE = 1e-4
"""A share of the threshold, or of a value that is above it."""
_ROWS = 64
_ROUNDING = 4 * float(np.finfo(np.float32).eps)
Checks = Iterator[tuple[str, bool]]


def disagreements(bundle: Bundle, model: bytes) -> list[str]:
    """Name the outputs on which a serialised model and the bundle's kernels differ."""
    session, rng = open_session(model), np.random.default_rng(0)
    checks: list[tuple[str, bool]] = []
    if bundle.motion:
        checks += _motion(bundle.motion.combinations, session, rng)
    if bundle.tracks:
        checks += _tracks(bundle.tracks, session, rng)
    if bundle.actions:
        checks += _actions(bundle.actions.dictionary, session, rng)
    return [name for name, agrees in checks if not agrees]


def _close(found: NDArray[Any], expected: NDArray[Any], threshold: float, slack: Any = 0) -> bool:
    return bool(np.isclose(found, expected, TOLERANCE, TOLERANCE * threshold + slack, equal_nan=True).all())


def _near(points: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Return rows from 0.1 to 3 away from some of the points."""
    noise = rng.normal(size=(_ROWS, points.shape[1])) / np.sqrt(points.shape[1])
    return np.asarray(rng.choice(points, _ROWS) + np.geomspace(0.1, 3, _ROWS)[:, None] * noise)


def _motion(model: Combinations, session: Any, rng: np.random.Generator) -> Checks:
    X = (_near(2 * model.Q[:, :, 0], rng) * np.sqrt(model.threshold)).astype(np.float32)
    errors, score = session.run(["motion/errors", "motion/score"], {"motion/X": X})
    yield "motion/errors", _close(errors, model.errors(X), model.threshold)
    yield "motion/score", _close(score, model.score(X), model.threshold)


def _tracks(model: TrackModel, session: Any, rng: np.random.Generator) -> Checks:
    elm = model.elm
    X = rows = (_near(elm.nodes, rng) / np.where(elm.scale, elm.scale, 1) + elm.centre).astype(np.float32)
    if model.scaling:
        scaled = _near(model.isomap.landmarks, rng) if model.isomap else rows
        X = scaled @ np.linalg.pinv(model.scaling.mixing) + model.scaling.centre
        rows = model.inputs(X)
    # The graph works in float64. The kernel's float32 loses more the larger the terms that it cancels.
    lost = _ROUNDING * (1 + np.square((rows - elm.centre) * elm.scale).sum(axis=1))
    slack = lost * np.linalg.norm(elm.beta)
    (output,) = session.run(["tracks/output"], {"tracks/X": X})
    yield "tracks/output", _close(output, elm.score(rows), 1, slack)
    if model.scaling:
        (raw,), expected = session.run(["tracks/raw"], {"tracks/X": X}), model.raw(X)
        slack = slack * expected
        yield "tracks/raw", _close(raw, expected, model.alarm.level if model.alarm else 1, slack)


def _actions(model: Dictionary, session: Any, rng: np.random.Generator) -> Checks:
    X = _near(model.centre + model.prototypes, rng).astype(np.float32)
    labels, distances = session.run(["actions/label", "actions/distance"], {"actions/X": X})
    expected_labels, expected = model.nearest(X)
    # Rounding may settle a tie between two classes either way.
    same = labels == expected_labels
    yield "actions/label", same.mean() >= 0.9
    # Distances are roots of a difference, so its rounding is judged among their squares.
    forgiven = min(float(np.square(model.variation).sum(axis=0).max(initial=0)), 0.9999)
    squares = np.square(distances[same]), np.square(expected[same])
    yield "actions/distance", _close(*squares, model.reach**2, 4 * _ROUNDING / (1 - forgiven))
