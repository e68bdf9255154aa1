"""An analysis dictionary: project a sample, search the gallery, and measure the way to the class found.

Lanes serve features while projecting, and gallery samples while searching. The model is one array,
`packed`, because each argument slows a call from Python.
"""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel
from oddwatch.kernels.simd import LANES, first, fma, least, load, splat, store, total

Floats = NDArray[np.float32]

TILE, _ROWS = 2 * LANES, 4

# `packed` starts with these numbers. From _HEADER follow rows as long as a sample: the centre, the columns
# of Omega, those of the variation, and the prototypes. Then come the gallery's tiles.
_WIDTH, _VARIATIONS, _CLASSES, _TILES = range(4)
_HEADER = _LINE = 16
# A tile's rows: the labels, where its sums start, then the coordinates.
_LABEL, _START, _COORDINATES = range(3)

_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)


def pack(
    centre: Floats,
    Omega: Floats,
    gallery: Floats,
    labels: NDArray[np.int32],
    lift: float,
    prototypes: Floats,
    variation: Floats,
) -> Floats:
    """Lay out a model for this processor."""
    Omega, gallery, variation = (
        np.pad(array, ((0, 0), (0, -array.shape[1] % _ROWS))) for array in (Omega, gallery, variation)
    )
    rows = np.pad(np.vstack([centre, Omega.T, variation.T, prototypes]), ((0, 0), (0, -len(centre) % TILE)))
    lifted = np.column_stack([np.full(len(gallery), lift), gallery])
    # The least sum then has the greatest cosine.
    lifted /= -np.linalg.norm(lifted, axis=1, keepdims=True)
    lifted[:, 0] *= lift
    columns = np.pad(np.vstack([labels, lifted.T]), ((0, 0), (0, -len(labels) % TILE)), "edge")
    tiles = columns.reshape(len(columns), -1, TILE).swapaxes(0, 1)
    header = np.pad([Omega.shape[1], variation.shape[1], len(prototypes), len(tiles)], (0, _HEADER - 4))
    size = _HEADER + rows.size + tiles.size
    room = np.empty(size + _LINE, np.float32)
    return np.concatenate(
        [header, rows.ravel(), tiles.ravel()], out=room[-room.ctypes.data // 4 % _LINE :][:size]
    )


@inline
def _dot(room: Floats, length: int, other: Floats, at: int) -> np.float32:
    sums = splat(_ZERO, TILE)
    for j in range(0, length, TILE):
        sums = fma(load(room, j, TILE), load(other, at + j, TILE), sums)
    product: np.float32 = total(sums)
    return product


@inline
def _project(room: Floats, length: int, packed: Floats, start: int, count: int) -> None:
    """Multiply the sample in `room` by so many rows of `packed`, and write the products after it."""
    for row in range(0, count, _ROWS):
        at = start + row * length
        a = b = c = d = splat(_ZERO, TILE)
        for j in range(0, length, TILE):
            z = load(room, j, TILE)
            a = fma(z, load(packed, at + j, TILE), a)
            b = fma(z, load(packed, at + length + j, TILE), b)
            c = fma(z, load(packed, at + 2 * length + j, TILE), c)
            d = fma(z, load(packed, at + 3 * length + j, TILE), d)
        to = length + row
        room[to], room[to + 1], room[to + 2], room[to + 3] = total(a), total(b), total(c), total(d)


@inline
def _search(room: Floats, length: int, packed: Floats, start: int) -> int:
    """Return the label of the gallery sample nearest to the products in `room`."""
    width, best, winner = int(packed[_WIDTH]), _INFINITY, start
    for number in range(int(packed[_TILES])):
        tile = start + number * (_COORDINATES + width) * TILE
        sums = load(packed, tile + _START * TILE, TILE)
        for j in range(width):
            sums = fma(room[length + j], load(packed, tile + (_COORDINATES + j) * TILE, TILE), sums)
        low = least(sums)
        if low < best:
            best, winner = low, tile + first(sums <= low) % TILE
    return int(packed[winner + _LABEL * TILE])


@kernel
def nearest_rows(X: Floats, packed: Floats, labels: NDArray[np.int32], distances: Floats) -> None:
    """Write the class of each row of X (n, p), and its distance from that class."""
    n, p = X.shape
    length, width, variations = p + -p % TILE, int(packed[_WIDTH]), int(packed[_VARIATIONS])
    variation = _HEADER + (1 + width) * length
    prototypes = variation + variations * length
    tiles = prototypes + int(packed[_CLASSES]) * length
    # The sample, then its products.
    spare = np.zeros(length + max(width, variations) + _LINE, np.float32)
    room = spare[-np.intp(spare.ctypes.data) // 4 % _LINE :]
    for row in range(n):
        for j in range(length - p):
            room[p + j] = _ZERO
        for j in range(p):
            room[j] = X[row, j]
        square = _dot(room, length, room, 0)
        if not square < _INFINITY:
            labels[row], distances[row] = 0, _INFINITY
            continue
        scale = _ONE / np.sqrt(square) if square else _ZERO
        for j in range(0, length, TILE):
            store(room, j, load(room, j, TILE) * scale - load(packed, _HEADER + j, TILE))
        _project(room, length, packed, _HEADER + length, width)
        labels[row] = label = _search(room, length, packed, tiles)
        _project(room, length, packed, variation, variations)
        square = _dot(room, length, room, 0)
        for j in range(variations):
            square -= room[length + j] * room[length + j]
        along = _dot(room, length, packed, prototypes + label * length)
        cosine = along / np.sqrt(square) if square > 0 else _ZERO
        distances[row] = np.sqrt(max(2 - 2 * cosine, 0.0))
