"""What a bundle holds for normal, as overlays and arrows on its view. It needs no training code."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.motion.model import Habits
from oddwatch.edge.presence.model import rarity
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import places
from oddwatch.edge.view import View
from oddwatch.export.report.charts import heat_png, png, polyline
from oddwatch.kernels.blocks import DIRECTIONS
from oddwatch.kernels.flow import CELL
from oddwatch.kernels.sightings import ACROSS, DOWN, HEIGHT, MOVING, STATE, WIDTH, X, Y

MOST_ROUTES = 150
MOST_DRAWN_SIGHTINGS = 300
_ARROWS_ACROSS = 20
_LEAST_WAY = 0.2
"""The share of a place's movement that earns a direction its arrow."""
_RARE = 0.02
"""Places with less than this share of the busiest ones' movement are left clear."""
_HALF_USUAL = 0.5
"""Places that are rarer than this are left clear in a map of visits."""
_AHEAD_S = 0.5
"""A sighting's arrow is as long as it moves in this time."""


class Maps(NamedTuple):
    """For the macros in `templates/maps.html`. Overlays are PNGs, and paths are in working pixels."""

    size: tuple[int, int]
    activity: bytes
    speed: tuple[bytes, float, float]
    arrows: str
    routes: list[str]
    ignored: bytes
    ignored_share: float


def usual_maps(bundle: Bundle) -> Maps | None:
    """Return None for a bundle that has not learned how things move in a view."""
    view, habits = bundle.view, bundle.motion and bundle.motion.habits
    if not (view and habits):
        return None
    ways = habits.seconds[..., :DIRECTIONS].astype(np.float64)
    ignored = ~watched_cells(view, ())
    ways[ignored] = 0
    activity = ways.sum(axis=2)
    busiest = float(np.quantile(activity[activity > 0], 0.98)) if activity.any() else 1.0
    return Maps(
        size=(view.width, view.height),
        activity=heat_png(np.sqrt(activity / busiest), math.sqrt(_RARE), 1),
        speed=_speed(habits, activity > _RARE * busiest, view.width),
        arrows="".join(_arrow(ends, _head(view)) for ends in _ways(ways)),
        routes=_routes(bundle.tracks, _head(view)),
        ignored=hidden_png(ignored),
        ignored_share=float(ignored.mean()),
    )


def hidden_png(hidden: NDArray[np.bool_]) -> bytes:
    """A purple overlay on these cells."""
    return png((hidden[..., None] * np.array([150, 60, 255, 170])).astype(np.uint8))


def visits_png(visits: Floats) -> bytes:
    """An overlay of the places that are visited often enough for a visit to be usual."""
    return heat_png(1 - rarity(visits), _HALF_USUAL, 1)


def usual_share(visits: Floats) -> Doubles:
    """Return the share of the places that this overlay colours, for each of several maps of visits."""
    shares: Doubles = (1 - rarity(visits) > _HALF_USUAL).mean(axis=(-2, -1))
    return shares


def sightings_path(sightings: Floats, view: View) -> str:
    """An arrow for each sighting that moves and an outline for each other, or for an even sample of many."""
    parts = []
    for row in sightings[:: len(sightings) // MOST_DRAWN_SIGHTINGS + 1].tolist():
        centre, velocity = (view.width * complex(row[x], row[y]) for x, y in ((X, Y), (ACROSS, DOWN)))
        if row[STATE] == MOVING and abs(velocity) * _AHEAD_S > _head(view):
            parts.append(_arrow([centre, centre + velocity * _AHEAD_S], _head(view)))
        else:
            width, height = view.width * row[WIDTH], view.width * row[HEIGHT]
            left, top = centre.real - width / 2, centre.imag - height / 2
            parts.append(f"M{left:.1f} {top:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}z")
    return "".join(parts)


def _head(view: View) -> float:
    """The length of an arrow's head."""
    return max(view.width, view.height) / 110


def _speed(habits: Habits, used: NDArray[np.bool_], width: int) -> tuple[bytes, float, float]:
    """An overlay of the usual limit, and the ends of its key in percent of the view's width a second."""
    speed = 100 * habits.speed / width
    low, high = map(float, np.quantile(speed[used] if used.any() else speed, [0.02, 0.98]))
    # Nearly equal speeds must look alike, and the slowest must not look like no movement.
    high = max(high, 1.5 * low)
    return heat_png(np.where(used, np.maximum(speed, low), np.nan), low - (high - low) / 2, high), low, high


def _ways(seconds: Doubles) -> Iterator[tuple[complex, complex]]:
    """Yield the two ends, as x + iy, of an arrow for each main direction in each patch of the view."""
    side = math.ceil(max(seconds.shape[:2]) / _ARROWS_ACROSS)
    for axis in 0, 1:
        seconds = np.add.reduceat(seconds, np.arange(0, seconds.shape[axis], side), axis)
    before, after = np.roll(seconds, 1, axis=2), np.roll(seconds, -1, axis=2)
    around, total = before + seconds + after, seconds.sum(axis=2, keepdims=True)
    main = (seconds > before) & (seconds >= after) & (around > _LEAST_WAY * total)
    for row, column, way in np.argwhere(main & (total > _RARE * total.max())).tolist():
        at = row, column, way
        angle = (way + (after[at] - before[at]) / around[at]) * math.tau / DIRECTIONS
        reach = 0.3 + 0.5 * around[at] / total[row, column, 0]
        # Opposite arrows pass beside each other.
        ends = complex(column + 0.5, row + 0.5) + np.exp(1j * angle) * (0.14j + reach * np.array([-0.5, 0.5]))
        yield side * CELL * ends[0], side * CELL * ends[1]


def _arrow(points: Sequence[complex], head: float) -> str:
    tip = points[-1]
    back = head * np.exp(1j * np.angle(points[max(len(points) - 4, 0)] - tip))
    lines = np.array(points), tip + back * np.array([1 + 0.6j, 0, 1 - 0.6j])
    return "".join(polyline(np.column_stack([line.real, line.imag]).round(1)) for line in lines)


def _routes(model: TrackModel | None, head: float) -> list[str]:
    """The stretches of track that the model holds for normal, where they can be put back in the view."""
    if not (model and model.window_s and model.scaling) or model.isomap:
        return []
    elm, scaling = model.elm, model.scaling
    scaled = elm.nodes[: min(elm.usual, MOST_ROUTES)] / elm.scale + elm.centre
    return [
        _arrow(path.tolist(), head)
        for path in places(scaled @ np.linalg.pinv(scaling.mixing) + scaling.centre)
    ]
