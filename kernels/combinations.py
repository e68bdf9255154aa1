"""Sparse combinations: each sample's distance from k small subspaces, and the online weights.

With Q an orthonormal basis, the squared distance is ||x||^2 - ||Q'x||^2. Each lane of a vector serves one
combination, so projecting needs no sum across lanes. It skips features that are 0, as most bins of a
histogram are.

Two arrays hold the model and its state. They are only two because each argument slows a call from Python.

- `packed`, from `pack`: the model.
- `counts`, (2, k) float64: the present tau, and under it the trained tau.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.simd import (
    LANES,
    REGISTERS,
    bits,
    fma,
    fold,
    least,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

# A tile is one sample by three runs of combinations by two atoms. Its sums fill at most 3/4 of the registers.
RUN, ATOMS = min(16, LANES * REGISTERS // 8), 2
GROUP, _WIDE = 3 * RUN, ATOMS * RUN

# `packed` starts with these numbers, and its arrays follow from _HEADER.
_K, _P, _S, _THRESHOLD, _MU, _MAX_WEIGHT, _REACH, _MEMORY = range(8)
_HEADER = _LINE = 16

TAPER = 3.0
"""How steeply the discount shrinks to nothing as an error nears the reach of the weights."""

# The subtraction is good to about 5e-7 of ||x||^2. Where that could pass 1e-4 of both the threshold and
# the error itself, the error is worked out again from the residual.
_CANCELLATION = np.float32(200)
_ZERO, _INFINITY, _LARGEST = np.float32(0), np.float32(np.inf), np.finfo(np.float32).max


def pack(Q: Floats, threshold: float, mu: float, max_weight: float, reach: float, memory: float) -> Floats:
    """Lay out bases (k, p, s) for this processor. `reach` is an error; it and `memory` may be infinite."""
    k, p, s = Q.shape
    padded = np.pad(Q, ((0, -k % GROUP), (0, 0), (0, -s % ATOMS)))
    tiles = padded.reshape(-1, 3, RUN, p, padded.shape[2] // ATOMS, ATOMS).transpose(0, 4, 3, 1, 5, 2)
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
def _width(packed: Floats) -> int:
    """Return k, rounded up to whole groups."""
    return (int(packed[_K]) + GROUP - 1) // GROUP * GROUP


@kernel
def _new_scratch(packed: Floats) -> Floats:
    """Return room for, in turn, tau as float32, a row's weighted errors, its errors and its residual."""
    return _aligned(np.empty(3 * _width(packed) + int(packed[_P]) + _LINE, np.float32))


@inline
def _dot(a: Floats, a_at: int, b: Floats, b_at: int, length: int) -> Any:
    sums = splat(_ZERO, RUN)
    whole = length // RUN * RUN
    for j in range(0, whole, RUN):
        sums = fma(load(a, a_at + j, RUN), load(b, b_at + j, RUN), sums)
    result = total(sums)
    for j in range(whole, length):
        result += total(load(a, a_at + j, 1)) * total(load(b, b_at + j, 1))
    return result


@inline
def _lowest_bit(mask: Any) -> Any:
    return np.intp(trailing_zeros(mask))


@inline
def _nonzero(X: Floats, row: int, start: int, stop: int) -> Any:
    """Return a bit for each of up to 64 features of a row, set unless the feature is 0."""
    found = np.uint64(0)
    whole = (stop - start) // RUN * RUN
    for j in range(0, whole, RUN):
        x = load(X, row * X.shape[1] + start + j, RUN)
        found |= bits(maximum(x, _ZERO - x) > _ZERO) << np.uint64(j)
    for j in range(whole, stop - start):
        found |= np.uint64(X[row, start + j] != 0) << np.uint64(j)
    return found


@inline
def _subtract_squares(error: Any, beta: Any) -> Any:
    return maximum(error - fold(beta * beta, RUN), _ZERO)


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
def _row_errors(X: Floats, row: int, packed: Floats, width: int, s: int, scratch: Floats) -> None:
    """Put one sample's unweighted errors in `scratch`."""
    p = X.shape[1]
    norm = _dot(X, row * p, X, row * p, p)
    if not norm < _INFINITY:
        for i in range(0, width, RUN):
            store(scratch, 2 * width + i, splat(_INFINITY, RUN))
        return

    tile = _HEADER + width
    for group in range(0, width, GROUP):
        at = _HEADER + group
        errors = (
            load(packed, at, RUN) + norm,
            load(packed, at + RUN, RUN) + norm,
            load(packed, at + 2 * RUN, RUN) + norm,
        )
        for _ in range(0, s, ATOMS):
            a = b = c = splat(_ZERO, _WIDE)
            for start in range(0, p, 64):
                left = _nonzero(X, row, start, min(start + 64, p))
                while left:
                    j = start + _lowest_bit(left)
                    left &= left - np.uint64(1)
                    x, at = X[np.uintp(row), np.uintp(j)], tile + j * 3 * _WIDE
                    a = fma(x, load(packed, at, _WIDE), a)
                    b = fma(x, load(packed, at + _WIDE, _WIDE), b)
                    c = fma(x, load(packed, at + 2 * _WIDE, _WIDE), c)
            errors = (
                _subtract_squares(errors[0], a),
                _subtract_squares(errors[1], b),
                _subtract_squares(errors[2], c),
            )
            tile += p * 3 * _WIDE
        for part in range(3):
            store(scratch, 2 * width + group + part * RUN, errors[part])
    if norm > _CANCELLATION * packed[_THRESHOLD]:
        _refine(X, row, packed, scratch, 2 * width, norm / _CANCELLATION)


