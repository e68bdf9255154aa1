"""Sparse combinations: each sample's distance from k small subspaces, and the online weights.

With Q an orthonormal basis, the squared distance is ||x||^2 - ||Q'x||^2. Each lane of a vector serves one
combination, so projecting needs no sum across lanes. It skips features that are 0, as most bins of a
histogram are. Rows with few zeros are for `dense_combinations`.

Two arrays hold the model and its state. They are only two because each argument slows a call from Python.

- `packed`, from `pack`: the model.
- `counts`, (2, k) float64: the present tau, and under it the trained tau.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.simd import (
    LANES,
    REGISTERS,
    bits,
    count_bits,
    fma,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    part,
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

# `packed` starts with these numbers, and its arrays follow from HEADER.
K, P, S, THRESHOLD, _MU, _MAX_WEIGHT, _REACH, _MEMORY, _SAFE = range(9)
HEADER = LINE = 16

TAPER = 3.0
"""How steeply the discount shrinks to nothing as an error nears the reach of the weights."""

# The subtraction is good to about 5e-7 of ||x||^2 with 64 features, which grows with their square root.
# Where that could pass 1e-4 of both the threshold and the error, the error is measured from the residual.
_CANCELLATION = 200
_DENSE_SHARE = 0.4
ZERO, INFINITY, _LARGEST = np.float32(0), np.float32(np.inf), np.finfo(np.float32).max


def pack(Q: Floats, threshold: float, mu: float, max_weight: float, reach: float, memory: float) -> Floats:
    """Lay out bases (k, p, s) for this processor. `reach` is an error; it and `memory` may be infinite."""
    k, p, s = Q.shape
    padded = np.pad(Q, ((0, -k % GROUP), (0, 0), (0, -s % ATOMS)))
    tiles = padded.reshape(-1, 3, RUN, p, padded.shape[2] // ATOMS, ATOMS).transpose(0, 4, 3, 1, 5, 2)
    # Lanes past k start from an error that never wins.
    start = np.pad(np.zeros(k), (0, -k % GROUP), constant_values=_LARGEST)
    safe = _CANCELLATION * min(1, (64 / p) ** 0.5)
    header = np.pad([k, p, s, threshold, mu, max_weight, reach, memory, safe], (0, HEADER - 9))
    return joined(header, start, tiles, Q.mT)


def joined(*arrays: NDArray[Any]) -> Floats:
    """Return arrays flat and end to end, from the start of a cache line. Float32 ones keep their bits."""
    size = sum(array.size for array in arrays)
    out = aligned(np.empty(size + LINE, np.float32))[:size]
    return np.concatenate([array.astype(np.float32).ravel() for array in arrays], out=out)


@kernel
def aligned(room: Floats) -> Floats:
    """Return `room` from its first cache line on, so that no vector load straddles two."""
    return room[-np.intp(room.ctypes.data) % (4 * LINE) // 4 :]


@inline
def _width(packed: Floats) -> int:
    """Return k, rounded up to whole groups."""
    return (int(packed[K]) + GROUP - 1) // GROUP * GROUP


@kernel
def new_scratch(packed: Floats) -> Floats:
    """Return room for, in turn, tau as float32, a row's weighted errors, its errors and its residual."""
    return aligned(np.empty(3 * _width(packed) + int(packed[P]) + LINE, np.float32))


@inline
def dot(a: Floats, a_at: int, b: Floats, b_at: int, length: int) -> Any:
    sums = splat(ZERO, RUN)
    whole = length // RUN * RUN
    for j in range(0, whole, RUN):
        sums = fma(load(a, a_at + j, RUN), load(b, b_at + j, RUN), sums)
    result = total(sums)
    for j in range(whole, length):
        result += total(load(a, a_at + j, 1)) * total(load(b, b_at + j, 1))
    return result


@inline
def _nonzero(X: Floats, row: int, start: int, stop: int) -> Any:
    """Return a bit for each of up to 64 features of a row, set unless the feature is 0."""
    found = np.uint64(0)
    whole = (stop - start) // RUN * RUN
    for j in range(0, whole, RUN):
        x = load(X, row * X.shape[1] + start + j, RUN)
        found |= bits(maximum(x, ZERO - x) > ZERO) << np.uint64(j)
    for j in range(whole, stop - start):
        found |= np.uint64(X[row, start + j] != 0) << np.uint64(j)
    return found


@inline
def _subtract_squares(error: Any, beta: Any) -> Any:
    one, other = part(beta, 0, RUN), part(beta, RUN, RUN)
    return fma(ZERO - other, other, fma(ZERO - one, one, error))


@inline
def refine(X: Floats, row: int, norm: Any, packed: Floats, scratch: Floats, at: int) -> None:
    """Replace those of a row's errors that cancellation may have spoiled, by measuring their residuals."""
    if not norm > packed[_SAFE] * packed[THRESHOLD]:
        return
    k, p, s = int(packed[K]), int(packed[P]), int(packed[S])
    residual = len(scratch) - p
    for i in range(k):
        if scratch[at + i] < norm / packed[_SAFE]:
            for j in range(p):
                scratch[np.uintp(residual + j)] = X[np.uintp(row), j]
            for atom in range(s):
                q = len(packed) - ((k - i) * s - atom) * p
                beta = dot(scratch, residual, packed, q, p)
                for j in range(p):
                    scratch[np.uintp(residual + j)] -= beta * packed[np.uintp(q + j)]
            scratch[at + i] = dot(scratch, residual, scratch, residual, p)


