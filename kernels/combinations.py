"""Sparse combinations: each sample's distance from k small subspaces, and the online weights.

With Q an orthonormal basis, the squared distance is ||x||^2 - ||Q'x||^2. Each lane of a vector serves one
combination, so projecting needs no sum across lanes.

Two arrays travel through every function. They are few, since each argument slows a call from Python.

- `packed`, from `pack`: the model.
- `counts`, (2, k) float64: the present tau, and under it the trained tau.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.simd import LANES, REGISTERS, first, fma, fold, least, load, maximum, minimum, splat, store, tally, total, where

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

# A tile is ROWS samples by GROUP combinations by ATOMS atoms. Its sums fill three quarters of the registers.
ROWS, GROUP, ATOMS = 4, 3 * LANES, REGISTERS // 16
_WIDE = ATOMS * LANES

# `packed` starts with these numbers, and its arrays follow from _HEADER.
_K, _P, _S, _THRESHOLD, _MU, _MAX_WEIGHT, _REACH, _MEMORY = range(8)
_HEADER = _LINE = 16

TAPER = 3.0
"""How steeply the part of an error that weights discount shrinks to nothing as the error nears their reach."""

# The subtraction is good to about 5e-7 of ||x||^2. Where that could pass 1e-4 of both the threshold and
# the error itself, the error is worked out again from the residual.
_CANCELLATION = np.float32(200)
_ZERO, _INFINITY, _LARGEST = np.float32(0), np.float32(np.inf), np.finfo(np.float32).max


def pack(Q: Floats, threshold: float, mu: float, max_weight: float, reach: float, memory: float) -> Floats:
    """Lay out bases (k, p, s) for this processor. `reach` is an error; it and `memory` may be infinite."""
    k, p, s = Q.shape
    padded = np.pad(Q, ((0, -k % GROUP), (0, 0), (0, -s % ATOMS)))
    tiles = padded.reshape(-1, 3, LANES, p, padded.shape[2] // ATOMS, ATOMS).transpose(0, 4, 3, 1, 5, 2)
    # Lanes past k start from an error that never wins.
    start = np.pad(np.zeros(k), (0, -k % GROUP), constant_values=_LARGEST)
    header = np.pad([k, p, s, threshold, mu, max_weight, reach, memory], (0, _HEADER - 8))
    parts = [part.ravel() for part in (header, start, tiles, Q.transpose(0, 2, 1))]
    size = sum(part.size for part in parts)
    return np.concatenate(parts, out=_aligned(np.empty(size + _LINE, np.float32))[:size])


@kernel
def _aligned(room: Floats) -> Floats:
    """Return `room` from its first cache line on, so that no vector load straddles two."""
    return room[-np.intp(room.ctypes.data) % (4 * _LINE) // 4 :]


@inline
def _padded(packed: Floats) -> int:
    return (int(packed[_K]) + GROUP - 1) // GROUP * GROUP


@kernel
def _new_scratch(packed: Floats) -> Floats:
    """Return room for tau as float32, one row's weighted errors, a tile's errors and a residual, in that order."""
    return _aligned(np.empty((2 + ROWS) * _padded(packed) + int(packed[_P]) + _LINE, np.float32))


@inline
def _dot(a: Floats, a_at: int, b: Floats, b_at: int, length: int) -> Any:
    sums = splat(_ZERO, LANES)
    whole = length // LANES * LANES
    for j in range(0, whole, LANES):
        sums = fma(load(a, a_at + j, LANES), load(b, b_at + j, LANES), sums)
    result = total(sums)
    for j in range(whole, length):
        result += total(load(a, a_at + j, 1)) * total(load(b, b_at + j, 1))
    return result


@inline
def _accumulate(x: Any, q: Any, sums: Any) -> Any:
    return fma(x, q[0], sums[0]), fma(x, q[1], sums[1]), fma(x, q[2], sums[2])


@inline
def _subtract_squares(scratch: Floats, at: int, sums: Any) -> None:
    for part in range(3):
        left = load(scratch, at + part * LANES, LANES) - fold(fma(sums[part], sums[part], splat(_ZERO, _WIDE)), LANES)
        store(scratch, at + part * LANES, maximum(left, _ZERO))


@inline
def _refine(X: Floats, row: int, packed: Floats, scratch: Floats, at: int, below: float) -> None:
    """Replace one row's errors that are under `below` with the squared length of their residual."""
    k, p, s = int(packed[_K]), int(packed[_P]), int(packed[_S])
    residual = len(scratch) - p
    for i in range(k):
        if scratch[at + i] < below:
            for j in range(p):
                scratch[np.uintp(residual + j)] = X[np.uintp(row), j]
            for atom in range(s):
                q = len(packed) - ((k - i) * s - atom) * p
                beta = _dot(scratch, residual, packed, q, p)
                for j in range(p):
                    scratch[np.uintp(residual + j)] -= beta * packed[np.uintp(q + j)]
            scratch[at + i] = _dot(scratch, residual, scratch, residual, p)


