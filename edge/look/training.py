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
_STIRRED, _STILL_TIMES = 4, 10
"""A moment in which no patch has changed by more steps than this is so many times less likely to be kept."""


class LookSummary:
    """Thumbnails drawn from the footage. Still hours are all alike, and would crowd out the rest."""

    def __init__(self, view: View) -> None:
        self.thumbnails = Reservoir(MOST_THUMBNAILS * thumbnail_shape(view)[0])
        self._latest = np.zeros(thumbnail_shape(view), np.int16)

    def learn(self, scene: Scene, keys: Random) -> None:
        if scene.settled.updated_s == scene.time_s:
            seen = thumbnail(scene)
            is_still = np.abs(self._latest - seen).max() <= _STIRRED
            self.thumbnails.add(keys.random() * (_STILL_TIMES if is_still else 1), seen)
            self._latest[:] = seen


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
