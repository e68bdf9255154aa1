"""The augmented Lagrangian solver of the low-rank analysis dictionary, in time linear in the samples.

Samples are columns here, as in the equations. With X = U diag(s) V', every iterate of Z, J and Y2 is V times
a matrix of at most as many rows as X has, and only those matrices are held.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles

_NEGLIGIBLE = 1e-10  # Of the largest eigenvalue.


@dataclass(eq=False, repr=False)
class DictionaryParams:
    """How to train. `AnalysisDictionary` describes each setting."""

    alpha: float = 1.0
    lam: float = 0.8
    _: KW_ONLY
    eta: float = 1.5
    width: int | None = None
    ridge: float = 0.15
    n_components: int | None = None
    mu: float = 0.1
    rho: float = 1.3
    mu_max: float = 1e10
    tol: float = 1e-8
    max_iter: int = 200
    rejection: float = 0.04

    def check(self) -> None:
        """Refuse settings that are out of range. scikit-learn wants that done when fitting."""
        for name in ("width", "n_components", "max_iter"):
            if (value := getattr(self, name)) is None and name != "max_iter":
                continue
            if not isinstance(value, int | np.integer) or value < 1:
                raise InputError(f"{name} must be a whole number of at least 1, got {value!r}")
        lows = dict.fromkeys(("alpha", "lam", "ridge", "mu", "mu_max", "tol"), 0) | {"eta": 1, "rho": 1}
        for name, low in lows.items():
            if not low < (value := getattr(self, name)) < np.inf:
                raise InputError(f"{name} must be above {low}, got {value!r}")
        if not 0 < self.rejection < 1:
            raise InputError(f"rejection must be between 0 and 1, got {self.rejection!r}")


class Convergence(NamedTuple):
    """How the solver ended."""

    converged: bool
    iterations: int
    residual: float
    """The larger of ||X - XZ - E||^2 and ||Z - J||^2."""


class Solution(NamedTuple):
    """For X (m, n): Omega (m, width), and XZ and E, both (m, n)."""

    Omega: Doubles
    XZ: Doubles
    E: Doubles
    convergence: Convergence


def principal(X: Doubles, most: int | None = None) -> tuple[Doubles, Doubles]:
    """Return the left singular vectors of X and their values, largest first, without the negligible ones."""
    wide = len(X) <= X.shape[1]
    values, vectors = np.linalg.eigh(X @ X.T if wide else X.T @ X)
    kept = np.flatnonzero(values > max(_NEGLIGIBLE * values[-1], 1e-20))[::-1][:most]
    s = np.sqrt(values[kept])
    return vectors[:, kept] if wide else X @ vectors[:, kept] / s, s


def class_means(rows: Doubles, labels: NDArray[Any]) -> Doubles:
    """Return (c, m) for rows (n, m), whose labels are all of 0 to c - 1."""
    sizes = np.bincount(labels)
    sums = np.add.reduceat(rows[np.argsort(labels, kind="stable")], np.cumsum(sizes) - sizes)
    return np.asarray(sums / sizes[:, None])


def discriminants(R: Doubles, labels: NDArray[Any], ridge: float, width: int | None) -> Doubles:
    """Return the Omega that minimises the discriminative term while Omega'(RR' + ridge I)Omega = I.

    Sw - Sb + eta RR' is (1 + eta) RR' - GG', where G has one column for each class. With the ridge on both
    sides, the smallest generalised eigenvectors are the largest of GG', which is a problem of c by c.
    """
    sizes = np.bincount(labels)
    G = (class_means(R.T, labels).T - (1 - 0.5**0.5) * R.mean(axis=1, keepdims=True)) * np.sqrt(2 * sizes)
    solved = np.linalg.solve(R @ R.T + ridge * np.eye(len(R)), G)
    values, vectors = np.linalg.eigh(G.T @ solved)
    kept = slice(None, -1 - min(width or len(sizes), len(sizes) - 1, len(R)), -1)
    # Classes with one mean leave directions without signal, which must not be blown up.
    return np.asarray(solved @ vectors[:, kept] / np.sqrt(np.maximum(values[kept], _NEGLIGIBLE)))


def solve(X: Doubles, labels: NDArray[Any], params: DictionaryParams) -> Solution:
    """Split X (m, n) into XZ + E, and find Omega."""
    U, values = principal(X)
    s, ridge = values[:, None], params.ridge * float(np.square(values).mean())
    Z, Y2 = np.zeros((2, len(s), X.shape[1]))
    E, Y1 = np.zeros((2, *X.shape))
    R, mu, iterations, residual = U.T @ X, params.mu, 0, np.inf
    while iterations < params.max_iter and residual >= params.tol:
        Omega = discriminants(R, labels, ridge, params.width)
        J = _shrink_singular_values(Z + Y2 / mu, 1 / mu)
        target = X + Y1 / mu
        right = J + s * (U.T @ (target - E)) - Y2 / mu
        Z = _sylvester(s * Omega, 1 + s * s, right, labels, 2 * params.lam / mu, params.eta)
        R = s * Z
        XZ = U @ R
        target -= XZ
        E = target - np.clip(target, -params.alpha / mu, params.alpha / mu)
        unexplained, apart = X - XZ - E, Z - J
        Y1 += mu * unexplained
        Y2 += mu * apart
        mu, iterations = min(params.rho * mu, params.mu_max), iterations + 1
        residual = float(max(np.vdot(unexplained, unexplained), np.vdot(apart, apart)))
    return Solution(U @ Omega, XZ, E, Convergence(residual < params.tol, iterations, residual))


def _shrink_singular_values(M: Doubles, by: float) -> Doubles:
    values, vectors = np.linalg.eigh(M @ M.T)
    kept = values > by * by
    vectors = vectors[:, kept]
    return np.asarray((vectors * (1 - by / np.sqrt(values[kept]))) @ vectors.T @ M)


def _sylvester(
    A: Doubles, diagonal: Doubles, right: Doubles, labels: NDArray[Any], weight: float, eta: float
) -> Doubles:
    """Solve weight AA'Z ((1 + eta) I - 2 Hb + Ht) + diagonal Z = right.

    The bracket is eta, eta - 1 and eta + 1 on the projectors Ht, Hb - Ht and I - Hb. Each part is then a
    diagonal system with an update of low rank, which Woodbury's identity solves.
    """
    values, vectors = np.linalg.eigh(A.T @ (A / diagonal))
    B = A @ vectors / diagonal
    each = right.T @ B
    mean, means = each.mean(axis=0), class_means(each, labels)[labels]
    parts = (eta, mean), (eta - 1, means - mean), (eta + 1, each - means)
    update = sum(part / (1 / (weight * factor) + values) for factor, part in parts)
    return np.asarray(right / diagonal - B @ np.transpose(update))
