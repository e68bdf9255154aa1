"""From summaries to a calibrated bundle. No footage is read here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.bundle import KINDS, Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Clip
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.text import duration
from oddwatch.edge.training.budget import backing, leftovers, with_alarms, within_budget
from oddwatch.edge.training.clock import find_clock
from oddwatch.edge.training.reference import fit_reference
from oddwatch.edge.training.scores import Oddity
from oddwatch.edge.training.summary import Summary


class Trained(NamedTuple):
    """A bundle, and what its owner should know about it."""

    bundle: Bundle
    notes: tuple[str, ...]
    clips: Sequence[Clip] = ()
    """The footage that `oddities` refer to."""
    oddities: Sequence[Oddity] = ()
    """The strangest moments of each kind, as judged by models that had not seen them."""


def fit_summaries(summaries: Sequence[Summary], false_alarms_per_day: float) -> Trained:
    """Fit and calibrate. Some summaries must have been taken under an earlier model, for its scores."""
    whole = Summary.merged(summaries[0].view, summaries)
    notes = hide_clock(whole)
    trained = calibrate(fit(whole), whole, false_alarms_per_day)
    return trained._replace(notes=(*notes, *trained.notes))


def hide_clock(summary: Summary) -> list[str]:
    """Take any burnt-in clock out of the summary's view, and say so."""
    clock = find_clock(summary.clock, summary.pictures)
    watched = watched_cells(summary.view, ()) & ~clock
    if not (clock.any() and watched.any()):
        return []
    summary.view = replace(summary.view, watched=watched.astype(np.uint8))
    return [f"Found a burnt-in clock, and will ignore that {clock.mean():.1%} of the view."]


def fit(summary: Summary, *, for_scoring: bool = False) -> Trained:
    """Return models whose alarms are yet to be set. One `for_scoring` has only those that need its scores."""
    models: dict[str, Any] = {}
    notes = []
    for kind in KINDS:
        if kind.from_footage and not (for_scoring and kind.training().CALIBRATION == "own"):
            model = kind.training().fit(summary)
            if isinstance(model, str):
                notes.append(model)
            else:
                models[kind.part] = model
    reference = fit_reference(summary.pictures, summary.view)
    return Trained(Bundle(summary.view, outlook=reference, **models), tuple(notes))


def calibrate(fitted: Trained, summary: Summary, false_alarms_per_day: float) -> Trained:
    """Set the alarms from the summary's scores."""
    bundle, scores = fitted.bundle, summary.scores
    if bundle.outlook is None:
        raise InputError(
            f"these {duration(summary.seconds)} of footage are too short to learn from; "
            "give a clip of at least 6 seconds, and better a whole day"
        )
    # A kind that could score no held-out footage keeps its least level.
    alarms = {
        kind.name: Alarm(model.least_level, scores.peaks(kind.name), scores.seconds.get(kind.name, 0.0))
        for kind, model in bundle.models()
        if kind.training().CALIBRATION != "own"
    }
    bundle = replace(with_alarms(bundle, alarms), false_alarms_per_day=float(false_alarms_per_day))
    bundle = within_budget(bundle)
    notes = (
        *fitted.notes,
        *backing(max(scores.seconds.values(), default=0.0), false_alarms_per_day),
        *leftovers(bundle),
    )
    return Trained(bundle, notes, oddities=scores.oddities)
