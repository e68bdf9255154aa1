"""The trajectory part of a bundle."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.tracks.elm import ELM
from oddwatch.edge.tracks.isomap import Isomap
from oddwatch.edge.tracks.paths import STILL, Tracks, describe, places
from oddwatch.edge.view import View
from oddwatch.kernels.paths import FEATURES

TRUST = 0.5
"""The share of a path's distance from normal that is forgiven when the ELM calls it wholly normal."""
_SWERVE = 0.35  # Radians off the overall heading.
_LEAST_LEVEL = 0.05
_LEAST_PIXELS = 1.5  # A window that differs from normal by less shows only the tracker's jitter.


@dataclass(frozen=True, eq=False)
class Scaling:
    """Turns features into (X - centre) @ mixing, where distance means unlikeness."""

    centre: Doubles
    """(FEATURES,)"""
    mixing: Doubles
    """(FEATURES, p)"""

    def __post_init__(self) -> None:
        if self.centre.shape != (FEATURES,) or self.mixing.shape[:-1] != (FEATURES,):
            raise ValueError(f"a scaling must take {FEATURES} features")

    def apply(self, X: Doubles) -> Doubles:
        """Return (n, p) for X (n, FEATURES)."""
        return (X - self.centre) @ self.mixing


@dataclass(frozen=True, eq=False)
class TrackModel:
    """An ELM, and for a model of tracks what its features and scores are measured against."""

    elm: ELM = field(metadata={"inline": True})
    scaling: Scaling | None = None
    isomap: Isomap | None = None
    window_s: float | None = None
    """A camera's model judges stretches this long, in working pixels. With None, whole tracks are judged."""
    alarm: Alarm | None = None
    units: tuple[float, float, float] | None = None
    """The frame width, height and rate that whole tracks are measured in; 0 for one that is not known."""

    def __post_init__(self) -> None:
        if self.window_s is not None and not 1e-6 < self.window_s < 1e12:
            raise ValueError("window_s must lie between 1e-6 and 1e12")
        if self.scaling is None:
            if self.alarm or self.isomap or self.window_s:
                raise ValueError("a model of tracks needs a scaling")
            return
        given, taken = [self.scaling.mixing.shape[1]], [len(self.elm.centre)]
        if self.isomap:
            given, taken = [*given, len(self.isomap.origin) + 1], [self.isomap.landmarks.shape[1], *taken]
        if given != taken or not self.elm.usual:
            raise ValueError("the parts of the trajectory model do not fit each other")

    @property
    def least_level(self) -> float:
        """The raw score under which no threshold is set, however alike the tracks were."""
        return max(_LEAST_LEVEL, _LEAST_PIXELS * float(self.elm.scale[0]) if self.window_s else 0)

    def fits(self, view: View | None) -> bool:
        return True

    def features(self, tracks: Tracks) -> Doubles:
        """Return (n, FEATURES) for each track, or for its latest window. NaN marks one that is too short."""
        stretches = describe(tracks, self.window_s, sliding=False)
        X = np.full((tracks.size, FEATURES), np.nan)
        X[stretches.owners] = stretches.X
        return X

    def inputs(self, X: ArrayLike) -> Doubles:
        """Return what the ELM takes, for features (n, FEATURES)."""
        if self.scaling is None:
            raise InputError("this model was not fitted to tracks; make one with `oddwatch tracks train`")
        scaled = self.scaling.apply(np.asarray(X, np.float64))
        return self.isomap.embed(scaled) if self.isomap else scaled

    def raw(self, X: ArrayLike) -> Floats:
        """Return the raw score of features (n, FEATURES): from 0, without bound, and NaN for NaN.

        The ELM's output levels off away from its nodes, so it weighs the distance to the nearest of them.
        """
        output, distance = self.elm.measure(self.inputs(X))
        raw: Floats = distance * (1 - TRUST / 2 * (1 - np.minimum(np.maximum(output, -1), 1)))
        raw[np.isnan(np.asarray(X)[:, 0])] = np.nan
        return raw

    def score(self, tracks: Tracks) -> Floats:
        """Return each track's score, or its strangest window's: 1.0 is the threshold, NaN is too short."""
        stretches = describe(tracks, self.window_s, sliding=True)
        scores = np.full(tracks.size, np.nan, np.float32)
        np.fmax.at(scores, stretches.owners, self.raw(stretches.X))
        return scores / np.float32(self.alarm.level if self.alarm else 1)

    def reason(self, x: ArrayLike) -> str:
        """Name the shape of one strange row of features (FEATURES,). The model has no say in this."""
        path = places(np.asarray(x, np.float64))
        steps = path[2:] - path[:-2]
        steps = steps[np.abs(steps) > (STILL if self.window_s else np.abs(steps).max() / 4)]
        if (np.abs(np.angle(steps[:, None] * steps.conj())) > np.pi - _SWERVE).any():
            return "turning back"
        turns = np.angle(steps * np.conj(path[-1] - path[0]))
        if np.count_nonzero(np.diff(np.sign(turns[np.abs(turns) > _SWERVE]))) >= 2:
            return "weaving"
        return "unusual route or pace"
