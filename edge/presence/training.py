"""Counts the visits to each place, apart for each way in which the view is lit."""

from dataclasses import replace
from random import Random

import numpy as np
from scipy.cluster.vq import ClusterError, kmeans2, vq
from scipy.ndimage import gaussian_filter

from oddwatch.edge.activity import blocks, lighting
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.kinds import UNCALIBRATED, Addition
from oddwatch.edge.presence.model import FEW_VISITS, PresenceModel
from oddwatch.edge.scene import Scene
from oddwatch.edge.text import DAY_S
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View
from oddwatch.kernels.activity import LOOK_SIDE

CALIBRATION = "held out"
WEEK_S = 7 * DAY_S
MOST_LIGHTS = 4
_KEPT_LIGHTS, _KEPT_NUMBERS = 1000, 400_000
_LIGHT_UNIT = 1 / 4096
_APART = 0.15
"""Two lights are one unless the parts of the view differ in brightness by about this share."""
_BUSY = 0.03
"""A place that moves for this share of the time counts as `FEW_VISITS` visits, even in short footage."""
_AHEAD_S = 1800.0
"""Every place is credited with the first visit that it can expect in this much more footage."""
_SPREAD = 0.7
"""By how many blocks the next visitor's way may differ."""
_CLUMP = 3
"""Visits come in runs, so about this many of them are one piece of evidence about a light."""


class PresenceSummary:
    """The visits to each block, and samples of the light at any time and at a visit."""

    def __init__(self, view: View) -> None:
        self.visits, self.moving_s = np.zeros((2, *blocks(view)))
        self.lights = Reservoir(_KEPT_LIGHTS * LOOK_SIDE**2)
        self.arrivals = Reservoir(_KEPT_NUMBERS)
        """Each holds a light, in `_LIGHT_UNIT`, and then the blocks at which visits began in it."""

    def learn(self, scene: Scene, keys: Random) -> None:
        activity = scene.use_activity()
        if activity.time_s != scene.time_s:
            return
        if (key := keys.random()) < self.lights.cutoff:
            self.lights.add(key, lighting(scene))
        if activity.lasting:
            self.moving_s[activity.places.lasting > 0] += activity.interval_s
        if len(activity.visits):
            self.visits.flat[activity.visits] += 1
            if key < self.arrivals.cutoff:
                light = (lighting(scene) / _LIGHT_UNIT).astype(np.uint16)
                self.arrivals.add(key, np.concatenate([light, activity.visits]))


new_summary = PresenceSummary


def fit(summary: Summary) -> PresenceModel | str:
    seen: PresenceSummary = summary.parts["presence"]
    if not (samples := seen.lights.items()):
        return "Presence is left out: there is no footage."
    lights = usual_lights(np.array(samples))
    by_light, time_shares = visits_by_light(seen, lights)
    anytime = spread(seen.visits)
    own = spread(by_light)
    # A light is taken to differ from the others as far as chance cannot explain its lack of visits.
    expected = anytime * time_shares[:, None, None]
    visits = own + np.maximum(anytime - own, 0) * np.exp(-expected / _CLUMP)
    return PresenceModel(lights, usual_visits(visits, summary), usual_visits(anytime, summary), UNCALIBRATED)


def add(model: PresenceModel, addition: Addition) -> PresenceModel:
    """Add the visits in long footage, each in the trained light that is most like its own."""
    seen: PresenceSummary = addition.summary.parts["presence"]
    if addition.is_example or not seen.lights.items():
        return model
    added = spread(visits_by_light(seen, model.lights)[0]).astype(np.float32)
    return replace(model, visits=model.visits + added, anytime=model.anytime + added.sum(axis=0))


def spread(visits: Doubles) -> Doubles:
    """Return maps of visits, each shared with the blocks beside it."""
    shared: Doubles = gaussian_filter(visits, _SPREAD, axes=(-2, -1))
    return shared


def usual_visits(counted: Doubles, summary: Summary) -> Floats:
    """Turn maps of the visits that were counted into those that a model holds."""
    seen: PresenceSummary = summary.parts["presence"]
    restless = spread(seen.moving_s) / summary.seconds * (FEW_VISITS / _BUSY)
    worth = min(WEEK_S / summary.seconds, 1) + restless / np.maximum(spread(seen.visits), 1e-6)
    # Places that were visited once tell how fast new ones are still being reached (Good and Turing).
    unseen = np.mean(seen.visits == 1) * _AHEAD_S / summary.seconds
    return np.asarray(counted * worth + unseen, np.float32)


def usual_lights(samples: Floats) -> Floats:
    """Return the centres of up to `MOST_LIGHTS` clusters of lights, all clearly apart."""
    centres = samples.mean(axis=0, keepdims=True)
    while len(centres) < MOST_LIGHTS:
        members = vq(samples, centres)[0]
        offsets = samples - centres[members]
        widest = np.bincount(members, np.square(offsets).sum(axis=1)).argmax()
        _, lengths, axes = np.linalg.svd(offsets[members == widest], full_matrices=False)
        step = axes[0] * lengths[0] / np.sqrt(np.count_nonzero(members == widest))
        starts = np.vstack([np.delete(centres, widest, 0), centres[widest] + [-step, step]])
        try:
            more = kmeans2(samples, starts, 20, minit="matrix", missing="raise")[0]
        except ClusterError:
            break
        gaps = np.sqrt(np.square(more[:, None] - more).mean(axis=2))[np.triu_indices(len(more), 1)]
        if gaps.min() < _APART:
            break
        centres = more
    return np.asarray(centres, np.float32)


def visits_by_light(seen: PresenceSummary, lights: Floats) -> tuple[Doubles, Doubles]:
    """Return each light's visits and share of the time. Visits that the sample lacks are shared out."""
    samples = np.array(seen.lights.items())
    time_shares = np.bincount(vq(samples, lights)[0], minlength=len(lights)) / len(samples)
    sampled = np.zeros((len(lights), seen.visits.size))
    if arrivals := seen.arrivals.items():
        lit = np.array([arrival[: LOOK_SIDE**2] for arrival in arrivals]) * np.float32(_LIGHT_UNIT)
        for index, arrival in zip(vq(lit, lights)[0], arrivals, strict=True):
            sampled[index, arrival[LOOK_SIDE**2 :]] += 1
    known = sampled.sum(axis=0)
    shares = (sampled + time_shares[:, None]) / (known + 1)
    visits: Doubles = sampled + (seen.visits.ravel() - known) * shares
    return visits.reshape(-1, *seen.visits.shape), time_shares
