"""Fits each tile's usual looks, and the outlook of the view as a whole."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.change.model import ChangeModel, tile_grid
from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.landmarks import MATCH, Landmarks, Outlook, contrast, edge_map
from oddwatch.edge.training.calibration import UNCALIBRATED
from oddwatch.edge.training.survey import Survey
from oddwatch.kernels.appearance import AREA, PATTERN_UNIT, TILE, TILE_STEP, describe_tiles

PATTERNS = 24
LEAST_GLANCES = 30
_LEAST_SHARE = 0.004
"""A look that fewer of the pictures show is an oddity, and is not learned."""


def fit_change(survey: Survey) -> ChangeModel | None:
    """Return a model with its alarm unset, or None if the footage is too short to show what stays."""
    pictures = survey.settled.items()
    if len(pictures) < LEAST_GLANCES:
        return None
    return ChangeModel(
        learn_patterns(pictures, tile_grid(survey.view)), survey.visits, survey.seconds, UNCALIBRATED
    )


def learn_patterns(pictures: list[Bytes], grid: tuple[int, int], least_members: int = 8) -> NDArray[np.int8]:
    """Return each tile's patterns, from settled pictures in random order."""
    (rows, columns), k = grid, min(PATTERNS, max(len(pictures) // least_members, 1))
    looks, brightness = (
        np.empty((len(pictures), 1, columns, AREA), np.float32),
        np.empty((1, columns), np.float32),
    )
    logs, patterns = np.empty((TILE, pictures[0].shape[1]), np.float32), []
    # A row of tiles at a time keeps memory small.
    for top in range(0, rows * TILE_STEP, TILE_STEP):
        for picture, out in zip(pictures, looks, strict=True):
            describe_tiles(picture[top : top + TILE], logs, out, brightness)
        patterns.append(_cluster(np.ascontiguousarray(looks[:, 0].swapaxes(0, 1)), k))
    return np.clip(np.rint(np.multiply(patterns, PATTERN_UNIT)), -127, 127).astype(np.int8)


def _cluster(looks: Floats, k: int) -> Floats:
    """Spherical k-means on `looks` (tiles, n, AREA), for all tiles at once."""
    count = looks.shape[1]
    centres = looks[:, :k]
    for _ in range(4):
        members = (looks @ centres.swapaxes(1, 2)).argmax(axis=2)[:, None] == np.arange(k)[:, None]
        centres = members.astype(np.float32) @ looks
        centres /= np.linalg.norm(centres, axis=2, keepdims=True) + 1e-9
    kept: Floats = centres * (members.sum(axis=2, keepdims=True) >= _LEAST_SHARE * count)
    return kept


def fit_outlook(survey: Survey) -> Outlook | None:
    """Return how the view looked, or None if no picture settled."""
    pictures = survey.settled.items()[:400]
    if not pictures:
        return None
    edges = np.asarray(sum(map(edge_map, pictures)) / len(pictures), np.float32)
    landmarks = Landmarks(edges, watched_cells(survey.view, ()))
    levels = np.array([picture.mean() for picture in pictures])
    blank = levels[[landmarks.locate(picture).match < MATCH for picture in pictures]]
    return Outlook(
        edges,
        float(np.median([contrast(picture) for picture in pictures])),
        _span(levels),
        _span(blank) if len(blank) >= 0.02 * len(pictures) else None,
        survey.repeat_s,
    )


def _span(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.quantile(values, (0.01, 0.99))
    return float(low), float(high)
