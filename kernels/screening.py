"""The combinations kernel for large models: rule out most combinations in bytes, and measure the rest.

A score needs only the least weighted error. The product of rows and bases, both rounded to bytes, gives
every error to within a proven slack. Those that could still be the least are worked out in float32.

With x~ and Q~ the rounded forms, a = ||Q~'x~||^2 and e = ||x||^2 - a, the error is within

    c + d^2 + 2 d sqrt(min(a, e + c))

of e. Here d = ||x - x~|| + ||Q - Q~|| ||x~|| bounds how far both the projection and the residual moved, and
c = ||Q~'Q~ - I|| ||x~||^2 + abs(||x||^2 - ||x~||^2) covers what is left.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.combinations import (
    HEADER,
    INFINITY,
    LINE,
    RUN,
    ZERO,
    Doubles,
    Floats,
    K,
    S,
    aligned,
    begin,
    joined,
    new_scratch,
    refine,
    weigh_row,
    weighted,
)
from oddwatch.kernels.dense_combinations import BLOCK, new_products, rounded_up
from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.products import BYTE_GAIN, BYTE_LIMIT, BYTE_ZERO, multiply, panels
from oddwatch.kernels.simd import (
    LANES,
    bits,
    convert,
    fma,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    root,
    splat,
    store,
    total,
    where,
)

# `screen` starts with the largest ||Q - Q~|| and ||Q~'Q~ - I||. From LINE on follow each column's step, what
# BYTE_ZERO adds to its sum, the bases in float32 with padded atoms, and the panels of bytes.
_MOVED, _SKEWED = range(2)
# What is kept of each row of a block.
_NORM, _STEP, _D, _C = range(4)

_ROUNDING = 1e-4
"""The share of ||x||^2 that is allowed for the rounding of floats."""
_SMALLEST_PEAK, _LARGEST_NORM = np.float32(1e-15), np.float32(1e30)
"""Between these, no square underflows or overflows."""
_LONGEST_ROW = 2**31 // (255 * 127)
_ROW_COST, _ROUNDING_COST, _RUN_COST, _RUN_ATOM_COST, _MEASURING_COST = 300, 14, 45, 5, 3
"""In vector multiply-adds: a row, rounding a vector of it, bounding a run of errors and each of their atoms,
and measuring a vector of an atom."""


@inline
def _affordable(k: int, p: int, s: int) -> float:
    """Return how many combinations a row can measure before the product in floats would be quicker."""
    vectors, runs = p / LANES, rounded_up(k, RUN) / LANES
    saved = p * (rounded_up(k * s, LANES) // LANES) * (1 - 1 / max(BYTE_GAIN, 1))
    spent = _ROW_COST + _ROUNDING_COST * vectors + (_RUN_COST + _RUN_ATOM_COST * s) * runs
    return (saved - spent) / (_MEASURING_COST * s * (vectors + 2))


def pays(k: int, p: int, s: int) -> bool:
    """Return whether this processor gains by screening a model of this shape."""
    return p < _LONGEST_ROW and _affordable(k, p, s) > 1.5


def pack(Q: Floats) -> Floats:
    """Lay out bases (k, p, s) for this processor."""
    k, p, s = Q.shape
    exact = Q.astype(np.float64)
    steps = (np.abs(Q).max(axis=1, keepdims=True) / BYTE_LIMIT).astype(np.float32)
    whole = np.rint(exact / steps)
    rounded = whole * steps
    # Q itself is orthonormal only to rounding.
    own, skewed = (np.linalg.norm(B.mT @ B - np.eye(s), 2, axis=(1, 2)).max() for B in (exact, rounded))
    moved = np.linalg.norm(exact - rounded, 2, axis=(1, 2)).max()
    header = np.pad([moved + own, skewed + own + _ROUNDING], (0, LINE - 2))

    padding = 0, -p % RUN
    columns = np.pad(whole.transpose(2, 0, 1).reshape(s * k, p), ((0, 0), padding)).astype(np.int8, order="C")
    spare = 0, _table_length(k, s) - k * s
    zeros = np.pad(BYTE_ZERO * columns.sum(axis=1), spare).astype(np.int32)
    return joined(
        header,
        np.pad(steps[:, 0].T.ravel(), spare),
        zeros.view(np.float32),
        np.pad(Q.mT, ((0, 0), (0, 0), padding)),
        panels(columns.view(np.int32).T).view(np.float32),
    )


@inline
def _table_length(k: int, s: int) -> int:
    return rounded_up(k * s + RUN, LINE)


@inline
def _round_row(X: Floats, row: int, screen: Floats, rows: Floats, whole: NDArray[Any], kept: Floats) -> bool:
    """Copy a row into the block, padded and as bytes. Return whether its size allows screening."""
    p, depth, slot = X.shape[1], rows.shape[1], row % BLOCK
    at, full = slot * depth, p // RUN * RUN
    store(rows, at + depth - RUN, splat(ZERO, RUN))
    for j in range(full, p):
        rows[np.uintp(slot), np.uintp(j)] = X[np.uintp(row), np.uintp(j)]
    squares, lowest = splat(ZERO, RUN), splat(-_SMALLEST_PEAK, RUN)
    for j in range(0, depth, RUN):
        x = load(X, row * p + j, RUN) if j < full else load(rows, at + j, RUN)
        store(rows, at + j, x)
        squares, lowest = fma(x, x, squares), minimum(minimum(x, ZERO - x), lowest)
    norm, step = total(squares), least(lowest) * np.float32(-1 / 127)
    if not norm < _LARGEST_NORM:
        return False
    per_step, misses, overlaps = np.float32(1) / step, splat(ZERO, RUN), splat(ZERO, RUN)
    for j in range(0, depth, RUN):
        x = load(rows, at + j, RUN)
        level = convert(fma(x, per_step, splat(np.float32(128.5), RUN)), np.int32)
        store(whole, at + j, convert(level - (128 - BYTE_ZERO), np.uint8))
        miss = fma(convert(level - 128, np.float32), -step, x)
        misses, overlaps = fma(miss, miss, misses), fma(miss, x, overlaps)
    missed = total(misses)
    gap = abs(np.float32(2) * total(overlaps) - missed)
    d = np.float32(1.01) * (np.sqrt(missed) + screen[_MOVED] * np.sqrt(norm + gap))
    c = screen[_SKEWED] * (norm + gap) + gap + d * d + _SMALLEST_PEAK * _SMALLEST_PEAK
    kept[slot, _NORM], kept[slot, _STEP], kept[slot, _D], kept[slot, _C] = norm, step, d, c
    return True


@inline
def _bound(
    slot: int,
    sums: NDArray[Any],
    kept: Floats,
    screen: Floats,
    zeros: NDArray[Any],
    packed: Floats,
    scratch: Floats,
    seen: float,
) -> Any:
    """Put the least that each weighted error can be in `scratch`. Return the most that the score can be."""
    k, s = int(packed[K]), int(packed[S])
    width, start, table = rounded_up(k, RUN), slot * sums.shape[1], _table_length(k, s)
    norm, step, d, c = kept[slot, _NORM], kept[slot, _STEP], kept[slot, _D], kept[slot, _C]
    most = splat(INFINITY, RUN)
    for i in range(0, width, RUN):
        a = splat(ZERO, RUN)
        for atom in range(s):
            column = atom * k + i
            beta = convert(
                load(sums, start + column, RUN) - load(zeros, LINE + table + column, RUN), np.float32
            )
            beta *= load(screen, LINE + column, RUN)
            a = fma(beta, beta, a)
        a *= step * step
        slack = fma(d + d, root(minimum(a, maximum(norm + c - a, ZERO))), splat(c, RUN))
        error, tau = norm - a, load(scratch, i, RUN)
        unused = load(packed, HEADER + i, RUN) > ZERO
        store(
            scratch,
            width + i,
            where(unused, INFINITY, weighted(maximum(error - slack, ZERO), tau, packed, seen)),
        )
        most = minimum(where(unused, INFINITY, weighted(error + slack, tau, packed, seen)), most)
        store(scratch, 2 * width + i, splat(INFINITY, RUN))
    return least(most)


@inline
def _measure(rows: Floats, slot: int, norm: Any, screen: Floats, at: int, s: int) -> Any:
    """Return the error of a row of the block, under the basis that starts at an offset."""
    depth = rows.shape[1]
    for atom in range(0, s, 2):
        one, other = at + atom * depth, at + min(atom + 1, s - 1) * depth
        a = b = splat(ZERO, RUN)
        for j in range(0, depth, RUN):
            x = load(rows, slot * depth + j, RUN)
            a, b = fma(x, load(screen, one + j, RUN), a), fma(x, load(screen, other + j, RUN), b)
        first, second = total(a), total(b) if other > one else ZERO
        norm -= first * first + second * second
    return max(norm, ZERO)


@kernel
def score_rows(X: Floats, screen: Floats, packed: Floats, counts: Doubles, update: bool, out: Floats) -> int:
    """Do as `combinations.score_rows` does, until screening stops paying. Return how many rows are scored."""
    (n, p), k, s, scratch = X.shape, int(packed[K]), int(packed[S]), new_scratch(packed)
    width, columns, depth = rounded_up(k, RUN), rounded_up(k * s, LANES), rounded_up(p, RUN)
    bases, integers = LINE + 2 * _table_length(k, s), screen.view(np.int32)
    right, sums = integers[bases + k * s * depth :], new_products(n, columns).view(np.int32)
    size = len(sums) * depth
    room = aligned(np.empty(size + size // 4 + 4 * len(sums) + LINE, np.float32))
    rows, kept = room[:size].reshape(-1, depth), room[size + size // 4 :][: 4 * len(sums)].reshape(-1, 4)
    left = room[size : size + size // 4].view(np.int32).reshape(-1, depth // 4)
    whole = left.view(np.uint8)
    seen, limit = begin(packed, counts, scratch)
    allowance, credit = _affordable(k, p, s), float(k)
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        for row in range(first, first + count):
            if credit < 0 or not _round_row(X, row, screen, rows, whole, kept):
                return first
        multiply(left, 0, count, right, columns, sums)
        for slot in range(count):
            most, norm = _bound(slot, sums, kept, screen, integers, packed, scratch, seen), kept[slot, _NORM]
            for run in range(0, width, RUN):
                contenders = bits(load(scratch, width + run, RUN) <= most)
                while contenders:
                    i = run + lowest_bit(contenders)
                    contenders &= contenders - np.uint64(1)
                    scratch[np.uintp(2 * width + i)] = _measure(
                        rows, slot, norm, screen, bases + i * s * depth, s
                    )
                    credit -= 1
            refine(X, first + slot, norm, packed, scratch, 2 * width)
            out[first + slot], seen = weigh_row(packed, width, 1, counts, scratch, seen, limit, update)
        credit = min(credit + allowance * count, allowance * BLOCK)
    return len(X)
