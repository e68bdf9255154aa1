"""The first pass over the footage: what happens where, in sums and samples of bounded size."""

import random
from collections.abc import Iterable
from typing import Self

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Floats
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.folds import Part
from oddwatch.edge.training.sampling import Sample
from oddwatch.edge.view import View
from oddwatch.kernels.blocks import DIRECTIONS, LEAST_CELLS, SPEED_BINS, tally
from oddwatch.kernels.trails import Cells

_SAMPLED_CELLS = 150_000


class Survey:
    """What was seen in some footage."""

    def __init__(self, view: View) -> None:
        self.view, self.seconds = view, 0.0
        self.tally = np.zeros((*view.cells, DIRECTIONS + SPEED_BINS), np.float32)
        self.motion = Sample[tuple[Cells, Floats]](_SAMPLED_CELLS)
        """The moving cells and their trails, of whole frames."""

    def add(self, scene: Scene, key: float) -> None:
        """Take in an analysed frame, with a random key for sampling."""
        self.seconds += scene.interval_s
        count = scene.moving
        if count:
            tally(scene.flow.cells, scene.trails, count, scene.interval_s, self.tally)
            if count >= LEAST_CELLS and key < self.motion.cutoff:
                self.motion.add(key, count, (scene.flow.cells[:count].copy(), scene.trails[:count].copy()))

    def merge(self, other: Self) -> None:
        """Take in the survey of other footage."""
        self.seconds += other.seconds
        self.tally += other.tally
        self.motion.merge(other.motion)


def merged(view: View, surveys: Iterable[Survey]) -> Survey:
    """Return one survey of all the footage behind several."""
    whole = Survey(view)
    for survey in surveys:
        whole.merge(survey)
    return whole


def survey_part(view: View, part: Part) -> dict[int, Survey]:
    """Survey each fold of one clip."""
    surveys: dict[int, Survey] = {}
    pipeline, keys = Pipeline(Bundle(view)), random.Random(part.number)
    for fold, frames in part.stretches():
        survey = surveys.get(fold) or surveys.setdefault(fold, Survey(view))
        for frame in frames:
            if pipeline.step(*frame).analysed:
                survey.add(pipeline.scene, keys.random())
    return surveys
