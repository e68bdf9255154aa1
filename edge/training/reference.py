"""Learns how the healthy view looks as a whole."""

from random import Random

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.landmarks import MATCH, Landmarks, ReferenceView, contrast, edge_map
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.view import View

_KEPT_PICTURES, _REFERENCE_PICTURES = 1000, 400


class PictureSummary:
    """The part of a summary that belongs to no one kind."""

    def __init__(self, view: View) -> None:
        self.seconds = 0.0
        self.settled = Reservoir(_KEPT_PICTURES * (view.height // 2))
        self.longest_repeat = Reservoir(1)

    def learn(self, scene: Scene, keys: Random) -> None:
        self.seconds += scene.interval_s
        if scene.settled.updated_s == scene.time_s and (picture := scene.settled.picture) is not None:
            key = keys.random()
            if key < self.settled.cutoff:
                self.settled.add(key, picture.copy())

    def note_repeat(self, repeated_s: float) -> None:
        """Note for how long the latest picture has been repeated exactly."""
        if repeated_s and -repeated_s < self.longest_repeat.cutoff:
            self.longest_repeat.add(-repeated_s, np.array([repeated_s]))


def fit_reference(summary: PictureSummary, view: View) -> ReferenceView | None:
    """Return None if no picture settled."""
    pictures = summary.settled.items()[:_REFERENCE_PICTURES]
    if not pictures:
        return None
    edges = np.asarray(sum(map(edge_map, pictures)) / len(pictures), np.float32)
    landmarks = Landmarks(edges, watched_cells(view, ()))
    levels = np.array([picture.mean() for picture in pictures])
    blank = levels[[landmarks.locate(picture).match < MATCH for picture in pictures]]
    return ReferenceView(
        edges,
        float(np.median([contrast(picture) for picture in pictures])),
        _span(levels),
        _span(blank) if len(blank) >= 0.02 * len(pictures) else None,
        float(np.max(summary.longest_repeat.items(), initial=0)),
    )


def _span(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.quantile(values, (0.01, 0.99))
    return float(low), float(high)
