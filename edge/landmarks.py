"""Where a picture lies against the trained view, by its edges, which day and night share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.areas import Flags
from oddwatch.edge.frames import Bytes, Floats
from oddwatch.edge.view import View
from oddwatch.kernels.appearance import LOG

MATCH = 0.3
"""A picture whose edges correlate less with the trained ones does not show the view."""
_SHIFT_SHARE = 0.02
_ASIDE = 2
"""How many pixels away, at half the working size, an edge has ended."""
_DETAIL_SHARE = 1 / 3
"""In a picture of the view, at least this share of the correlation comes from fine detail."""


@dataclass(frozen=True, eq=False)
class ReferenceView:
    """How a healthy camera's picture looked in training, at half the working size."""

    edges: Floats
    """The mean of `edge_map`."""
    contrast: float
    """The usual value of `contrast`."""
    brightness: tuple[float, float]
    """The range of the mean grey level."""
    blank: tuple[float, float] | None
    """That range for pictures without the view in them, such as unlit nights, where they were common."""
    repeat_s: float
    """For how long at most one picture was repeated exactly."""

    def __post_init__(self) -> None:
        if self.edges.ndim != 2 or self.repeat_s < 0:
            raise ValueError("a reference view needs a map of edges and a duration")

    def fits(self, view: View | None) -> bool:
        """Whether the edges have the view's size."""
        return view is not None and self.edges.shape == (view.height // 2 - 2, view.width // 2 - 2)

    def notice(self, settled: Bytes, foreign: bool) -> str | None:
        """Say how the view is unfamiliar, if it is, and what would mend that."""
        level, (low, high) = float(settled[::4, ::4].mean()), self.brightness
        if level + 5 < low / 3 or (foreign and level < 0.8 * low):
            how, footage = "darker than", "at night"
        elif level > 3 * high + 5 or (foreign and level > 1.25 * high):
            how, footage = "brighter than", "by day"
        elif foreign:
            how, footage = "unlike", "in this light and weather"
        else:
            return None
        remedy = f"Train on footage recorded {footage} too."
        return f"The view is unfamiliar: it is {how} all the training footage. {remedy}"


class Alignment(NamedTuple):
    """The best alignment, in working pixels, and how well the edges meet there: at most 1."""

    x: float
    y: float
    match: float

    def is_in_place(self, width: int) -> bool:
        """Whether this is the view, unmoved. At some shift, any two pictures correlate a little."""
        return self.match >= MATCH and round(max(abs(self.x), abs(self.y))) <= greatest_shift(width)


def greatest_shift(width: int) -> float:
    """Return how many working pixels a view of this width may shift before the camera counts as moved."""
    return max(4, _SHIFT_SHARE * width)


def edge_map(picture: Bytes) -> Floats:
    """Return the strength of edges, flattened so that a few strong ones do not outweigh the rest."""
    logs = LOG.take(picture)
    across, down = logs[1:-1, 2:] - logs[1:-1, :-2], logs[2:, 1:-1] - logs[:-2, 1:-1]
    edges: Floats = np.sqrt(np.sqrt(across * across + down * down + np.float32(1e-4)))
    return edges


def contrast(picture: Bytes) -> float:
    """Return the mean step in grey level between neighbouring 4x4 blocks, which noise hardly raises."""
    rows, columns = picture.shape[0] // 4, picture.shape[1] // 4
    coarse = picture[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).mean(axis=(1, 3))
    return float(np.abs(np.diff(coarse, axis=0)).mean() + np.abs(np.diff(coarse, axis=1)).mean())


class Landmarks:
    """Correlates pictures with the trained edges at every shift."""

    def __init__(self, edges: Floats, watched: Flags) -> None:
        rows, columns = edges.shape
        pixels = np.pad(watched.repeat(2, axis=0).repeat(2, axis=1), (0, 2), "edge")
        self._watched = pixels[1 : rows + 1, 1 : columns + 1].astype(np.float32)
        # Sides with small factors transform several times faster.
        self._shape = (-(-rows // 16) * 16, -(-columns // 16) * 16)
        scaled = self._standardised(edges)
        self._spectrum = np.fft.rfft2(scaled * self._watched, self._shape).conj()
        self._detail = _detail(scaled) * self._watched

    def _standardised(self, edges: Floats) -> Floats:
        """Return edges whose watched part has a mean of 0 and a norm of 1."""
        centred = edges - (edges * self._watched).sum() / max(self._watched.sum(), 1)
        scaled: Floats = centred / (np.linalg.norm(centred * self._watched) + 1e-3)
        return scaled

    def locate(self, picture: Bytes) -> Alignment:
        """Find a picture at half the working size."""
        return self.locate_edges(edge_map(picture))

    def locate_edges(self, seen: Floats) -> Alignment:
        """Find an `edge_map`."""
        edges, (height, width) = np.zeros(self._shape, np.float32), self._watched.shape
        edges[:height, :width] = self._standardised(seen) * self._watched
        surface = np.fft.irfft2(np.fft.rfft2(edges) * self._spectrum, self._shape)
        (rows, columns), peak = self._shape, int(surface.argmax())
        row, column = divmod(peak, columns)
        y = (row + rows // 2) % rows - rows // 2 + _vertex(surface[:, column], row)
        x = (column + columns // 2) % columns - columns // 2 + _vertex(surface[row], column)
        # Two views that are busy in the same parts correlate too, but not in their detail.
        aligned = np.roll(edges, (-row, -column), axis=(0, 1))[:height, :width]
        in_detail = float((aligned * self._detail).sum())
        return Alignment(2 * x, 2 * y, min(float(surface[row, column]), in_detail / _DETAIL_SHARE))


def _detail(edges: Floats) -> Floats:
    """Return each value less the mean of the eight around it, `_ASIDE` pixels away."""
    padded, (rows, columns) = np.pad(edges, _ASIDE, "reflect"), edges.shape
    starts = (0, _ASIDE, 2 * _ASIDE)
    around = sum(padded[top : top + rows, left : left + columns] for top in starts for left in starts) - edges
    return np.asarray(edges - around / 8, np.float32)


def _vertex(values: NDArray[np.floating], peak: int) -> float:
    """Return how far from `peak` a parabola through it and its neighbours has its top."""
    before, top, after = (float(values[(peak + step) % len(values)]) for step in (-1, 0, 1))
    return 0.5 * (after - before) / max(2 * top - before - after, 1e-9)
