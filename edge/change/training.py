"""Learns each tile's usual looks, and how long things stay there."""

from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from oddwatch.edge.change.model import MOST_PATTERNS, STILL_BINS, ChangeModel
from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.kinds import UNCALIBRATED, Addition
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View
from oddwatch.kernels.appearance import (
    AREA,
    NOTICED,
    PATTERN_UNIT,
    TILE,
    TILE_STEP,
    VISIT_COLUMNS,
    describe_tiles,
)
from oddwatch.kernels.dwelling import count_stillness

CALIBRATION = "held out"
PATTERNS = 24
_LEAST_SHARE = 0.004
"""A look that fewer of the pictures show is an oddity, and is not learned."""


class ChangeSummary:
    """How long things stayed in each tile. The looks come from the summary's settled pictures."""

    def __init__(self, view: View) -> None:
        self.visits = np.zeros((*view.tiles, VISIT_COLUMNS), np.float32)
        self.stillness = np.zeros(STILL_BINS, np.float32)

    def learn(self, scene: Scene, keys: Random) -> None:
        if scene.settled.updated_s == scene.time_s:
            self.visits += scene.settled.visits
            scene.settled.visits[:] = 0
            tiles = scene.settled.tiles
            count_stillness(scene.settled.strange, tiles.still_s, tiles.steady_s, self.stillness)


new_summary = ChangeSummary


def fit(summary: Summary) -> ChangeModel | str:
    pictures = summary.pictures.settled.items()
    if not pictures:
        return "Lasting change is left out: it takes a clip of 6 seconds or more."
    patterns, stays = learn_patterns(pictures, summary.view.tiles), summary.parts["change"]
    return ChangeModel(patterns, stays.visits.copy(), summary.seconds, UNCALIBRATED, stays.stillness.copy())


def add(model: ChangeModel, addition: Addition) -> ChangeModel:
    """Give each tile the looks that it lacks. Only long footage says how long things usually stay."""
    old, summary = model.patterns, addition.summary
    if not (pictures := summary.pictures.settled.items()):
        return model
    new = learn_patterns(pictures, old.shape[:2], least_members=1)
    cosines = new.astype(np.float32) @ old.astype(np.float32).swapaxes(2, 3) / PATTERN_UNIT**2
    new[np.square(cosines).max(axis=3) > 1 - NOTICED / 2] = 0
    patterns = np.concatenate([old, new], axis=2)
    used = patterns.any(axis=3)
    order = np.argsort(~used, axis=2, kind="stable")[..., : min(used.sum(axis=2).max(), MOST_PATTERNS)]
    model = replace(model, patterns=np.take_along_axis(patterns, order[..., None], axis=2))
    if addition.is_example:
        return model
    visits = model.visits + summary.parts["change"].visits
    return replace(model, visits=visits, seconds=model.seconds + summary.seconds)


def learn_patterns(pictures: list[Bytes], grid: tuple[int, int], least_members: int = 8) -> NDArray[np.int8]:
    """Return each tile's patterns, from settled pictures in random order."""
    (rows, columns), k = grid, min(PATTERNS, max(len(pictures) // least_members, 1))
    looks, brightness = (
        np.empty((len(pictures), 1, columns, AREA), np.float32),
        np.empty((1, columns), np.float32),
    )
    logs, patterns = np.empty((TILE, pictures[0].shape[1]), np.float32), []
    # On products this small, threads only wait for each other, and for long if another core is busy.
    with threadpool_limits(1, "blas"):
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
