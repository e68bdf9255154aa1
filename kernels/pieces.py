"""The size and build of what moves, and how far they are from what is usual at its place.

A piece is a group of touching cells that go steadily one way. Legs swing, so a walker's piece is less
steady toward its foot. What rolls is as steady at the ground as anywhere: it glides.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.tracking import LEAST_CELLS, Rows, join_cells
from oddwatch.kernels.trails import FORGET_S, SPEED_X, SPEED_Y, TRUST, Cells, Floats, fade

Flags = NDArray[np.bool_]
ONE, ROW, SIDEWAYS, PACE, GLIDE, SIZE, COLUMN, CUT, LEFT, TOP, RIGHT, BOTTOM, PIECE_COLUMNS = range(13)
"""A piece's row. It starts with the circumstances: 1, its mean row, the share of its speed that is sideways,
and the logarithm of that speed. The two traits follow, which are logarithms too. `CUT` is 1 if its foot is
out of sight. The box is in cells, with right and bottom exclusive."""
CIRCUMSTANCES, TRAITS = GLIDE, 2
SCORE, LARGER, VERDICT_COLUMNS = 4, 5, 6
"""A verdict's row is a box, a score, and the logarithm of how many times the usual size the piece is."""
PATCH = 4
"""What is usual is kept for squares of this many cells a side."""
STEADY = 0.3
"""A cell with less trust is a limb or noise, and part of no piece."""
JITTER = 0.1
"""The trust that errors of flow may cost even a rigid thing. Any steadier is no more telling."""
COMPANY = 3
"""So many that go together can look like one."""
LASTING_S = 1.0
"""Traits are averaged along a piece's path for this long, about two steps of a walk."""


class Usual(NamedTuple):
    """What the two traits are measured against."""

    slopes: Floats
    """(CIRCUMSTANCES, TRAITS) how they follow from the circumstances in the view as a whole."""
    offset: Floats
    """(patch rows, patch columns, TRAITS) what each place adds to that."""
    spread: Floats
    """Of the same shape: their standard deviations there."""


@inline
def _add(piece: Rows, row: int, column: int, trail: Floats, watched: Flags) -> None:
    """Add a cell to the sums of a piece. Its first cell is in its top row."""
    if not piece[ONE]:
        piece[LEFT], piece[TOP] = column, row
    piece[LEFT], piece[RIGHT] = min(piece[LEFT], column), max(piece[RIGHT], column + 1)
    piece[BOTTOM] = row + 1
    piece[ONE] += 1
    piece[ROW] += row
    piece[COLUMN] += column
    piece[SIDEWAYS] += trail[SPEED_X]
    piece[PACE] += trail[SPEED_Y]
    piece[GLIDE] += trail[TRUST] * (row + 1 - piece[TOP])
    if row + 1 == len(watched) or not watched[row + 1, column]:
        piece[CUT] = 1


@inline
def _finish(piece: Rows) -> None:
    """Turn a piece's sums into its row."""
    cells = piece[ONE]
    foot_trust = piece[GLIDE] / (piece[ROW] + cells * (1 - piece[TOP]))
    across, down = piece[SIDEWAYS] / cells, piece[PACE] / cells
    speed = np.sqrt(across * across + down * down) + 1e-6
    piece[ONE], piece[ROW], piece[COLUMN] = 1, piece[ROW] / cells, piece[COLUMN] / cells
    piece[SIDEWAYS], piece[PACE] = abs(across) / speed, np.log(speed)
    piece[GLIDE], piece[SIZE] = -np.log(1 + JITTER - foot_trust), np.log(cells)


