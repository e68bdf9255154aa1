"""A short record of what moved, and the search for one actor in it.

The record is a ring of frames. A frame holds patches of touching cells, and a sample of each patch's points.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import CELL, covariance, window_at, window_origin
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.scaling import Bytes
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, Cells, Floats

X, Y, VX, VY = range(4)
"""The columns that points and patches share, in working pixels and seconds."""
TRAIL_X, TRAIL_Y, EDGE_COS, EDGE_SIN = range(4, 8)
"""A point's recent velocity, and twice the angle of the picture's gradient there, scaled by its clarity."""
POINT_COLUMNS = 8
LEFT, TOP, RIGHT, BOTTOM, CELLS, FIRST, POINTS = range(4, 11)
PATCH_COLUMNS = 11
MOST_PATCHES, MOST_POINTS = 64, 1024
PATCH_POINTS = 96
"""Larger patches are thinned to this many points."""
LEAST_CELLS = 2
SHRINK_S = 0.7
"""The time constant with which the actor's region lets go of places where nothing moves any more."""
REACH, SPAN = 0.3, 0.9
"""How far a patch may lie from the actor's region, and from its main patch, in heights of the region."""

Box = tuple[float, float, float, float]


class Record(NamedTuple):
    """The latest frames in which something moved."""

    times_s: NDArray[np.float64]
    intervals_s: NDArray[np.float64]
    """(frames,) each."""
    counts: Cells
    """(frames,) how many patches each holds."""
    patches: Floats
    """(frames, MOST_PATCHES, PATCH_COLUMNS)"""
    points: Floats
    """(frames, MOST_POINTS, POINT_COLUMNS)"""


@inline
def _edge(picture: Bytes, row: int, column: int, width: int, height: int) -> tuple[float, float]:
    pitch = picture.shape[1]
    at = window_origin(row, height) * pitch + window_origin(column, width)
    across = window_at(picture, at + 1) - window_at(picture, at - 1)
    down = window_at(picture, at + pitch) - window_at(picture, at - pitch)
    xx, yy, xy = covariance(across, across), covariance(down, down), covariance(across, down)
    return float((xx - yy) / (xx + yy + 1000)), float(2 * xy / (xx + yy + 1000))


@inline
def _count_from(sizes: Cells, least: int) -> int:
    count = 0
    for size in sizes:
        count += size >= least
    return count


