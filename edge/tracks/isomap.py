"""Isomap frozen into matrices, so that a new track is embedded with NumPy alone."""

from dataclasses import dataclass

import numpy as np

from oddwatch.edge.frames import Doubles

_CHUNK = 256
_MOST_WAYS = 2**16
"""Of neighbours times landmarks: embedding holds so many numbers for each row of a chunk."""


def squared_distances(A: Doubles, B: Doubles) -> Doubles:
    """Return ||a - b||^2, (n, m), for the rows of A (n, p) and B (m, p)."""
    squares: Doubles = A @ (-2 * B.T)
    squares += np.einsum("ij,ij->i", A, A)[:, None]
    squares += np.einsum("ij,ij->i", B, B)
    return np.maximum(squares, 0, out=squares)


@dataclass(frozen=True, eq=False)
class Isomap:
    """m landmarks among p features, and their embedding in d dimensions."""

    landmarks: Doubles
    """(m, p)"""
    geodesics: Doubles
    """(m, m) the distances between landmarks, by way of their neighbours."""
    projection: Doubles
    """(m, d) from a sample's squared geodesics to its coordinates."""
    origin: Doubles
    """(d,) added to those."""
    neighbours: int

    def __post_init__(self) -> None:
        m, d = self.projection.shape
        shapes = self.landmarks.shape[:-1], self.geodesics.shape, self.origin.shape
        if shapes != ((m,), (m, m), (d,)) or not 1 <= self.neighbours <= m:
            raise ValueError("the matrices of the Isomap do not fit each other")
        if self.neighbours * m > _MOST_WAYS:
            raise ValueError("the Isomap has too many neighbours")

    def embed(self, X: Doubles) -> Doubles:
        """Return (n, d + 1) for X (n, p): the coordinates, then the distance to the farthest neighbour.

        The coordinates alone would put a stray among the normal samples nearest to it.
        """
        out = np.empty((len(X), len(self.origin) + 1))
        for at in range(0, len(X), _CHUNK):
            gaps = np.sqrt(squared_distances(X[at : at + _CHUNK], self.landmarks))
            nearest = np.argpartition(gaps, self.neighbours - 1, axis=1)[:, : self.neighbours]
            hops = np.take_along_axis(gaps, nearest, axis=1)
            ways = (self.geodesics[nearest] + hops[:, :, None]).min(axis=1)
            out[at : at + _CHUNK] = np.c_[np.square(ways) @ self.projection + self.origin, hops.max(axis=1)]
        return out
