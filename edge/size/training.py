"""Learns how large things usually are at each place, and how much they glide."""

from dataclasses import replace
from random import Random

import numpy as np
from scipy.ndimage import gaussian_filter

from oddwatch.edge.frames import Doubles
from oddwatch.edge.kinds import UNCALIBRATED, Addition
from oddwatch.edge.scene import Scene
from oddwatch.edge.size.model import MOMENTS, SizeModel, patches
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View
from oddwatch.kernels.pieces import CIRCUMSTANCES, LASTING_S, ONE, TRAITS, tally_pieces
from oddwatch.kernels.tracking import LEAST_CELLS

CALIBRATION = "held out"
_BORROWED_S = 5.0
"""The weight of the whole view at each place. A place that has seen less than this claims little."""
_LEAST_SPREAD = 0.1
"""Traits that differ by a tenth are alike, however uniform the footage was."""


class SizeSummary:
    """Sums from which the traits' means and spreads follow, at each place and in any circumstances."""

    def __init__(self, view: View) -> None:
        self.moments = np.zeros((*patches(view), *MOMENTS))

    def learn(self, scene: Scene, keys: Random) -> None:
        if scene.moving >= LEAST_CELLS:
            tally_pieces(scene.pieces().rows, scene.interval_s, self.moments)


new_summary = SizeSummary


def fit(summary: Summary) -> SizeModel | str:
    moments = summary.parts["size"].moments.copy()
    if moments[..., ONE, ONE].sum() < _BORROWED_S:
        return "Size is left out: next to nothing moved."
    return learn_sizes(moments)


def add(model: SizeModel, addition: Addition) -> SizeModel:
    """Add long footage to the sums. No spread narrows, so what was quiet stays so."""
    if addition.is_example:
        return model
    new = learn_sizes(model.moments + addition.summary.parts["size"].moments)
    return replace(new, spread=np.maximum(new.spread, model.spread), alarm=model.alarm)


def learn_sizes(moments: Doubles) -> SizeModel:
    """Fit the traits to the circumstances by least squares, and then what is left of them to the place."""
    whole = moments.sum(axis=(0, 1))
    # The ridge settles a slope that the footage leaves open, as when everything goes one way.
    ridge = LASTING_S * np.diag(np.arange(CIRCUMSTANCES) != ONE)
    circumstances, traits = np.hsplit(whole[:CIRCUMSTANCES], [CIRCUMSTANCES])
    slopes = np.linalg.solve(circumstances + ridge, traits)
    to_excess = np.vstack([-slopes, np.eye(TRAITS)])

    # The patch itself has weight 1 in this sum over its surroundings.
    nearby = 2 * np.pi * gaussian_filter(moments, (1, 1, 0, 0))
    blended = nearby + _BORROWED_S * whole / whole[ONE, ONE]
    seconds = blended[..., ONE, ONE, None]
    offset = blended[..., ONE, :] @ to_excess / seconds
    variance = (to_excess * (blended @ to_excess)).sum(axis=2) / seconds - offset**2
    seen_share = np.maximum(nearby[..., ONE, ONE, None] / seconds, 1e-6)
    spread = np.sqrt(np.maximum(variance, _LEAST_SPREAD**2) / seen_share)
    slopes, offset, spread = (part.astype(np.float32) for part in (slopes, offset, spread))
    return SizeModel(slopes, offset, spread, moments, UNCALIBRATED)
