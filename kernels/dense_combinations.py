"""The combinations kernel for rows with few zeros: a matrix product, a block of rows at a time.

Column `atom * k + i` of the product is an atom of combination i, so no shape wastes more than one vector.
The sums are taken in the sparse kernel's order, and the results are the same to the last bit.
"""

from typing import Any

import numpy as np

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
    dot,
    joined,
    new_scratch,
    refine,
    weigh_row,
)
from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.products import ROWS, multiply, panels
from oddwatch.kernels.simd import LANES, fma, load, maximum, splat, store, where

BLOCK = 4 * ROWS
"""A panel is fetched once for this many rows, whose products still fit in a core's own cache."""


def pack(Q: Floats) -> Floats:
    """Lay out bases (k, p, s) for this processor."""
    return joined(panels(Q.transpose(1, 2, 0).reshape(Q.shape[1], -1)))


@inline
def rounded_up(count: int, unit: int) -> int:
    """Return the least multiple of `unit` that holds `count`."""
    return (count + unit - 1) // unit * unit


@kernel
def new_products(rows: int, columns: int) -> Floats:
    """Return room for a block's products. A run may be read from any column, and ends in zeros."""
    rows, stride = rounded_up(min(rows, BLOCK), ROWS), rounded_up(columns, LINE) + RUN
    products = aligned(np.empty(rows * stride + LINE, np.float32))[: rows * stride].reshape(rows, stride)
    for row in range(rows):
        for column in range(columns, stride):
            products[row, np.uintp(column)] = 0
    return products


@inline
def _row_errors(
    X: Floats, row: int, products: Floats, packed: Floats, k: int, s: int, scratch: Floats
) -> None:
    """Put one sample's unweighted errors in `scratch`."""
    p, width, start = X.shape[1], rounded_up(k, RUN), row % BLOCK * products.shape[1]
    norm: Any = dot(X, row * p, X, row * p, p)
    finite = norm < INFINITY
    for i in range(0, width, RUN):
        error = splat(norm, RUN)
        for atom in range(s):
            beta = load(products, start + atom * k + i, RUN)
            error = fma(ZERO - beta, beta, error)
        unused = load(packed, HEADER + i, RUN) > (ZERO if finite else -INFINITY)
        store(scratch, 2 * width + i, where(unused, INFINITY, maximum(error, ZERO)))
    refine(X, row, norm, packed, scratch, 2 * width)


@kernel
def score_rows(X: Floats, bases: Floats, packed: Floats, counts: Doubles, update: bool, out: Floats) -> None:
    """Do as `combinations.score_rows` does. `bases` is from `pack`."""
    k, s, scratch = int(packed[K]), int(packed[S]), new_scratch(packed)
    width, columns = rounded_up(k, RUN), rounded_up(k * s, LANES)
    products = new_products(len(X), columns)
    seen, limit = begin(packed, counts, scratch)
    for first in range(0, len(X), BLOCK):
        count = min(BLOCK, len(X) - first)
        multiply(X, first, count, bases, columns, products)
        for row in range(first, first + count):
            _row_errors(X, row, products, packed, k, s, scratch)
            out[row], seen = weigh_row(packed, width, 1, counts, scratch, seen, limit, update)


@kernel
def error_rows(X: Floats, bases: Floats, packed: Floats, out: Floats) -> None:
    """Fill `out` (n, k) with the unweighted errors of X (n, p)."""
    k, s, scratch = int(packed[K]), int(packed[S]), new_scratch(packed)
    width, columns = rounded_up(k, RUN), rounded_up(k * s, LANES)
    products = new_products(len(X), columns)
    for first in range(0, len(X), BLOCK):
        count = min(BLOCK, len(X) - first)
        multiply(X, first, count, bases, columns, products)
        for row in range(first, first + count):
            _row_errors(X, row, products, packed, k, s, scratch)
            for i in range(k):
                out[row, i] = scratch[np.uintp(2 * width + i)]
