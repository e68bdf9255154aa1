"""Learning sparse combinations, one round each, from the samples that no earlier round covered."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from oddwatch.edge.arrays import checked_samples
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Floats
from oddwatch.edge.motion.combinations import MAX_WEIGHT, MEMORY, REACH, Combinations

_SAMPLE = 4096  # A basis is fitted to at most this many rows; its members are then counted among all.
_STARTS, _START_SAMPLE = 12, 768  # Each round tries this many starts, on this many rows.
_CHUNK = 16384
_LAMBDA_QUANTILE, _MU_QUANTILE = 0.95, 0.95
_PATIENCE = 6


@dataclass(eq=False, repr=False)
class CombinationsParams:
    """How to train. `SparseCombinations` describes each setting."""

    n_atoms: int = 2
    max_combinations: int = 48
    _: KW_ONLY
    lam: float | None = None
    threshold: float | None = None
    mu: float | None = None
    contamination: float = 0.01
    coverage: float = 0.995
    min_share: float = 0.0005
    solver: Literal["eigen", "gradient"] = "eigen"
    step: float = 1e-4
    max_steps: int = 100
    tol: float = 1e-3
    max_weight: float = MAX_WEIGHT
    reach: float | None = REACH
    memory: float | None = MEMORY
    random_state: int | None = 0

    def check(self) -> None:
        """Refuse settings that are out of range. scikit-learn wants that done when fitting."""
        for name in ("n_atoms", "max_combinations", "max_steps"):
            if not isinstance(value := getattr(self, name), int | np.integer) or value < 1:
                raise InputError(f"{name} must be a whole number of at least 1, got {value!r}")
        for name in ("contamination", "coverage", "min_share", "tol"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise InputError(f"{name} must be from 0 to 1, got {value!r}")
        for name in ("lam", "step"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"{name} must be above 0, got {value!r}")
        if self.solver not in ("eigen", "gradient"):
            raise InputError(f"solver must be 'eigen' or 'gradient', got {self.solver!r}")


def fit_combinations(X: ArrayLike, **settings: Any) -> Combinations:
    """Learn a model of the rows of X (n, p). `settings` are the fields of `CombinationsParams`."""
    return learn(X, CombinationsParams(**settings))[0]


def learn(X: ArrayLike, params: CombinationsParams) -> tuple[Combinations, float]:
    """Return the model of X (n, p), and the lambda that it was trained with."""
    params.check()
    rows = checked_samples(X, np.float32)
    norms = _norms(rows)
    # With as many atoms as features, every sample would have no error.
    params = replace(params, n_atoms=max(1, min(params.n_atoms, rows.shape[1] - 1)))
    rounding = max(1e-5 * float(np.quantile(norms, 0.9)), 1e-30)
    rng = np.random.default_rng(params.random_state)
    # The matrices are too small to gain from threads, whose number would also change the rounding.
    with threadpool_limits(1, "blas"):
        lam = params.lam or max(_choose_lambda(rows, params, rng), rounding)
        bases, tau = _rounds(rows, lam, params, rng)

    # Under a finite reach, weights carry no error across the threshold, so it is set without them.
    weight = params.max_weight if params.reach is None else 0
    model = Combinations.from_bases(bases, tau, lam, 0, max_weight=weight, reach=None)
    high, ordinary = np.quantile(
        model.score(rows).astype(np.float64), [1 - params.contamination, _MU_QUANTILE]
    )
    threshold = max(high, rounding) if params.threshold is None else params.threshold
    mu = min(max(ordinary, rounding / 2), 0.9 * threshold) if params.mu is None else params.mu
    weighting: dict[str, Any] = {name: getattr(params, name) for name in ("max_weight", "reach", "memory")}
    return replace(model, threshold=threshold, mu=mu, **weighting), lam


def _rounds(
    X: Floats, lam: float, params: CombinationsParams, rng: np.random.Generator
) -> tuple[list[Floats], list[int]]:
    """Return each round's basis and member count."""
    left, misses = np.arange(len(X)), 0
    # Any n_atoms samples fit a basis exactly, so that few show no pattern.
    fewest = max(params.min_share * len(X), 2 * params.n_atoms + 1) if params.min_share else 1
    bases: list[Floats] = []
    tau: list[int] = []
    while len(left) and len(bases) < params.max_combinations:
        sample = X[rng.choice(left, min(len(left), _SAMPLE), replace=False)]
        basis = _alternate(sample, _best_start(sample[:_START_SAMPLE], lam, params.n_atoms, rng), lam, params)
        chunks = np.array_split(left, len(left) // _CHUNK + 1)
        covered = np.concatenate([_errors(X[chunk], basis[None])[0] < lam for chunk in chunks])
        if bases and covered.sum() < fewest:
            # One unlucky start must not end the search while a rare habit is still uncovered.
            misses += 1
            if misses > _PATIENCE:
                break
            continue
        bases.append(basis)
        tau.append(max(int(covered.sum()), 1))
        left = left[~covered]
        if len(left) <= (1 - params.coverage) * len(X):
            break
    return bases, tau


def _alternate(X: Floats, basis: Floats, lam: float, params: CombinationsParams) -> Floats:
    """Choose members and refit the basis (p, s) to them in turn, until the objective stops falling."""
    norms, before = _norms(X), 0.0
    for _ in range(params.max_steps):
        errors = norms - _norms(X @ basis)
        members = X[errors < lam]
        gain = float(np.maximum(lam - errors, 0).sum(dtype=np.float64))
        if gain <= before * (1 + params.tol):
            break
        before = gain
        if params.solver == "eigen":
            basis = _principal(members, params.n_atoms)
        else:
            # With beta = S'x, the gradient of sum ||x - S beta||^2 is 2 (S beta beta' - x beta').
            pull = (members.T @ (members @ basis)).astype(np.float64)
            curvature = basis.T @ pull
            step = 1 / max(1 / params.step, 2 * np.trace(curvature))  # A longer step would diverge.
            basis = np.linalg.qr(basis - 2 * step * (basis @ curvature - pull)).Q.astype(np.float32)
    return basis


def _principal(X: Floats, n_atoms: int) -> Floats:
    """Return the basis (p, s) with the least total error: the top eigenvectors of X'X."""
    eigenvectors = np.linalg.eigh((X.T @ X).astype(np.float64)).eigenvectors
    return eigenvectors[:, ::-1][:, :n_atoms].astype(np.float32)


def _best_start(X: Floats, lam: float, n_atoms: int, rng: np.random.Generator) -> Floats:
    """Return, of several bases, the one that does most for the objective."""
    # One start suits samples that are all alike, and one is sure of a member however unlike they are.
    plain = [_principal(X, n_atoms), _principal(X[:n_atoms], n_atoms)]
    bases = np.concatenate([plain, _local_bases(X, _STARTS - len(plain), n_atoms, rng)])
    bases = _refit(X, bases, _errors(X, bases) < lam)
    best: Floats = bases[np.maximum(lam - _errors(X, bases), 0).sum(axis=1).argmax()]
    return best


def _choose_lambda(X: Floats, params: CombinationsParams, rng: np.random.Generator) -> float:
    """Return the error within which a quick clustering into subspaces holds most unseen samples."""
    sample = X[rng.choice(len(X), min(len(X), 2 * _SAMPLE), replace=False)]
    seen, unseen = sample[: (len(sample) + 1) // 2], sample[len(sample) // 2 :]
    count = max(1, min(params.max_combinations, len(seen) // (10 * params.n_atoms)))
    bases = _local_bases(seen, count, params.n_atoms, rng)
    for _ in range(6):
        errors = _errors(seen, bases)
        bases = _refit(seen, bases, errors == errors.min(axis=0))
    return float(np.quantile(_errors(unseen, bases).min(axis=0), _LAMBDA_QUANTILE))


def _local_bases(X: Floats, count: int, n_atoms: int, rng: np.random.Generator) -> Floats:
    """Return bases (count, p, s), each fitted to the samples nearest in angle to a random one."""
    seeds = X[rng.integers(len(X), size=count)]
    closeness = np.abs(seeds @ X.T) / np.sqrt(np.maximum(_norms(X), 1e-30))
    nearest = min(len(X), max(4 * n_atoms, len(X) // 32))
    members = closeness >= np.partition(closeness, -nearest, axis=1)[:, -nearest, None]
    guess = rng.standard_normal((count, X.shape[1], n_atoms), np.float32)
    guess[:, :, 0] = seeds
    return _refit(X, np.linalg.qr(guess).Q, members)


def _refit(X: Floats, bases: Floats, members: NDArray[np.bool_]) -> Floats:
    """Move bases (k, p, s) towards the top eigenvectors of their members (k, n), by one power iteration."""
    k, p, s = bases.shape
    pulled = (_coefficients(X, bases) * members[:, None]).reshape(k * s, -1) @ X
    return np.linalg.qr(pulled.reshape(k, s, p).swapaxes(1, 2)).Q


def _coefficients(X: Floats, bases: Floats) -> Floats:
    """Return beta, (k, s, n), for orthonormal bases (k, p, s)."""
    k, p, s = bases.shape
    return (bases.swapaxes(1, 2).reshape(k * s, p) @ X.T).reshape(k, s, -1)


def _errors(X: Floats, bases: Floats) -> Floats:
    """Return the errors (k, n) of bases that are not yet a model."""
    errors: Floats = _norms(X) - np.square(_coefficients(X, bases)).sum(axis=1)
    return errors


def _norms(X: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", X, X)
    return norms
