"""Counts the visits to each place at each hour."""

import time
from dataclasses import replace
from random import Random

import numpy as np
from scipy.ndimage import convolve1d

from oddwatch.edge.activity import blocks
from oddwatch.edge.frames import Doubles
from oddwatch.edge.hour.model import HOURS, SLOTS, HourModel, slot_at
from oddwatch.edge.kinds import UNCALIBRATED, Addition
from oddwatch.edge.presence.training import spread, usual_visits
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View

CALIBRATION = "held out"
_NEIGHBOURS = (0.5, 1.0, 0.5)
"""What a visit counts for in the hour before, its own, and the one after."""
_GLIMPSE_S = 60.0
"""Added to each hour's footage, so that a visit in a few seconds of it does not make it the busiest."""
_ENOUGH_DAYS = 3
"""Weekdays and weekends are told apart at an hour that was watched on more than so many days of each."""


class HourSummary:
    """For each slot, the dated footage and the visits to each block."""

    def __init__(self, view: View) -> None:
        self.seconds = np.zeros(SLOTS)
        self.visits = np.zeros((SLOTS, *blocks(view)), np.float32)

    def learn(self, scene: Scene, keys: Random) -> None:
        activity = scene.use_activity()
        if activity.time_s == scene.time_s and (slot := slot_at(scene.wall_s)) is not None:
            self.seconds[slot] += activity.interval_s
            if len(activity.visits):
                self.visits[slot].flat[activity.visits] += 1


new_summary = HourSummary


def fit(summary: Summary) -> HourModel | str:
    seen: HourSummary = summary.parts["hour"]
    watched = around(seen.seconds.reshape(2, HOURS, 1, 1))
    if np.count_nonzero(watched.sum(axis=0)) <= len(_NEIGHBOURS) + 1:
        return "The hour is left out: it takes dated footage from several times of day."
    counted = spread(seen.visits.astype(np.float64)).reshape(2, HOURS, *seen.visits.shape[1:])
    own, anytime = around(counted), spread(summary.parts["presence"].visits)
    visits = _by_day(own, watched, _by_hour(own.sum(axis=0), watched.sum(axis=0), anytime))
    by_slot = usual_visits(visits.reshape(seen.visits.shape), summary)
    return HourModel(by_slot, usual_visits(anytime, summary), UNCALIBRATED, -time.timezone)


def add(model: HourModel, addition: Addition) -> HourModel:
    """Add the visits in long, dated footage at their hours, on all days of the week."""
    if addition.is_example:
        return model
    seen: HourSummary = addition.summary.parts["hour"]
    counted = spread(seen.visits.astype(np.float64)).reshape(2, HOURS, *model.anytime.shape)
    by_slot = np.tile(around(counted).sum(axis=0), (2, 1, 1)).astype(np.float32)
    anytime = counted.sum(axis=(0, 1)).astype(np.float32)
    return replace(model, visits=model.visits + by_slot, anytime=model.anytime + anytime)


def around(counts: Doubles) -> Doubles:
    """Add the neighbouring hours to `counts` (2, HOURS, rows, columns)."""
    summed: Doubles = convolve1d(counts, _NEIGHBOURS, axis=1, mode="wrap")
    return summed


def _by_hour(own: Doubles, watched_s: Doubles, anytime: Doubles) -> Doubles:
    """Lend each hour the visits of the others, by the chance that the busiest could have looked as empty."""
    expected = (own / (watched_s + _GLIMPSE_S)).max(axis=0) * watched_s
    # Visits in undated footage may have been at any hour, and are lent in the same way.
    visits: Doubles = own + np.maximum(anytime - own, 0) * np.exp(-expected)
    return visits


def _by_day(own: Doubles, watched_s: Doubles, by_hour: Doubles) -> Doubles:
    """Lower each hour's visits to those of a week of such days, where there are enough days to tell."""
    enough = watched_s.min(axis=0) > _ENOUGH_DAYS * 3600 * sum(_NEIGHBOURS)
    share = (watched_s + _GLIMPSE_S) / (watched_s + _GLIMPSE_S).sum(axis=0)
    apart = own / share + by_hour * np.exp(-by_hour * share)
    return np.where(enough, np.minimum(apart, by_hour), by_hour)
