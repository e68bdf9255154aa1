"""Keeps a sample of how the whole view looks."""

from dataclasses import replace
from random import Random

import numpy as np

from oddwatch.edge.kinds import UNCALIBRATED, Addition
from oddwatch.edge.look.model import MOST_THUMBNAILS, LookModel
from oddwatch.edge.look.thumbnails import thumbnail, thumbnail_shape
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View

CALIBRATION = "held out"
_LEAST_ADDED, _MOST_KEPT = 64, 2 * MOST_THUMBNAILS


class LookSummary:
    """Thumbnails of moments drawn evenly from the footage."""

    def __init__(self, view: View) -> None:
        self.thumbnails = Reservoir(MOST_THUMBNAILS * thumbnail_shape(view)[0])

    def learn(self, scene: Scene, keys: Random) -> None:
        if scene.settled.updated_s == scene.time_s and (key := keys.random()) < self.thumbnails.cutoff:
            self.thumbnails.add(key, thumbnail(scene))


new_summary = LookSummary


def fit(summary: Summary) -> LookModel | str:
    thumbnails = summary.parts["look"].thumbnails.items()
    if not thumbnails:
        return "The look of the scene is left out: it takes a few seconds of footage."
    return LookModel(np.stack(thumbnails), UNCALIBRATED, summary.seconds)


def add(model: LookModel, addition: Addition) -> LookModel:
    """Add looks from more footage, in proportion to its length, and enough for a short clip to count."""
    summary = addition.summary
    share = round(MOST_THUMBNAILS * summary.seconds / model.seconds)
    added = summary.parts["look"].thumbnails.items()[: max(share, _LEAST_ADDED)]
    return replace(model, thumbnails=np.stack([*added, *model.thumbnails][:_MOST_KEPT]))
