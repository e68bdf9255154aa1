"""The descriptor of an action: which parts of an actor move which way, and how its outline lies there.

It is three histograms, each scaled to sum to a third and then rooted, so that the whole has a length of 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.actors import (
    CELLS,
    EDGE_COS,
    EDGE_SIN,
    FIRST,
    POINT_COLUMNS,
    POINTS,
    TRAIL_X,
    TRAIL_Y,
    VX,
    VY,
    Record,
    X,
    Y,
)
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.simd import load, maximum, splat, store
from oddwatch.kernels.trails import Cells, Floats

TIME, WEIGHT = POINT_COLUMNS, POINT_COLUMNS + 1
SAMPLE_COLUMNS = POINT_COLUMNS + 2
ROWS, COLUMNS, BANDS, ANGLES = 6, 4, 3, 8
_EDGES = ROWS * COLUMNS * ANGLES
_TURNS = 2 * _EDGES
LENGTH = _TURNS + BANDS * 4 * ANGLES
HALF_WIDTH, HALF_HEIGHT = 0.96, 1.28
"""Where the outermost bins lie, in root mean square distances from the actor's centre."""
STAYING, TRAVELLING = 0.5, 0.8
"""The spread of an actor's path, over its size, up to which it stays in place and from which it travels."""
FLOW_LOBE, EDGE_LOBE = 0.7, 0.5
"""The cosine of the angle at which a bin stops responding."""
_ANGLE = np.arange(ANGLES) * 2 * np.pi / ANGLES
COMPASS = np.array([np.cos(_ANGLE), np.sin(_ANGLE)], np.float32)


class _Stance(NamedTuple):
    """The actor's centre at time 0, the velocity of that, its size, and -1 if it travels to the left."""

    x: np.float32
    y: np.float32
    vx: np.float32
    vy: np.float32
    size: np.float32
    side: np.float32


@lean_kernel
def gather(record: Record, slots: Cells, chosen: NDArray[np.bool_], samples: Floats) -> int:
    """Copy the chosen patches' points to `samples`, evenly thinned to fit, and return how many."""
    total = 0
    for slot in slots:
        for p in range(record.counts[slot]):
            total += int(record.patches[slot, p, POINTS]) * chosen[slot, p]
    count = due = 0
    for slot in slots:
        for p in range(record.counts[slot]):
            if not chosen[slot, p]:
                continue
            patch = record.patches[slot, p]
            for i in range(int(patch[FIRST]), int(patch[FIRST] + patch[POINTS])):
                due += min(len(samples), total)
                if due >= total:
                    for column in range(TIME):
                        samples[count, column] = record.points[slot, i, column]
                    samples[count, TIME] = record.times_s[slot] - record.times_s[slots[0]]
                    samples[count, WEIGHT] = patch[CELLS] / patch[POINTS]
                    count, due = count + 1, due - total
    return count


@inline
def _stance(samples: Floats) -> _Stance:
    """Fit a straight path to the samples, and keep it only if it is long: a swung arm carries nobody away."""
    mass = t = x = y = tt = tx = ty = squares = 0.0
    for i in range(len(samples)):
        w, ti = np.float64(samples[i, WEIGHT]), samples[i, TIME]
        xi, yi = np.float64(samples[i, X]), np.float64(samples[i, Y])
        mass, t, x, y = mass + w, t + w * ti, x + w * xi, y + w * yi
        tt, tx, ty = tt + w * ti * ti, tx + w * ti * xi, ty + w * ti * yi
        squares += w * (xi * xi + yi * yi)
    t, x, y = t / mass, x / mass, y / mass
    tt, spread = tt / mass - t * t + 1e-6, squares / mass - x * x - y * y + 1
    vx, vy = (tx / mass - t * x) / tt, (ty / mass - t * y) / tt
    path = (vx * vx + vy * vy) * tt
    share = min(max((np.sqrt(path / (spread - path)) - STAYING) / (TRAVELLING - STAYING), 0.0), 1.0)
    side = -1 if share > 0.5 and -vx > 0.25 * abs(vy) else 1
    vx, vy, size = share * vx, share * vy, np.sqrt(spread - share * (2 - share) * path)
    single = np.float32
    return _Stance(single(x - vx * t), single(y - vy * t), single(vx), single(vy), single(size), single(side))


@inline
def _between(place: np.float32, bins: int) -> tuple[int, np.float32]:
    """Return the lower of the two bins around a place from -1 to 1, and the upper one's share."""
    at = min(max((place + np.float32(1)) * np.float32((bins - 1) / 2), np.float32(0)), np.float32(bins - 1))
    lower = min(int(at), bins - 2)
    return lower, at - np.float32(lower)


@inline
def _lobes(x: np.float32, y: np.float32, lobe: float, compass: Floats) -> Any:
    along = load(compass, 0, ANGLES) * x + load(compass, ANGLES, ANGLES) * y
    return maximum(along - np.float32(lobe) * np.sqrt(x * x + y * y), splat(np.float32(0), ANGLES))


@inline
def _share(out: Floats, at: int, stride: int, upper: np.float32, votes: Any) -> None:
    store(out, at, load(out, at, ANGLES) + (votes - votes * upper))
    store(out, at + stride, load(out, at + stride, ANGLES) + votes * upper)


@lean_kernel
def describe(samples: Floats, compass: Floats, out: Floats) -> None:
    """Fill `out` (LENGTH,) from at least one sample. `compass` is COMPASS."""
    actor, line = _stance(samples), COLUMNS * ANGLES
    across, down = (
        actor.side / (actor.size * np.float32(HALF_WIDTH)),
        np.float32(1 / HALF_HEIGHT) / actor.size,
    )
    out[:] = 0
    for i in range(len(samples)):
        time_s, weight = samples[i, TIME], samples[i, WEIGHT]
        height = (samples[i, Y] - actor.y - actor.vy * time_s) * down
        column, right = _between((samples[i, X] - actor.x - actor.vx * time_s) * across, COLUMNS)
        (row, below), (band, under) = _between(height, ROWS), _between(height, BANDS)
        vx, vy = actor.side * (samples[i, VX] - actor.vx), samples[i, VY] - actor.vy
        flow = _lobes(vx, vy, FLOW_LOBE, compass) * weight
        edge = _lobes(samples[i, EDGE_COS], actor.side * samples[i, EDGE_SIN], EDGE_LOBE, compass) * weight
        at = row * line + column * ANGLES
        _share(out, at, line, below, flow - flow * right)
        _share(out, at + ANGLES, line, below, flow * right)
        _share(out, _EDGES + at, line, below, edge - edge * right)
        _share(out, _EDGES + at + ANGLES, line, below, edge * right)
        # Where a limb was heading, against where it goes now, gives the order of the movements.
        x, y = actor.side * (samples[i, TRAIL_X] - actor.vx), samples[i, TRAIL_Y] - actor.vy
        upright, at = abs(y) / (abs(x) + abs(y) + np.float32(1e-6)), _TURNS + band * 4 * ANGLES
        _share(out, at + ANGLES * (x < 0), 4 * ANGLES, under, flow - flow * upright)
        _share(out, at + ANGLES * (2 + (y < 0)), 4 * ANGLES, under, flow * upright)
    for part in (out[:_EDGES], out[_EDGES:_TURNS], out[_TURNS:]):
        summed = 0.0
        for value in part:
            summed += value
        scale = 1 / (3 * summed + 1e-9)
        for i in range(len(part)):
            part[i] = np.sqrt(max(part[i] * scale, 0))
