"""An extreme learning machine: the hidden layer and its product with beta, a few rows at a time.

Each lane of a vector serves one node. The model is one array, `packed`, because each argument slows a call
from Python.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.combinations import LINE, aligned, joined
from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.products import ROWS, multiply, panels
from oddwatch.kernels.simd import (
    LANES,
    fma,
    least,
    load,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    total,
    where,
)

Floats = NDArray[np.float32]

# An exponential is a long chain of steps, so several vectors take them side by side.
_PANEL, _RUN, _BLOCK = 2 * LANES, 4 * LANES, 2 * ROWS

# `packed` starts with these numbers. From LINE on follow three tables with an entry for each node: where its
# sum starts, beta, and what keeps it from being the nearest. Then come the slopes, the centre and the scale.
_WIDTH, _GAUSSIAN, _BIAS = range(3)
_START, _BETA, _BARRED, _SLOPES = range(4)

_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)
_LOG2_E, _LN_2 = np.float32(math.log2(math.e)), np.float32(math.log(2))
_DEEPEST = np.float32(30)
_ROUNDER = np.float32(2**23)
"""Adding this leaves a small number's nearest whole one in the lowest bits."""
# 2^-f for f from -1/2 to 1/2, good to 1e-7.
_C0, _C1, _C2, _C3, _C4, _C5 = (
    np.polynomial.Chebyshev.interpolate(lambda f: 2.0**-f, 5, [-0.5, 0.5])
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
    rows = np.zeros((_SLOPES + p, count + -count % _RUN))
    rows[_START, :count], rows[_SLOPES:, :count] = start * _LOG2_E, slopes.T * _LOG2_E
    rows[_BETA, :count], rows[_BARRED, usual:] = beta, np.inf
    header = np.pad([rows.shape[1], offsets is None, bias], (0, LINE - 3))
    return joined(header, rows[:_SLOPES], panels(rows[_SLOPES:]), centre, scale)


@inline
def _halved(times: Any) -> Any:
    """Return 2^-times, for times from 0. It stops at 1e-9, which also keeps slow denormals away."""
    times = minimum(times, _DEEPEST)
    rounded = times + _ROUNDER
    f = times - (rounded - _ROUNDER)
    part = fma(f, _C5, splat(_C4, _RUN))
    part = fma(f, fma(f, part, splat(_C3, _RUN)), splat(_C2, _RUN))
    part = fma(f, fma(f, part, splat(_C1, _RUN)), splat(_C0, _RUN))
    return reinterpret(reinterpret(part, np.int32) - (reinterpret(rounded, np.int32) << 23), np.float32)


@inline
def _sums(products: Floats, row: int, packed: Floats, node: int) -> Any:
    return load(products, row * products.shape[1] + node, _RUN) + load(packed, LINE + node, _RUN)


@inline
def _output(products: Floats, row: int, norm: Any, packed: Floats) -> Any:
    width, summed = products.shape[1], splat(_ZERO, _RUN)
    betas = LINE + _BETA * width
    if packed[_GAUSSIAN]:
        for node in range(0, width, _RUN):
            hidden = _halved(maximum(_sums(products, row, packed, node) + norm, _ZERO))
            summed = fma(hidden, load(packed, betas + node, _RUN), summed)
    else:
        for node in range(0, width, _RUN):
            # exp(-|u|) serves both halves of the sigmoid, and cannot overflow.
            u = _sums(products, row, packed, node)
            small = _halved(maximum(u, _ZERO - u))
            summed = fma(
                where(u < _ZERO, small, _ONE) / (small + _ONE), load(packed, betas + node, _RUN), summed
            )
    return total(summed) + packed[_BIAS]


@inline
def _distance(z: Floats, products: Floats, row: int, packed: Floats) -> Any:
    """Return the distance to the nearest usual node, from differences, since the sums cancel near it."""
    width, p = products.shape[1], z.shape[1]
    barred, nearest, lowest = LINE + _BARRED * width, 0, _INFINITY
    for node in range(0, width, _PANEL):
        sums = load(products, row * width + node, _PANEL) + load(packed, LINE + node, _PANEL)
        gap = least(sums + load(packed, barred + node, _PANEL))
        if gap < lowest:
            nearest, lowest = node, gap
    squares, panel = load(packed, barred + nearest, _PANEL), LINE + _SLOPES * width + nearest * p
    for j in range(p):
        apart = fma(load(packed, panel + j * _PANEL, _PANEL), _LN_2 / 2, splat(z[row, j], _PANEL))
        squares = fma(apart, apart, squares)
    return np.sqrt(least(squares))


@inline
def _standardise(X: Floats, row: int, packed: Floats, z: Floats, slot: int) -> Any:
    """Write a row's scaled features to a row of `z`. Return its squared length, in halvings."""
    p = X.shape[1]
    centre, scale, whole = len(packed) - 2 * p, len(packed) - p, p // LANES * LANES
    squares = splat(_ZERO, LANES)
    for j in range(0, whole, LANES):
        scaled = (load(X, row * p + j, LANES) - load(packed, centre + j, LANES)) * load(
            packed, scale + j, LANES
        )
        store(z, slot * p + j, scaled)
        squares = fma(scaled, scaled, squares)
    norm = total(squares)
    for j in range(whole, p):
        z[slot, j] = value = (X[row, j] - packed[centre + j]) * packed[scale + j]
        norm += value * value
    return norm * _LOG2_E


@kernel
def score_rows(X: Floats, packed: Floats, out: Floats) -> None:
    """Write the outputs of X (n, p) to `out`. If that is 2n long, the distances to usual nodes follow."""
    (n, p), width = X.shape, int(packed[_WIDTH])
    room = aligned(np.empty(_BLOCK * (width + p + 1) + LINE, np.float32))
    products = room[: _BLOCK * width].reshape(_BLOCK, width)
    z, norms = room[_BLOCK * width : _BLOCK * (width + p)].reshape(_BLOCK, p), room[_BLOCK * (width + p) :]
    slopes = packed[LINE + _SLOPES * width :]
    for start in range(0, n, _BLOCK):
        count = min(_BLOCK, n - start)
        for row in range(count):
            norms[row] = _standardise(X, start + row, packed, z, row)
        multiply(z, 0, count, slopes, width, products)
        for row in range(count):
            finite = norms[row] < _INFINITY
            out[start + row] = _output(products, row, norms[row], packed) if finite else _INFINITY
            if len(out) > n:
                out[n + start + row] = _distance(z, products, row, packed) if finite else _INFINITY
