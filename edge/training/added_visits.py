"""Adds the visits in more footage to the models of presence and of the hour."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter

from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.hour.model import HOURS, HourModel
from oddwatch.edge.hour.training import around
from oddwatch.edge.presence.model import FEW_VISITS, PresenceModel
from oddwatch.edge.presence.training import spread, visits_by_light
from oddwatch.edge.training.summary import Summary

_ROUTINE = 10 * FEW_VISITS
"""What a visit in an example counts for. It leaves a place a hundredth of its rarity."""


def with_visits(model: PresenceModel, summary: Summary, is_example: bool) -> PresenceModel:
    """Add the summary's visits, each in the trained light that is most like its own."""
    if not summary.parts["presence"].lights.items():
        return model
    counted, _ = visits_by_light(summary.parts["presence"], model.lights)
    added = _worth(counted, is_example)
    return replace(model, visits=model.visits + added, anytime=model.anytime + added.sum(axis=0))


def with_hours(model: HourModel, summary: Summary, is_example: bool) -> HourModel:
    """Add the visits in dated footage at their hours, on all days of the week."""
    counted = summary.parts["hour"].visits.astype(np.float64).reshape(2, HOURS, *model.anytime.shape)
    by_hour = _worth(around(counted).sum(axis=0), is_example)
    anytime = _worth(counted.sum(axis=(0, 1)), is_example)
    return replace(model, visits=model.visits + np.tile(by_hour, (2, 1, 1)), anytime=model.anytime + anytime)


def _worth(counted: Doubles, is_example: bool) -> Floats:
    """The next such visitor will take a slightly different way, so an example gets a margin."""
    if is_example:
        counted = _ROUTINE * maximum_filter(counted >= 0.5, 3, axes=(-2, -1))
    return spread(counted.astype(np.float64)).astype(np.float32)