@inline
def _begin(packed: Floats, counts: Doubles, scratch: Floats) -> tuple[float, float]:
    """Copy tau into `scratch`. Return its sum, and the sum at which it fades."""
    seen = trained = 0.0
    for i in range(counts.shape[1], _width(packed)):
        scratch[i] = 0
    for i in range(counts.shape[1]):
        scratch[i] = counts[0, i]
        seen += counts[0, i]
        trained += counts[1, i]
    return seen, trained * (1.0 + packed[_MEMORY])


@inline
def _weigh_row(
    packed: Floats, width: int, counts: Doubles, scratch: Floats, seen: float, limit: float, update: bool
) -> tuple[Any, float]:
    """Weigh the errors in `scratch`, and count the winner. Return the score and the new sum of tau."""
    reach, scale = packed[_REACH], -packed[_MAX_WEIGHT] / np.float32(seen)
    lowest = splat(_INFINITY, RUN)
    for group in range(0, width, GROUP):
        for part in range(3):
            i = group + part * RUN
            error = load(scratch, 2 * width + i, RUN)
            open_to_discount = minimum(error, maximum((reach - error) * np.float32(TAPER), _ZERO))
            weighted = fma(load(scratch, i, RUN), open_to_discount * scale, error)
            store(scratch, width + i, weighted)
            lowest = minimum(weighted, lowest)
    best = least(lowest)
    if update and best <= packed[_MU]:
        # The next row waits for tau in `scratch`, so that is counted in vectors, not at the winner's index.
        winner = winners = 0
        for group in range(width - GROUP, -1, -GROUP):
            won = np.uint64(0)
            for part in range(3):
                i = group + part * RUN
                wins, tau = load(scratch, width + i, RUN) <= best, load(scratch, i, RUN)
                store(scratch, i, where(wins, tau + np.float32(1), tau))
                won |= bits(wins) << np.uint64(part * RUN)
            winner = group + _lowest_bit(won) if won else winner
            winners += (won != 0) + (won & (won - np.uint64(1)) != 0)
        counts[0, np.uintp(winner)] += 1.0
        seen += 1.0
        if seen >= limit:
            for i in range(counts.shape[1]):
                counts[0, i] = 0.5 * (counts[0, i] + counts[1, i])
        if seen >= limit or winners > 1:  # Of tied combinations, only the first may keep its count.
            seen = _begin(packed, counts, scratch)[0]
    return max(best, _ZERO), seen


@kernel
def score_rows(X: Floats, count: int, packed: Floats, counts: Doubles, update: bool, out: Floats) -> None:
    """Score the first `count` rows of C-contiguous X (n, p) into `out`, in order.

    Other kernels may call this. A row that is not finite scores infinity and teaches nothing.
    """
    width, s, scratch = _width(packed), int(packed[_S]), _new_scratch(packed)
    seen, limit = _begin(packed, counts, scratch)
    for row in range(count):
        _row_errors(X, row, packed, width, s, scratch)
        out[row], seen = _weigh_row(packed, width, counts, scratch, seen, limit, update)


@kernel
def error_rows(X: Floats, packed: Floats, out: Floats) -> None:
    """Fill `out` (n, k) with the unweighted errors of X (n, p)."""
    width, s, scratch = _width(packed), int(packed[_S]), _new_scratch(packed)
    for row in range(len(X)):
        _row_errors(X, row, packed, width, s, scratch)
        for i in range(out.shape[1]):
            out[row, i] = scratch[np.uintp(2 * width + i)]


@kernel
def weigh_rows(errors: Floats, packed: Floats, counts: Doubles, update: bool, out: Floats) -> None:
    """Do as `score_rows` does, from unweighted errors (n, k)."""
    width, scratch = _width(packed), _new_scratch(packed)
    seen, limit = _begin(packed, counts, scratch)
    for row in range(len(errors)):
        for i in range(width):
            scratch[2 * width + i] = errors[row, i] if i < errors.shape[1] else _INFINITY
        out[row], seen = _weigh_row(packed, width, counts, scratch, seen, limit, update)