@inline
def _row_errors(X: Floats, row: int, packed: Floats, width: int, s: int, scratch: Floats) -> None:
    """Put one sample's unweighted errors in `scratch`."""
    p = X.shape[1]
    norm = dot(X, row * p, X, row * p, p)
    if not norm < INFINITY:
        for i in range(0, width, RUN):
            store(scratch, 2 * width + i, splat(INFINITY, RUN))
        return

    tile = HEADER + width
    for group in range(0, width, GROUP):
        at = HEADER + group
        errors = (
            load(packed, at, RUN) + norm,
            load(packed, at + RUN, RUN) + norm,
            load(packed, at + 2 * RUN, RUN) + norm,
        )
        for _ in range(0, s, ATOMS):
            a = b = c = splat(ZERO, _WIDE)
            for start in range(0, p, 64):
                left = _nonzero(X, row, start, min(start + 64, p))
                while left:
                    j = start + lowest_bit(left)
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
        for run in range(3):
            store(scratch, 2 * width + group + run * RUN, maximum(errors[run], ZERO))
    refine(X, row, norm, packed, scratch, 2 * width)


@inline
def begin(packed: Floats, counts: Doubles, scratch: Floats) -> tuple[float, float]:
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
def weighted(error: Any, tau: Any, packed: Floats, seen: float) -> Any:
    """Return errors less their discounts, given the sum of tau. It never falls as an error grows."""
    open_to_discount = minimum(error, maximum((packed[_REACH] - error) * np.float32(TAPER), ZERO))
    return fma(tau, open_to_discount * (-packed[_MAX_WEIGHT] / np.float32(seen)), error)


@inline
def weigh_row(
    packed: Floats,
    width: int,
    runs: int,
    counts: Doubles,
    scratch: Floats,
    seen: float,
    limit: float,
    update: bool,
) -> tuple[Any, float]:
    """Weigh the errors in `scratch`, and count the winner. Return the score and the new sum of tau.

    The `width` errors are taken `runs` runs at a time.
    """
    lowest = splat(INFINITY, RUN)
    for group in range(0, width, runs * RUN):
        for run in range(runs):
            i = group + run * RUN
            error = weighted(load(scratch, 2 * width + i, RUN), load(scratch, i, RUN), packed, seen)
            store(scratch, width + i, error)
            lowest = minimum(error, lowest)
    best = least(lowest)
    if update and best <= packed[_MU]:
        # The next row waits for tau in `scratch`, so that is counted in vectors, not at the winner's index.
        winner = winners = 0
        for group in range(width - runs * RUN, -1, -runs * RUN):
            won = np.uint64(0)
            for run in range(runs):
                i = group + run * RUN
                wins, tau = load(scratch, width + i, RUN) <= best, load(scratch, i, RUN)
                store(scratch, i, where(wins, tau + np.float32(1), tau))
                won |= bits(wins) << np.uint64(run * RUN)
            winner = group + lowest_bit(won) if won else winner
            winners += (won != 0) + (won & (won - np.uint64(1)) != 0)
        counts[0, np.uintp(winner)] += 1.0
        seen += 1.0
        if seen >= limit:
            for i in range(counts.shape[1]):
                counts[0, i] = 0.5 * (counts[0, i] + counts[1, i])
        if seen >= limit or winners > 1:  # Of tied combinations, only the first may keep its count.
            seen = begin(packed, counts, scratch)[0]
    return max(best, ZERO), seen


@inline
def _is_dense(X: Floats) -> bool:
    """Return whether too few features are 0 to be worth skipping, going by the first, middle and last row."""
    nonzero, p = 0, X.shape[1]
    looked_at = min(p, 64)
    for sample in range(3 if len(X) else 0):
        start = sample * (p - looked_at) // 2
        nonzero += count_bits(_nonzero(X, sample * (len(X) - 1) // 2, start, start + looked_at))
    return nonzero > _DENSE_SHARE * 3 * looked_at


@kernel
def score_rows(X: Floats, choosy: bool, packed: Floats, counts: Doubles, update: bool, out: Floats) -> bool:
    """Score C-contiguous X (n, p) into `out`, in order. If `choosy`, leave dense rows and return False.

    A row that is not finite scores infinity and teaches nothing.
    """
    if choosy and _is_dense(X):
        return False
    width, s, scratch = _width(packed), int(packed[S]), new_scratch(packed)
    seen, limit = begin(packed, counts, scratch)
    for row in range(len(X)):
        _row_errors(X, row, packed, width, s, scratch)
        out[row], seen = weigh_row(packed, width, 3, counts, scratch, seen, limit, update)
    return True


@kernel
def error_rows(X: Floats, packed: Floats, out: Floats) -> bool:
    """Fill `out` (n, k) with the unweighted errors of X (n, p), or leave dense rows and return False."""
    if _is_dense(X):
        return False
    width, s, scratch = _width(packed), int(packed[S]), new_scratch(packed)
    for row in range(len(X)):
        _row_errors(X, row, packed, width, s, scratch)
        for i in range(out.shape[1]):
            out[row, i] = scratch[np.uintp(2 * width + i)]
    return True


@kernel
def weigh_rows(errors: Floats, packed: Floats, counts: Doubles, update: bool, out: Floats) -> None:
    """Do as `score_rows` does, from unweighted errors (n, k)."""
    width, scratch = _width(packed), new_scratch(packed)
    seen, limit = begin(packed, counts, scratch)
    for row in range(len(errors)):
        for i in range(width):
            scratch[2 * width + i] = errors[row, i] if i < errors.shape[1] else INFINITY
        out[row], seen = weigh_row(packed, width, 3, counts, scratch, seen, limit, update)
