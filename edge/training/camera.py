"""Trains a camera's bundle on clips: sum them up, fit, and score each fold by a fit that did not see it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes, Clip
from oddwatch.edge.text import duration
from oddwatch.edge.training.budget import check_budget
from oddwatch.edge.training.fitting import Trained, calibrate, fit, hide_clock
from oddwatch.edge.training.masks import mask_cells
from oddwatch.edge.training.passes import Map, Passes, Progress, choose_view
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View


def train(
    clips: Sequence[Clip],
    *,
    false_alarms_per_day: float = 5.0,
    mask: Bytes | None = None,
    map: Map = map,
    progress: Progress | None = None,
) -> Trained:
    """Learn what is normal in clips of one view.

    What is black in `mask`, a picture of any size, is ignored.
    """
    check_budget(false_alarms_per_day)
    if not clips:
        raise InputError("there is no footage to learn from; give at least one video")
    passes = Passes(map, progress)
    clips, folds, notes = passes.summarise(partial(_masked_view, mask), clips)
    whole = Summary.merged(folds[0].view, folds)
    notes += [f"Learned from {duration(whole.seconds)} of footage.", *hide_clock(whole)]

    others = [Summary.merged(whole.view, (fold for fold in folds if fold is not held)) for held in folds]
    final, *without = passes.each("Learning", _fit, list(enumerate([whole, *others])))
    judges = [fitted.bundle if rest.seconds else None for fitted, rest in zip(without, others, strict=True)]
    whole.scores = passes.score("Calibrating", clips, judges, final.bundle)
    trained = calibrate(final, whole, false_alarms_per_day)
    return trained._replace(notes=(*notes, *trained.notes), clips=clips)


def _masked_view(mask: Bytes | None, clip: Clip) -> View:
    view = choose_view(clip)
    return view if mask is None else replace(view, watched=mask_cells(mask, view).astype(np.uint8))


def _fit(job: tuple[int, Summary]) -> Trained:
    """The first summary is of all the footage. Each other one lacks a fold, which its fit is to score."""
    number, summary = job
    return fit(summary, for_scoring=number > 0)