@inline
def _tile_errors(X: Floats, row: int, count: int, packed: Floats, scratch: Floats) -> None:
    """Put the errors of ROWS samples in `scratch`. Past `count`, the last sample stands in."""
    p, s, width = int(packed[_P]), int(packed[_S]), _padded(packed)
    rows = (row, min(row + 1, count - 1), min(row + 2, count - 1), min(row + 3, count - 1))
    coarse = _ZERO
    for r in range(ROWS):
        norm = _dot(X, rows[r] * p, X, rows[r] * p, p)
        norm = norm if norm < _INFINITY else _INFINITY
        coarse = max(coarse, norm)
        for i in range(0, width, LANES):
            store(scratch, (2 + r) * width + i, load(packed, _HEADER + i, LANES) + norm)

    at = _HEADER + width
    for group in range(0, width, GROUP):
        for _ in range(0, s, ATOMS):
            zero = splat(_ZERO, _WIDE)
            a = b = c = d = (zero, zero, zero)
            for j in range(p):
                q = load(packed, at, _WIDE), load(packed, at + _WIDE, _WIDE), load(packed, at + 2 * _WIDE, _WIDE)
                a = _accumulate(X[np.uintp(rows[0]), j], q, a)
                b = _accumulate(X[np.uintp(rows[1]), j], q, b)
                c = _accumulate(X[np.uintp(rows[2]), j], q, c)
                d = _accumulate(X[np.uintp(rows[3]), j], q, d)
                at += 3 * _WIDE
            _subtract_squares(scratch, 2 * width + group, a)
            _subtract_squares(scratch, 3 * width + group, b)
            _subtract_squares(scratch, 4 * width + group, c)
            _subtract_squares(scratch, 5 * width + group, d)

    if coarse > _CANCELLATION * packed[_THRESHOLD]:
        for r in range(ROWS):
            norm = _dot(X, rows[r] * p, X, rows[r] * p, p)
            if not norm < _INFINITY:
                for i in range(0, width, LANES):
                    store(scratch, (2 + r) * width + i, splat(_INFINITY, LANES))
            elif norm > _CANCELLATION * packed[_THRESHOLD]:
                _refine(X, rows[r], packed, scratch, (2 + r) * width, norm / _CANCELLATION)


@inline
def _begin(packed: Floats, counts: Doubles, scratch: Floats) -> tuple[float, float]:
    """Copy tau into `scratch`. Return its sum, and the sum at which it fades."""
    seen = trained = 0.0
    for i in range(counts.shape[1], _padded(packed)):
        scratch[i] = 0
    for i in range(counts.shape[1]):
        scratch[i] = counts[0, i]
        seen += counts[0, i]
        trained += counts[1, i]
    return seen, trained * (1.0 + packed[_MEMORY])


@inline
def _weigh_row(
    at: int, packed: Floats, counts: Doubles, scratch: Floats, seen: float, limit: float, update: bool
) -> tuple[float, float]:
    """Weigh the errors at `scratch[at]`, and count the winner. Return the score and the new sum of tau."""
    width = _padded(packed)
    scale = -packed[_MAX_WEIGHT] / np.float32(seen)
    lowest = splat(_INFINITY, LANES)
    for i in range(0, width, LANES):
        error = load(scratch, at + i, LANES)
        open_to_discount = minimum(error, maximum((packed[_REACH] - error) * np.float32(TAPER), _ZERO))
        weighted = fma(load(scratch, i, LANES), open_to_discount * scale, error)
        store(scratch, width + i, weighted)
        lowest = minimum(weighted, lowest)
    best = least(lowest)
    if update and best <= packed[_MU]:
        # The next row waits for tau in `scratch`, so that is counted in vectors, without looking for the winner.
        winner = ties = 0
        for i in range(width - LANES, -1, -LANES):
            wins, tau = load(scratch, width + i, LANES) <= best, load(scratch, i, LANES)
            store(scratch, i, where(wins, tau + np.float32(1), tau))
            winner = i + first(wins) if tally(wins) else winner
            ties += tally(wins)
        counts[0, np.uintp(winner)] += 1.0
        seen += 1.0
        if seen >= limit:
            for i in range(counts.shape[1]):
                counts[0, i] = 0.5 * (counts[0, i] + counts[1, i])
        if seen >= limit or ties > 1:
            seen = _begin(packed, counts, scratch)[0]
    return max(best, _ZERO), seen


@kernel
def score_rows(X: Floats, count: int, packed: Floats, counts: Doubles, update: bool, out: Floats) -> None:
    """Score the first `count` rows of C-contiguous X (n, p) into `out`, in order. Other kernels may call this.

    A row that is not finite scores infinity and teaches nothing.
    """
    width, scratch = _padded(packed), _new_scratch(packed)
    seen, limit = _begin(packed, counts, scratch)
    for row in range(0, count, ROWS):
        _tile_errors(X, row, count, packed, scratch)
        for r in range(min(ROWS, count - row)):
            out[row + r], seen = _weigh_row((2 + r) * width, packed, counts, scratch, seen, limit, update)


@kernel
def error_rows(X: Floats, packed: Floats, out: Floats) -> None:
    """Fill `out` (n, k) with the unweighted errors of X (n, p)."""
    width, scratch = _padded(packed), _new_scratch(packed)
    for row in range(0, len(X), ROWS):
        _tile_errors(X, row, len(X), packed, scratch)
        for r in range(min(ROWS, len(X) - row)):
            for i in range(out.shape[1]):
                out[row + r, i] = scratch[np.uintp((2 + r) * width + i)]


@kernel
def weigh_rows(errors: Floats, packed: Floats, counts: Doubles, update: bool, out: Floats) -> None:
    """Do as `score_rows` does, from unweighted errors (n, k)."""
    width, scratch = _padded(packed), _new_scratch(packed)
    seen, limit = _begin(packed, counts, scratch)
    for row in range(len(errors)):
        for i in range(width):
            scratch[2 * width + i] = errors[row, i] if i < errors.shape[1] else _INFINITY
        out[row], seen = _weigh_row(2 * width, packed, counts, scratch, seen, limit, update)