@lean_kernel
def note(
    picture: Bytes,
    width: int,
    height: int,
    cells: Cells,
    shift: Floats,
    trails: Floats,
    count: int,
    interval_s: float,
    firsts: Cells,
    scratch: Cells,
    patches: Floats,
    points: Floats,
) -> int:
    """Write the `patches` and `points` of one frame of a record, and return how many patches there are.

    `firsts` is as `join_cells` leaves it, and `scratch` has two rows as long.
    """
    sizes, owners, rate_hz = scratch[0, :count], scratch[1, :count], 1 / interval_s
    sizes[:], owners[:] = 0, -1
    for i in range(count):
        sizes[firsts[i]] += 1
    least = LEAST_CELLS
    while _count_from(sizes, least) > MOST_PATCHES:
        least *= 2
    found = first = 0
    share = min(1.0, (MOST_POINTS - MOST_PATCHES) / count)
    for i in range(count):
        if sizes[i] >= least:
            owners[i], patch = found, patches[found]
            patch[:] = 0
            patch[LEFT], patch[TOP], patch[FIRST] = width, height, first
            patch[POINTS] = min(int(np.ceil(sizes[i] * share)), PATCH_POINTS)
            found, first = found + 1, first + int(patch[POINTS])
    for i in range(count):
        owner, size = owners[firsts[i]], sizes[firsts[i]]
        if owner < 0:
            continue
        patch, row, column = patches[owner], cells[i, 0], cells[i, 1]
        x, y = (column + 0.5) * CELL, (row + 0.5) * CELL
        values = (x, y, shift[i, 0] * rate_hz, shift[i, 1] * rate_hz)
        for k in range(4):
            patch[k] += values[k] / size
        patch[LEFT], patch[TOP] = min(patch[LEFT], x - CELL / 2), min(patch[TOP], y - CELL / 2)
        patch[RIGHT], patch[BOTTOM] = max(patch[RIGHT], x + CELL / 2), max(patch[BOTTOM], y + CELL / 2)
        seen, kept = int(patch[CELLS]), int(patch[POINTS])
        patch[CELLS] += 1
        if seen * kept % size < kept:
            point = points[int(patch[FIRST]) + seen * kept // size]
            point[X], point[Y], point[VX], point[VY] = values
            point[TRAIL_X], point[TRAIL_Y] = trails[i, SPEED_X], trails[i, SPEED_Y]
            point[EDGE_COS], point[EDGE_SIN] = _edge(picture, row, column, width, height)
    return found


@inline
def _box(patch: Floats, after_s: float) -> Box:
    x, y = patch[VX] * after_s, patch[VY] * after_s
    return patch[LEFT] + x, patch[TOP] + y, patch[RIGHT] + x, patch[BOTTOM] + y


@inline
def _gap(a: Box, b: Box) -> float:
    return max(a[0] - b[2], b[0] - a[2], a[1] - b[3], b[1] - a[3], 0.0)


@inline
def _union(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@inline
def _towards(a: Box, b: Box, share: float) -> Box:
    return (
        a[0] + share * (b[0] - a[0]),
        a[1] + share * (b[1] - a[1]),
        a[2] + share * (b[2] - a[2]),
        a[3] + share * (b[3] - a[3]),
    )


@inline
def _main_patch(patches: Floats, region: Box, core: Box, vx: float, reach: float) -> int:
    """Return the large patch within reach that best continues the last main one, or -1."""
    main, best = -1, 0.0
    for p in range(len(patches)):
        box = _box(patches[p], 0.0)
        if _gap(box, region) <= reach:
            away = abs(box[0] + box[2] - core[0] - core[2]) + abs(box[1] + box[3] - core[1] - core[3])
            merit = patches[p, CELLS] / (away + 2 * reach) ** 2 * (1 if patches[p, VX] * vx >= 0 else 0.3)
            if merit > best:
                main, best = p, merit
    return main


@lean_kernel
def find_actor(record: Record, slots: Cells, box: Box, chosen: NDArray[np.bool_]) -> None:
    """Mark in `chosen` (frames, MOST_PATCHES) the actor who is in `box` in the first of `slots`.

    The search runs back in time and then forward again, by when it knows how large the actor is.
    """
    region, core, vx = box, box, 0.0
    for step in range(2 * len(slots)):
        back = step < len(slots)
        slot = slots[step if back else 2 * len(slots) - 1 - step]
        patches, interval_s = record.patches[slot, : record.counts[slot]], record.intervals_s[slot]
        if back:
            chosen[slot] = False
        elif step == len(slots):
            vx = 0.0
        height = max(region[3] - region[1], 8.0 * CELL)
        main = _main_patch(patches, region, core, vx, REACH * height)
        if not back:
            # The way back has settled who the actor is.
            main = -1
            for p in range(len(patches)):
                if chosen[slot, p] and (main < 0 or patches[p, CELLS] > patches[main, CELLS]):
                    main = p
        if main < 0:
            continue
        group = centre = _box(patches[main], 0.0)
        for _ in range(2):
            for p in range(len(patches)):
                other, near = _box(patches[p], 0.0), _union(region, group)
                height = max(near[3] - near[1], height)
                if _gap(other, near) <= REACH * height and _gap(other, centre) <= SPAN * height:
                    chosen[slot, p], group = True, _union(group, other)
        core, vx = _box(patches[main], -interval_s if back else interval_s), float(patches[main, VX])
        region = _union(_towards(region, group, min(interval_s / SHRINK_S, 1.0)), _union(group, core))
