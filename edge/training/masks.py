"""What training hides: the owner's mask, and a burnt-in clock."""

import numpy as np
from scipy import ndimage

from oddwatch.edge.areas import Flags
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes
from oddwatch.edge.scaler import Scaler
from oddwatch.edge.training.survey import Survey
from oddwatch.edge.view import LEAST_SIDE, View
from oddwatch.kernels.flow import CELL

_LEAST_TICKS = 8
_ON_THE_BEAT = 0.5
_CLOCK_ROWS = 0.15
"""A ticking patch taller than this share of the view is not text."""


def mask_cells(mask: Bytes, view: View) -> Flags:
    """Return the cells that are wholly white in a picture of any size."""
    rows, columns = view.cells
    zoom = -(-LEAST_SIDE // max(min(mask.shape, default=1), 1))
    scaled = np.zeros((view.height, view.width + 64), np.uint8)
    Scaler(view)(mask.repeat(zoom, axis=0).repeat(zoom, axis=-1), False, scaled)
    cells: Flags = (
        scaled[: rows * CELL, : columns * CELL].reshape(rows, CELL, columns, CELL).min(axis=(1, 3)) > 127
    )
    if not cells.any():
        raise InputError(
            "the mask is all black, which hides the whole view; paint white what is to be watched"
        )
    return cells


def find_clock(survey: Survey) -> Flags:
    """Return the cells of any line of text with a digit that ticks.

    A digit changes for one frame at a time, every second or minute. Whatever moves changes for several.
    """
    rows, columns = survey.view.cells
    strong, brief = survey.ticks
    ticking = (brief >= max(_LEAST_TICKS, survey.seconds / 120)) & (brief >= 0.8 * strong)
    # Something that flutters also changes strongly in single frames, but it keeps no time.
    ticking &= survey.beats >= _ON_THE_BEAT * brief
    # Keyframes and flicker make everything tick a little.
    ticking &= brief > 4 * np.quantile(brief, 0.95)
    hidden = np.zeros((rows, columns), np.bool_)
    pictures = survey.settled.items()[:50]
    if not pictures:
        return hidden
    picture = np.median(pictures, axis=0)
    strokes = np.abs(np.diff(picture, axis=1, append=picture[:, -1:]))[: 2 * rows, : 2 * columns]
    strokes = strokes.reshape(rows, 2, columns, 2).mean(axis=(1, 3))
    labels, _ = ndimage.label(ndimage.binary_dilation(ticking, np.ones((1, 3))))
    for line, digits in ndimage.find_objects(labels):
        if line.stop - line.start <= max(2, _CLOCK_ROWS * rows):
            # The date beside the digits does not tick, but is just as sharp. Spaces are bridged.
            sharpness = strokes[line].mean(axis=0)
            text = sharpness > 0.4 * sharpness[digits].max()
            text[digits] = True
            words, _ = ndimage.label(ndimage.binary_dilation(text, iterations=max(2, line.stop - line.start)))
            near = np.abs(np.arange(columns) - digits.start) < 0.6 * columns
            hidden[line] |= (words == words[digits.start]) & near
    grown: Flags = ndimage.binary_dilation(hidden, np.ones((3, 3)))
    return grown if grown.mean() < 0.25 else np.zeros_like(grown)
