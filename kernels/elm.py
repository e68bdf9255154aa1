"""An extreme learning machine: the hidden layer and its product with beta, in one pass.

Each lane of a vector serves one node, and a tile of nodes is applied to four rows at a time. The model is
one array, `packed`, because each argument slows a call from Python.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.simd import (
    LANES,
    REGISTERS,
    convert,
    fma,
    least,
    load,
    maximum,
    minimum,
    splat,
    total,
    where,
)

Floats = NDArray[np.float32]

# The sums of a tile fill half of the registers.
TILE, _ROWS = LANES * REGISTERS // 8, 4

# `packed` starts with these numbers. The tiles follow from _HEADER, then the centre and the scale.
_P, _TILES, _GAUSSIAN, _BIAS = range(4)
_HEADER = _LINE = 16
# A tile's rows: where its sums start, beta, what keeps a node from being the nearest, then the features.
_START, _BETA, _BARRED, _FEATURES = range(4)

_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)
_LOG2_E, _LN_2 = np.float32(math.log2(math.e)), np.float32(math.log(2))
_HALVINGS = 30
_DEEPEST, _UNIT = np.float32(_HALVINGS), np.int32(2**_HALVINGS)
# 2^-f for f from 0 to 1, good to 1e-7, and divided by _UNIT.
_C0, _C1, _C2, _C3, _C4, _C5 = (
    np.polynomial.Chebyshev.interpolate(lambda f: 2.0 ** -(f + _HALVINGS), 5, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


def pack(
    centre: Floats,
    scale: Floats,
    nodes: Floats,
    offsets: Floats | None,
    beta: Floats,
    bias: float,
    usual: int,
) -> Floats:
    """Lay out nodes (L, p) for this processor. They are Gaussian if they have no offsets."""
    count, p = nodes.shape
    exact = nodes.astype(np.float64)
    # Either way a node's sum is the u of exp(-u), counted in halvings.
    start, slopes = (np.square(exact).sum(axis=1), -2 * exact) if offsets is None else (offsets, exact)
    rows = np.zeros((_FEATURES + p, count + -count % TILE))
    rows[_START, :count], rows[_FEATURES:, :count] = start * _LOG2_E, slopes.T * _LOG2_E
    rows[_BETA, :count], rows[_BARRED, usual:] = beta, np.inf
    tiles = rows.reshape(len(rows), -1, TILE).swapaxes(0, 1)
    header = np.pad([p, len(tiles), offsets is None, bias], (0, _HEADER - 4))
    flat = np.concatenate([header, tiles.ravel(), centre, scale])
    room = np.empty(len(flat) + _LINE, np.float32)
    packed = room[-room.ctypes.data // 4 % _LINE :][: len(flat)]
    packed[:] = flat
    return packed


@inline
def _halved(times: Any) -> Any:
    """Return 2^-times, for times from 0. It stops at 1e-9, which also keeps slow denormals away."""
    times = minimum(times, _DEEPEST)
    whole = convert(times, np.int32)
    f = times - convert(whole, np.float32)
    part = fma(f, _C5, splat(_C4, TILE))
    part = fma(f, fma(f, part, splat(_C3, TILE)), splat(_C2, TILE))
    part = fma(f, fma(f, part, splat(_C1, TILE)), splat(_C0, TILE))
    return part * convert(_UNIT >> whole, np.float32)


@inline
def _activate(sums: Any, norm: Any, packed: Floats, tile: int) -> Any:
    """Return a tile's share of one row's output, and the halvings to its nearest usual node."""
    beta = load(packed, tile + _BETA * TILE, TILE)
    if packed[_GAUSSIAN]:
        gaps = maximum(sums + norm, _ZERO)
        return total(_halved(gaps) * beta), least(gaps + load(packed, tile + _BARRED * TILE, TILE))
    # exp(-|u|) serves both halves of the sigmoid, and cannot overflow.
    small = _halved(maximum(sums, _ZERO - sums))
    return total(where(sums < _ZERO, small, _ONE) / (small + _ONE) * beta), _ZERO


@inline
def _add(room: Floats, row: int, sums: Any, packed: Floats, tile: int) -> None:
    output, gap = _activate(sums, room[row], packed, tile)
    room[_ROWS + row] += output
    if gap < room[2 * _ROWS + row]:
        room[2 * _ROWS + row], room[3 * _ROWS + row] = gap, (tile - _HEADER) // TILE


@inline
def _distance(z: Floats, packed: Floats, tile: int) -> Any:
    """Return the distance to a tile's nearest usual node, from differences, since the sums cancel near it."""
    squares = load(packed, tile + _BARRED * TILE, TILE)
    for j in range(len(z)):
        apart = fma(load(packed, tile + (_FEATURES + j) * TILE, TILE), _LN_2 / 2, splat(z[j], TILE))
        squares = fma(apart, apart, squares)
    return np.sqrt(least(squares))


@kernel
def score_rows(X: Floats, packed: Floats, out: Floats) -> None:
    """Write the outputs of X (n, p) to `out`. If that is 2n long, the distances to usual nodes follow."""
    n, p = X.shape
    size = (_FEATURES + p) * TILE
    end = _HEADER + int(packed[_TILES]) * size
    # For each of four rows: its norm, its output so far, its least gap so far and that gap's tile.
    # Then their scaled features.
    room = np.zeros((4 + p) * _ROWS, np.float32)
    z = room[4 * _ROWS :].reshape(_ROWS, p)
    centre, scale = packed[end : end + p], packed[end + p :]
    for first in range(0, n, _ROWS):
        count = min(_ROWS, n - first)
        for row in range(count):
            norm = _ZERO
            for j in range(p):
                z[row, j] = value = (X[first + row, j] - centre[j]) * scale[j]
                norm += value * value
            room[row], room[_ROWS + row], room[2 * _ROWS + row] = norm * _LOG2_E, packed[_BIAS], _INFINITY
        for tile in range(_HEADER, end, size):
            start, slopes = load(packed, tile + _START * TILE, TILE), tile + _FEATURES * TILE
            if count == _ROWS:
                a = b = c = d = start
                for j in range(p):
                    w = load(packed, slopes + j * TILE, TILE)
                    a, b, c, d = (
                        fma(z[0, j], w, a),
                        fma(z[1, j], w, b),
                        fma(z[2, j], w, c),
                        fma(z[3, j], w, d),
                    )
                _add(room, 0, a, packed, tile)
                _add(room, 1, b, packed, tile)
                _add(room, 2, c, packed, tile)
                _add(room, 3, d, packed, tile)
            else:
                for row in range(count):
                    a = start
                    for j in range(p):
                        a = fma(z[row, j], load(packed, slopes + j * TILE, TILE), a)
                    _add(room, row, a, packed, tile)
        for row in range(count):
            finite = room[row] < _INFINITY
            out[first + row] = room[_ROWS + row] if finite else _INFINITY
            if len(out) > n:
                gap = room[2 * _ROWS + row] if finite else _INFINITY
                tile = _HEADER + int(room[3 * _ROWS + row]) * TILE
                exact = packed[_GAUSSIAN] and gap < _INFINITY
                out[n + first + row] = _distance(z[row], packed, tile) if exact else gap
