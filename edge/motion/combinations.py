"""The frozen motion model: a few small subspaces that hold ordinary samples, and their online weights."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oddwatch.edge.arrays import PackedModel, checked_rows
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.recurrence import PlaceWeights
from oddwatch.kernels import dense_combinations as dense
from oddwatch.kernels import screening
from oddwatch.kernels.combinations import error_rows, pack, score_rows, weigh_rows

MAX_WEIGHT, REACH, MEMORY = 0.5, 1.0, 4.0
_LARGEST = float(np.finfo(np.float32).max)
_UNSCREENED_ROWS = 1024
"""When screening rules out too little, it is tried again after this many rows."""


class Weights:
    """What one stream has taught a model. Use it from one thread at a time.

    `counts` is the kernels' argument of that name.
    """

    __slots__ = ("counts", "model", "places")

    def __init__(self, model: "Combinations", tau: ArrayLike) -> None:
        self.model = model
        self.counts: Doubles = np.stack([_checked_tau(tau, len(model.Q)), model.tau])
        self.places = PlaceWeights()
        """What a `Pipeline` has learned of each place in its view."""

    @property
    def tau(self) -> Doubles:
        """(k,) how many samples each combination has won."""
        tau: Doubles = self.counts[0]
        return tau

    @property
    def w(self) -> Doubles:
        """(k,) the share of an ordinary error that each combination now takes off."""
        w: Doubles = self.model.max_weight * self.tau / self.tau.sum()
        return w


@dataclass(frozen=True, eq=False)
class Combinations(PackedModel):
    """k subspaces of s dimensions among p features. A sample far from all of them is strange.

    A subspace holds every multiple of its vectors, so size alone never makes a sample strange.
    `max_weight=1, reach=None, memory=None` is the published rule, which one repeating pattern can blind.
    """

    H: Floats
    """(k, p, p) Q Q' - I, which turns a sample into its residual."""
    Q: Floats
    """(k, p, s) orthonormal bases."""
    tau: Doubles
    """(k,) how many training samples each combination covered."""
    threshold: float
    """T: a sample is normal when it scores less."""
    mu: float
    """A sample that scores at most this adds 1 to its combination's tau."""
    max_weight: float = MAX_WEIGHT
    """The weight of a combination that wins every sample: w = max_weight * tau / sum(tau)."""
    reach: float | None = REACH
    """Weights leave alone every error above this many thresholds. With None they discount all."""
    memory: float | None = MEMORY
    """Counts learned online are halved at this many times the trained ones. With None they never fade."""

    def __post_init__(self) -> None:
        shape = np.shape(self.Q)
        if len(shape) != 3 or not all(shape) or shape[2] > shape[1]:
            raise ValueError(f"expected H (k, p, p) and Q (k, p, s), got {np.shape(self.H)} and {shape}")
        k, p, s = shape
        self._freeze(H=(k, p, p), Q=shape)
        self._freeze(np.float64, tau=(k,))
        _checked_tau(self.tau, k)
        if not ((np.abs(self.Q) < 2).all() and np.allclose(self.Q.mT @ self.Q, np.eye(s), atol=1e-4)):
            raise ValueError("Q must have orthonormal columns")
        if not np.allclose(self.H, _residual_maps(self.Q), atol=1e-4):
            raise ValueError("H must equal Q Q' - I")
        for name in ("threshold", "mu", "max_weight", "reach", "memory"):
            value, most = getattr(self, name), 1 if name == "max_weight" else _LARGEST
            if value is None and name in ("reach", "memory"):
                continue
            if not isinstance(value, int | float | np.integer | np.floating) or not 0 <= value <= most:
                raise ValueError(f"{name} must be a number from 0 to {most:g}, got {value!r}")
            object.__setattr__(self, name, float(value))
        if not self.threshold:
            raise ValueError("threshold must be above 0")

    @classmethod
    def from_bases(cls, S: ArrayLike, tau: ArrayLike, threshold: float, mu: float, **weighting: Any) -> Self:
        """Make a model from bases (k, p, s) with independent columns, which need not be orthonormal."""
        Q = np.linalg.qr(np.asarray(S, np.float64)).Q
        return cls(
            _residual_maps(Q), Q.astype(np.float32), np.asarray(tau, np.float64), threshold, mu, **weighting
        )

    @cached_property
    def packed(self) -> Floats:
        """The kernels' argument of this name."""
        reach = math.inf if self.reach is None else self.reach * self.threshold
        memory = math.inf if self.memory is None else self.memory
        return pack(self.Q, self.threshold, self.mu, self.max_weight, reach, memory)

    @cached_property
    def _panels(self) -> Floats:
        return dense.pack(self.Q)

    @cached_property
    def _screen(self) -> Floats | None:
        return screening.pack(self.Q) if screening.pays(*self.Q.shape) else None

    def new_state(self, tau: ArrayLike | None = None) -> Weights:
        """Start online weights from the trained tau, or from one stored earlier."""
        return Weights(self, self.tau if tau is None else tau)

    def score(self, X: ArrayLike, state: Weights | None = None, *, sparse: bool = False) -> Floats:
        """Return the least weighted error of each row of X (n, p), updating any `state` row by row.

        A row that is not finite scores infinity and teaches nothing. `sparse` keeps to the kernel for rows
        that are mostly 0, so that a stream never waits for another to be compiled.
        """
        rows = checked_rows(X, self.Q.shape[1])
        weights = state if state is not None and state.model is self else self._checked_state(state)
        out = np.empty(len(rows), np.float32)
        if not score_rows(rows, not sparse, self.packed, weights.counts, state is not None, out):
            self._score_dense(rows, weights.counts, state is not None, out)
        return out

    def _score_dense(self, rows: Floats, counts: Doubles, update: bool, out: Floats) -> None:
        if self._screen is None:
            dense.score_rows(rows, self._panels, self.packed, counts, update, out)
            return
        while (done := screening.score_rows(rows, self._screen, self.packed, counts, update, out)) < len(
            rows
        ):
            stop = done + _UNSCREENED_ROWS
            dense.score_rows(rows[done:stop], self._panels, self.packed, counts, update, out[done:stop])
            rows, out = rows[stop:], out[stop:]

    def errors(self, X: ArrayLike) -> Floats:
        """Return the unweighted errors ||H_i x||^2, (n, k), of X (n, p)."""
        k, p, _ = self.Q.shape
        rows = checked_rows(X, p)
        out = np.empty((len(rows), k), np.float32)
        if not error_rows(rows, self.packed, out):
            dense.error_rows(rows, self._panels, self.packed, out)
        return out

    def weigh(self, errors: ArrayLike, state: Weights | None = None) -> Floats:
        """Finish `score` from unweighted errors (n, k), wherever they were computed."""
        rows, weights = checked_rows(errors, len(self.Q)), self._checked_state(state)
        out = np.empty(len(rows), np.float32)
        weigh_rows(rows, self.packed, weights.counts, state is not None, out)
        return out

    def residual(self, x: ArrayLike) -> Floats:
        """Return what its nearest combination leaves of one sample (p,): positive where it has too much."""
        sample = checked_rows(np.asarray(x)[None], self.Q.shape[1])[0]
        betas = sample @ self.Q
        best = np.vecdot(betas, betas).argmax()
        nearest: Floats = sample - self.Q[best] @ betas[best]
        return nearest

    @cached_property
    def _trained(self) -> Weights:
        return self.new_state()

    def _checked_state(self, state: Weights | None) -> Weights:
        if state is None:
            return self._trained
        if state.model is not self and not np.array_equal(state.model.Q, self.Q):
            raise ValueError("this state belongs to another model; make one with new_state()")
        return state


def _residual_maps(Q: Any) -> Floats:
    return np.asarray(Q @ Q.swapaxes(1, 2) - np.eye(Q.shape[1]), np.float32)


def _checked_tau(tau: ArrayLike, k: int) -> Doubles:
    counts = np.array(tau, np.float64)
    if counts.shape != (k,):
        raise ValueError(f"expected tau of shape ({k},), got {counts.shape}")
    if not ((counts >= 0).all() and 1 <= counts.sum() < 2**53):
        raise ValueError("tau must hold finite counts, none negative, that add up to at least 1")
    return counts
