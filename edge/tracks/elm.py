"""The frozen extreme learning machine: one hidden layer that was never trained, and beta."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from oddwatch.edge.arrays import PackedModel, checked_rows
from oddwatch.edge.frames import Floats
from oddwatch.kernels.elm import pack, score_rows


@dataclass(frozen=True, eq=False)
class ELM(PackedModel):
    """L nodes among p features. The output, h(x) beta + bias, is near -1 if normal and above 0 if strange.

    With z = (x - centre) * scale, a Gaussian node gives exp(-||z - node||^2), and a sigmoid node
    1 / (1 + exp(-z'node - offset)). Sigmoid nodes miss strays unlike those that they were trained on.
    """

    centre: Floats
    """(p,)"""
    scale: Floats
    """(p,)"""
    nodes: Floats
    """(L, p)"""
    beta: Floats
    """(L,)"""
    bias: float = 0.0
    """With Gaussian nodes, the output far from all of them."""
    usual: int = 0
    """So many of the first nodes are Gaussian and lie on normal samples."""
    offsets: Floats | None = None
    """(L,) for sigmoid nodes, and None for Gaussian ones."""

    def __post_init__(self) -> None:
        if np.ndim(self.nodes) != 2 or not np.size(self.nodes):
            raise ValueError(f"expected nodes of shape (L, p), got {np.shape(self.nodes)}")
        L, p = np.shape(self.nodes)
        self._freeze(centre=(p,), scale=(p,), nodes=(L, p), beta=(L,))
        if self.offsets is not None:
            self._freeze(offsets=(L,))
        if not (np.isfinite(self.bias) and 0 <= self.usual <= (L if self.offsets is None else 0)):
            raise ValueError("bias must be finite, and usual must count Gaussian nodes")

    @cached_property
    def packed(self) -> Floats:
        """The kernel's argument of this name."""
        return pack(self.centre, self.scale, self.nodes, self.offsets, self.beta, self.bias, self.usual)

    def score(self, X: ArrayLike) -> Floats:
        """Return the output for each row of X (n, p). A row that is not finite scores infinity."""
        return self._run(X, 1)

    def measure(self, X: ArrayLike) -> Floats:
        """Return (2, n): the outputs, and under them each ||z - node|| for the nearest usual node."""
        if not self.usual:
            raise ValueError("this model has no nodes on normal samples to measure from")
        return self._run(X, 2).reshape(2, -1)

    def _run(self, X: ArrayLike, results: int) -> Floats:
        rows = checked_rows(X, len(self.centre))
        out = np.empty(results * len(rows), np.float32)
        score_rows(rows, self.packed, out)
        return out
