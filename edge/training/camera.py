"""Trains a camera's bundle: survey the footage, fit, then calibrate on what each fit did not see."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes, Clip
from oddwatch.edge.training.budget import backing, calibrated, duration, leftovers
from oddwatch.edge.training.calibration import UNCALIBRATED, Moment, Replay, replay_part
from oddwatch.edge.training.change import fit_change, fit_outlook
from oddwatch.edge.training.folds import FOLDS
from oddwatch.edge.training.masks import find_clock, mask_cells
from oddwatch.edge.training.motion import fit_motion
from oddwatch.edge.training.passes import Map, Passes, Progress
from oddwatch.edge.training.routes import fit_routes, why_no_routes
from oddwatch.edge.training.survey import Survey, choose_view, merged
from oddwatch.edge.view import View


class Trained(NamedTuple):
    """A bundle, and what its owner should know about it."""

    bundle: Bundle
    notes: tuple[str, ...]
    clips: Sequence[Clip] = ()
    """The footage that `moments` refer to."""
    moments: Sequence[Moment] = ()
    """The strangest of each kind, as judged by models that had not seen them."""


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
    if not 0 < false_alarms_per_day <= 10_000:
        raise InputError(
            f"false alarms a day must be above 0 and at most 10000, not {false_alarms_per_day:g}"
        )
    if not clips:
        raise InputError("there is no footage to learn from; give at least one video")
    passes = Passes(map, progress)
    parts, folds, notes = passes.survey(partial(_masked_view, mask), clips)
    view = folds[0].view
    whole = merged(view, folds)
    notes.append(f"Learned from {duration(whole.seconds)} of footage.")
    clock, watched = find_clock(whole), watched_cells(view, ())
    if clock.any() and (watched & ~clock).any():
        whole.view = view = replace(view, watched=(watched & ~clock).astype(np.uint8))
        notes.append(f"Found a burnt-in clock, and will ignore that {clock.mean():.1%} of the view.")

    without = [merged(view, (survey for survey in folds if survey is not held)) for held in folds]
    bundle, *held_out = passes.each("Learning", _fit, [whole, *without])
    replay = Replay(0.0, {}, {})
    if bundle:
        replay = reduce(
            Replay.joined, passes.each("Calibrating", partial(replay_part, bundle, held_out), parts)
        )
    if not (bundle and replay.seconds):
        raise InputError(
            f"too little moves in these {duration(whole.seconds)} of footage to learn from; "
            "give longer footage that shows the usual comings and goings"
        )
    if not bundle.change:
        notes.append(
            "Lasting change is left out: it takes a minute of footage, in clips of 10 seconds or more."
        )
    if excuse := why_no_routes(whole):
        notes.append(excuse)
    else:
        bundle = replace(bundle, tracks=fit_routes(whole))
    notes += backing(replay.seconds, false_alarms_per_day)
    bundle = calibrated(replace(bundle, false_alarms_per_day=float(false_alarms_per_day)), replay)
    notes += leftovers(bundle)
    return Trained(bundle, tuple(notes), [part.clip for part in parts], replay.moments)


def with_moments(trained: Trained, base: Bundle, clips: Sequence[Clip], passes: Passes) -> Trained:
    """Add the moments that `base` found strangest in the clips that extended it."""
    view = base.view
    assert view
    parts = passes.survey(lambda _: view, clips, base.outlook.edges if base.outlook else None).parts
    replays = passes.each("Reviewing", partial(replay_part, base, [base] * FOLDS), parts)
    return trained._replace(
        clips=[part.clip for part in parts], moments=reduce(Replay.joined, replays).moments
    )


def _masked_view(mask: Bytes | None, clip: Clip) -> View:
    view = choose_view(clip)
    return view if mask is None else replace(view, watched=mask_cells(mask, view).astype(np.uint8))


def _fit(survey: Survey) -> Bundle | None:
    motion = fit_motion(survey)
    if motion is None:
        return None
    return Bundle(survey.view, replace(motion, alarm=UNCALIBRATED), fit_change(survey), fit_outlook(survey))
