"""Blobs of cells that move together, and tracks that follow them from frame to frame.

A blob and a track are rows that start with the same columns, in working pixels and seconds.
"""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import CELL
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, TRUST, Cells, Floats

Rows = NDArray[np.float64]
X, Y, VX, VY, LEFT, TOP, RIGHT, BOTTOM, CELLS, OWNER = range(10)
BLOB_COLUMNS = 10
SEEN, POINTS, ENDED, MIXED, CROSSED = 9, 10, 11, 12, 13
"""A track's latest sighting, the length of its history (0 for a free row), whether it has just ended,
whether it began as a merger, and when it last overlapped another."""
TRACK_COLUMNS = 14
LEAST_CELLS = 5
COAST_S = 1.0
_NOBODY, _SEVERAL = -1, -2
_SLACK = 0.3
"""The share of a box by which a stride may move or swell it. A smaller overlap means nothing."""
_LEAST_GIRTH = 0.6
"""A blob with less than this share of a track's girth is only a part of the thing."""
_YOUNG, _SETTLED = 3, 10
"""A track with so few points may be a stray limb, and one with so many has its size and heading."""
_PULL_S = 0.2
"""A track moves with the flow, and is drawn to its blob's jittery centre with this time constant."""


@inline
def _root(parents: Cells, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@inline
def _absorb(blob: Rows, other: Rows) -> None:
    share = other[CELLS] / (blob[CELLS] + other[CELLS])
    for column in (X, Y, VX, VY):
        blob[column] += share * (other[column] - blob[column])
    blob[LEFT], blob[TOP] = min(blob[LEFT], other[LEFT]), min(blob[TOP], other[TOP])
    blob[RIGHT], blob[BOTTOM] = max(blob[RIGHT], other[RIGHT]), max(blob[BOTTOM], other[BOTTOM])
    blob[CELLS] += other[CELLS]


@lean_kernel
def join_cells(
    cells: Cells, trails: Floats, count: int, least_trust: float, grid: Cells, firsts: Cells
) -> None:
    """Group touching cells that do not move apart, and fill `firsts` with the first of each cell's group.

    A cell with less than `least_trust` stays alone. `grid` (rows + 1, columns + 2) is all -1 between calls.
    """
    for i in range(count):
        row, column = cells[i, 0] + 1, cells[i, 1] + 1
        firsts[i] = i
        if trails[i, TRUST] < least_trust:
            continue
        grid[row, column] = root = i
        across, down = trails[i, SPEED_X], trails[i, SPEED_Y]
        above = grid[row - 1]
        for j in (grid[row, column - 1], above[column - 1], above[column], above[column + 1]):
            if j >= 0 and firsts[j] != root and across * trails[j, SPEED_X] + down * trails[j, SPEED_Y] > 0:
                other = _root(firsts, j)
                root, joined = min(root, other), max(root, other)
                firsts[joined] = root
        firsts[i] = root
    for i in range(count):
        grid[cells[i, 0] + 1, cells[i, 1] + 1] = -1
        firsts[i] = firsts[firsts[i]]


@lean_kernel
def find_blobs(cells: Cells, trails: Floats, count: int, grid: Cells, parents: Cells, blobs: Rows) -> int:
    """Fill `blobs` with the groups of `join_cells` that are large enough, and return how many.

    `parents` and `blobs` have a row for each cell.
    """
    join_cells(cells, trails, count, 0.0, grid, parents)
    for i in range(count):
        blob, left, top = blobs[parents[i]], cells[i, 1] * CELL, cells[i, 0] * CELL
        # A group's first cell is in its top row.
        if parents[i] == i:
            blob[:] = 0
            blob[LEFT], blob[TOP] = left, top
        blob[X] += left + CELL / 2
        blob[Y] += top + CELL / 2
        blob[VX] += trails[i, SPEED_X]
        blob[VY] += trails[i, SPEED_Y]
        blob[CELLS] += 1
        blob[LEFT], blob[RIGHT], blob[BOTTOM] = (
            min(blob[LEFT], left),
            max(blob[RIGHT], left + CELL),
            top + CELL,
        )
    found = 0
    for i in range(count):
        if parents[i] == i and blobs[i, CELLS] >= LEAST_CELLS:
            for column in range(BLOB_COLUMNS):
                blobs[found, column] = blobs[i, column] / (blobs[i, CELLS] if column <= VY else 1)
            found += 1
    return found


@inline
def _overlap(a: Rows, b: Rows) -> float:
    """Return the share of the smaller box that lies in the other."""
    across, down = (
        min(a[RIGHT], b[RIGHT]) - max(a[LEFT], b[LEFT]),
        min(a[BOTTOM], b[BOTTOM]) - max(a[TOP], b[TOP]),
    )
    smaller = min((a[RIGHT] - a[LEFT]) * (a[BOTTOM] - a[TOP]), (b[RIGHT] - b[LEFT]) * (b[BOTTOM] - b[TOP]))
    return float(max(across, 0) * max(down, 0) / smaller)


@inline
def _gap(a: Rows, b: Rows) -> float:
    return float(max(a[LEFT] - b[RIGHT], b[LEFT] - a[RIGHT], a[TOP] - b[BOTTOM], b[TOP] - a[BOTTOM]))


@inline
def _girth(box: Rows) -> float:
    return float(box[RIGHT] - box[LEFT] + box[BOTTOM] - box[TOP])


@inline
def _claim(blob: Rows, tracks: Rows) -> int:
    """Return the track that a blob continues. Several that go its way have merged in it, and are ended."""
    owner, best, along = _NOBODY, 0.0, 0
    for t in range(len(tracks)):
        overlap = _overlap(blob, tracks[t]) if tracks[t, POINTS] else 0.0
        if overlap > _SLACK:
            agrees = blob[VX] * tracks[t, VX] + blob[VY] * tracks[t, VY] > 0
            # A stray limb is no reason to end its owner's track.
            rank = overlap + 2 * agrees + 4 * (tracks[t, POINTS] > _YOUNG)
            if rank > 6 and best > 6:
                tracks[t, ENDED] = tracks[owner, ENDED] = 1
                along += 1
            if rank > best:
                owner, best = t, rank
    return _SEVERAL if along else owner


@inline
def _swapped(track: Rows, blob: Rows, history: Rows, time_s: float) -> bool:
    """Whether a track turns back just as it meets another, which is more likely the other one walking on."""
    earlier = history[max(int(track[POINTS]) - _SETTLED, 0)]
    along = (track[X] - earlier[1]) * blob[VX] + (track[Y] - earlier[2]) * blob[VY]
    return bool(along < 0 and time_s - track[CROSSED] < COAST_S)


@inline
def _continue(track: Rows, blob: Rows, interval_s: float) -> None:
    pull = 1 - np.exp(-interval_s / _PULL_S)
    for column in (X, Y, LEFT, TOP, RIGHT, BOTTOM, CELLS):
        track[column] += pull * (blob[column] - track[column])
    track[VX], track[VY] = blob[VX], blob[VY]


@lean_kernel
def track_blobs(
    blobs: Rows, count: int, time_s: float, interval_s: float, tracks: Rows, history: Rows
) -> int:
    """Continue, end and start tracks, and return how many ended. The next call frees their rows.

    `history` (tracks, points, 3) gains time, x and y. A track ends rather than guess: when it is lost, merges
    with another, or splits. What comes of it starts new tracks.
    """
    for track in tracks:
        if track[ENDED]:
            track[ENDED] = track[POINTS] = 0
        for column in (X, LEFT, RIGHT):
            track[column] += track[VX] * interval_s
        for column in (Y, TOP, BOTTOM):
            track[column] += track[VY] * interval_s
    for t in range(len(tracks)):
        for other in range(t if tracks[t, POINTS] > _YOUNG else 0):
            if tracks[other, POINTS] > _YOUNG and _overlap(tracks[t], tracks[other]) > 0:
                tracks[t, CROSSED] = tracks[other, CROSSED] = time_s
    for b in range(count):
        blobs[b, OWNER] = _claim(blobs[b], tracks)
    ended = 0
    for t in range(len(tracks)):
        track, whole = tracks[t], -1
        if not track[POINTS]:
            continue
        for b in range(count):
            if blobs[b, OWNER] == t and whole < 0:
                whole = b
            elif blobs[b, OWNER] == t:
                track[ENDED] = track[ENDED] or _gap(blobs[whole], blobs[b]) > 2 * CELL
                _absorb(blobs[whole], blobs[b])
        if whole >= 0 and not track[ENDED]:
            blob, slack = blobs[whole], _SLACK * _girth(track) + CELL
            jump, growth = np.hypot(blob[X] - track[X], blob[Y] - track[Y]), _girth(blob) - _girth(track)
            if track[POINTS] > _SETTLED and growth > slack + CELL:
                track[ENDED], blob[OWNER] = 1, _SEVERAL
            elif track[POINTS] == history.shape[1] or _swapped(track, blob, history[t], time_s):
                track[ENDED] = 1
            elif jump <= slack and _girth(blob) > _LEAST_GIRTH * _girth(track):
                _continue(track, blob, interval_s)
                _record(track, history[t], time_s)
        track[ENDED] = track[ENDED] or time_s - track[SEEN] > COAST_S
        ended += int(track[ENDED])
    free = 0
    for b in range(count):
        while free < len(tracks) and tracks[free, POINTS]:
            free += 1
        if blobs[b, OWNER] < 0 and free < len(tracks):
            tracks[free, CROSSED] = -np.inf
            tracks[free, MIXED] = blobs[b, OWNER] == _SEVERAL
            for column in range(CELLS + 1):
                tracks[free, column] = blobs[b, column]
            _record(tracks[free], history[free], time_s)
    return ended


@inline
def _record(track: Rows, history: Rows, time_s: float) -> None:
    point = history[int(track[POINTS])]
    point[0], point[1], point[2] = time_s, track[X], track[Y]
    track[SEEN] = time_s
    track[POINTS] += 1
