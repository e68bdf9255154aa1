"""Keeps a sample of how the whole view looks."""

from random import Random

import numpy as np

from oddwatch.edge.kinds import UNCALIBRATED
from oddwatch.edge.look.model import MOST_THUMBNAILS, LookModel
from oddwatch.edge.look.thumbnails import thumbnail, thumbnail_shape
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View

CALIBRATION = "held out"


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
