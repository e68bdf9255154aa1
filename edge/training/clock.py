"""Finds a burnt-in clock."""

import numpy as np
from scipy import ndimage

from oddwatch.edge.areas import Flags
from oddwatch.edge.scene import Scene
from oddwatch.edge.training.reference import PictureSummary
from oddwatch.edge.view import View
from oddwatch.kernels.steadying import count_beats, count_ticks

_LEAST_TICKS = 8
_ON_THE_BEAT = 0.5
_CLOCK_ROWS = 0.15
"""A ticking patch taller than this share of the view is not text."""
_NEVER_S = -1e18


class ClockSummary:
    """How often each cell changed as a clock's digit would."""

    def __init__(self, view: View) -> None:
        self.changes, self.ticks = np.zeros((2, *view.cells), np.int32)
        """Strong changes, and those that lasted one frame."""
        self.beats = np.zeros(view.cells, np.float32)
        """How many of those were sudden, and kept a clock's time."""


class TickCounter:
    """Follows the changes of each cell through one stream."""

    def __init__(self, view: View) -> None:
        self._streak = np.zeros(view.cells, np.uint8)
        self._earlier = np.zeros((2, *view.cells), np.uint16)
        self._ticked_s = np.full(view.cells, _NEVER_S)

    def count(self, scene: Scene, time_s: float, summary: ClockSummary) -> None:
        """Take in a measured picture."""
        count_ticks(scene.flow.change, self._streak, summary.changes, summary.ticks)
        count_beats(scene.flow.change, self._earlier, time_s, self._ticked_s, summary.beats)


def find_clock(summary: ClockSummary, seen: PictureSummary) -> Flags:
    """Return the cells of any line of text with a digit that ticks.

    A digit changes for one frame at a time, every second or minute. Whatever moves changes for several.
    """
    rows, columns = summary.ticks.shape
    strong, brief = summary.changes, summary.ticks
    ticking = (brief >= max(_LEAST_TICKS, seen.seconds / 120)) & (brief >= 0.8 * strong)
    # Something that flutters also changes strongly in single frames, but it keeps no time.
    ticking &= summary.beats >= _ON_THE_BEAT * brief
    # Keyframes and flicker make everything tick a little.
    ticking &= brief > 4 * np.quantile(brief, 0.95)
    hidden = np.zeros((rows, columns), np.bool_)
    pictures = seen.settled.items()[:50]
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