@lean_kernel
def find_pieces(
    cells: Cells,
    trails: Floats,
    count: int,
    watched: Flags,
    grid: Cells,
    members: Cells,
    owners: Cells,
    pieces: Rows,
) -> int:
    """Fill `pieces` from the first `count` moving cells, and return how many there are.

    `owners` gets each cell's piece, or -1. `members` is scratch as long, and `grid` is that of `join_cells`.
    """
    join_cells(cells, trails, count, STEADY, grid, owners)
    members[:count], found = 0, 0
    for i in range(count):
        members[owners[i]] += 1
    for i in range(count):
        if owners[i] != i:
            owners[i] = owners[owners[i]]
        elif members[i] >= LEAST_CELLS:
            pieces[found] = 0
            owners[i], found = found, found + 1
        else:
            owners[i] = -1
        if owners[i] >= 0:
            _add(pieces[owners[i]], cells[i, 0], cells[i, 1], trails[i], watched)
    for piece in pieces[:found]:
        _finish(piece)
    return found


@lean_kernel
def tally_pieces(pieces: Rows, interval_s: float, moments: Rows) -> None:
    """Add to `moments` (patch rows, patch columns, 6, 6) the products of circumstances and traits."""
    for piece in pieces:
        if not piece[CUT]:
            products = moments[int(piece[ROW]) // PATCH, int(piece[COLUMN]) // PATCH]
            for i in range(CIRCUMSTANCES + TRAITS):
                for j in range(CIRCUMSTANCES + TRAITS):
                    products[i, j] += interval_s * piece[i] * piece[j]


@inline
def _excess(piece: Rows, trait: int, usual: Usual) -> tuple[float, float]:
    """Return how far a trait is above the usual, and its spread there."""
    row, column = int(piece[ROW]) // PATCH, int(piece[COLUMN]) // PATCH
    excess = piece[CIRCUMSTANCES + trait] - usual.offset[row, column, trait]
    for i in range(CIRCUMSTANCES):
        excess -= piece[i] * usual.slopes[i, trait]
    return excess, usual.spread[row, column, trait]


@lean_kernel
def judge_pieces(
    cells: Cells,
    count: int,
    owners: Cells,
    pieces: Rows,
    usual: Usual,
    interval_s: float,
    memory: Floats,
    means: Rows,
    verdicts: Floats,
) -> float:
    """Fill a row of `verdicts` for each piece, and return the highest score.

    A score is in standard deviations. Size counts as far as the piece also glides, or beyond what
    `COMPANY` would make. `memory` (rows, columns, 4) carries three averages of the piece that was last at
    each cell, and their weight: its glide and size in standard deviations, and its size as in `LARGER`.
    `means` (pieces, 4) is scratch.
    """
    means[: len(pieces)], top = 0, 0.0
    for i in range(count):
        for k in range(4 if owners[i] >= 0 else 0):
            means[owners[i], k] += memory[cells[i, 0], cells[i, 1], k]
    fresh = 1 - np.exp(-interval_s / LASTING_S)
    for p in range(len(pieces)):
        piece, mean, verdict = pieces[p], means[p], verdicts[p]
        (glide, glide_spread), (size, size_spread) = _excess(piece, 0, usual), _excess(piece, 1, usual)
        kept = (1 - fresh) / max(mean[3], 1)
        mean[0] = kept * mean[0] + fresh * (1 - piece[CUT]) * glide / glide_spread
        mean[1] = kept * mean[1] + fresh * size / size_spread
        mean[2], mean[3] = kept * mean[2] + fresh * size, 1
        counted = max(min(mean[0], mean[1]), mean[1] - np.log(COMPANY) / size_spread, 0)
        for k in range(4):
            verdict[k] = piece[LEFT + k]
        verdict[SCORE], verdict[LARGER] = np.sqrt(max(mean[0], 0) ** 2 + counted**2), mean[2]
        top = max(top, verdict[SCORE])
    fade(memory.reshape(-1), np.float32(np.exp(-interval_s / FORGET_S)))
    for i in range(count):
        for k in range(4 if owners[i] >= 0 else 0):
            memory[cells[i, 0], cells[i, 1], k] = means[owners[i], k]
    return top
