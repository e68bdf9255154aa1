"""Fitting an analysis dictionary: PCA, the solver, and the distance from which a sample is unknown."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.arrays import checked_samples
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.training.dictionary_solver import (
    Convergence,
    DictionaryParams,
    class_means,
    principal,
    solve,
)

_WIDE, _COMPONENTS = 300, 80  # By default, more features than the first are reduced to the second.
_VARIATIONS, _NOISE = 64, 0.3  # Variation is forgiven above this share of its mean variance.
_LIFT = 0.1  # Of the gallery's usual length.
_FOLDS = 10
_LEAST_REACH = 0.01  # Well above the kernel's rounding.


def fit_dictionary(
    X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, **settings: Any
) -> Dictionary:
    """Learn the classes y (n,) of the rows of X (n, p). `settings` are the fields of `DictionaryParams`.

    Rows that share a value in `groups` (n,), such as those of one clip, are held out together when the reach
    is calibrated. It warns if the solver did not converge; `learn` returns the details instead.
    """
    model, convergence = learn(X, y, groups, DictionaryParams(**settings))
    warn_unless_converged(convergence, RuntimeWarning)
    return model


def warn_unless_converged(convergence: Convergence, category: type[Warning]) -> None:
    """Warn the caller's caller."""
    if not convergence.converged:
        text = f"the residual is still {convergence.residual:.1e} after {convergence.iterations} iterations"
        warnings.warn(f"{text}; raise max_iter", category, stacklevel=3)


def learn(
    X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, params: DictionaryParams
) -> tuple[Dictionary, Convergence]:
    """Return the model, whose classes are the sorted labels as text, and how the solver ended."""
    params.check()
    rows, names = checked_samples(X, np.float64, y), np.asarray(y)
    if groups is not None and np.shape(groups) != names.shape:
        raise InputError(f"expected a group for each of the {len(rows)} samples, got {np.shape(groups)}")
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) < 2:
        raise InputError("the samples are all of one class; give at least two")
    rows = unit_rows(rows)
    centre = rows.mean(axis=0)
    rows -= centre
    # The number of threads would change the rounding.
    with threadpool_limits(1, "blas"):
        p = rows.shape[1]
        most = params.n_components or (_COMPONENTS if p > _WIDE else p)
        basis = principal(rows.T, most)[0]
        if not basis.size:
            raise InputError("the samples are all alike but for their length; give features that differ")
        # Errors are sparse only among the features as given, so these are not rotated without need.
        Omega, XZ, _, convergence = solve(basis.T @ rows.T if most < p else rows.T.copy(), labels, params)
        gallery = XZ.T @ Omega
        prototypes, variation = _outline(rows, labels, basis)
        marks = np.arange(len(rows)) if groups is None else np.asarray(groups)
        distances = _held_out(rows, labels, _folds(labels, marks), basis)
        reach = _reach(distances, len(np.unique(marks)), params.rejection)
        arrays: dict[str, Any] = {"centre": centre, "Omega": basis @ Omega if most < p else Omega}
    arrays |= {"gallery": gallery, "labels": labels, "prototypes": prototypes, "variation": variation}
    lift = max(_LIFT * float(np.linalg.norm(gallery) / np.sqrt(len(gallery))), 1e-12)
    return Dictionary(**arrays, classes=tuple(map(str, classes)), lift=lift, reach=reach), convergence


def unit_rows(X: Doubles) -> Doubles:
    """Return each row at a length of 1, or of 0 if it has none."""
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return np.asarray(X / np.where(lengths > 0, lengths, 1))


def _outline(rows: Doubles, labels: NDArray[Any], basis: Doubles) -> tuple[Doubles, Doubles]:
    """Return the model's `prototypes` and `variation`. Together they whiten the scatter within classes."""
    means = class_means(rows, labels)
    directions, s = principal(((rows - means[labels]) @ basis).T)
    shares = s / np.sqrt(s * s + _NOISE * (s @ s) / max(len(s), 1))
    variation = basis @ (directions * shares)[:, :_VARIATIONS]
    prototypes = means - means @ variation @ variation.T
    squares = (prototypes * means).sum(axis=1, keepdims=True)
    return prototypes / np.sqrt(np.maximum(squares, 1e-20)), variation


def _folds(labels: NDArray[Any], marks: NDArray[Any]) -> NDArray[Any]:
    """Deal whole groups to the folds, class by class."""
    _, firsts, group = np.unique(marks, return_index=True, return_inverse=True)
    return np.asarray(np.lexsort((firsts, labels[firsts])).argsort()[group] % _FOLDS)


def _held_out(rows: Doubles, labels: NDArray[Any], folds: NDArray[Any], basis: Doubles) -> Doubles:
    """Return the distances of rows from their own class, as outlined without their fold."""
    squares: list[float] = []
    for fold in np.unique(folds):
        kept = folds != fold
        present, among = np.unique(labels[kept], return_inverse=True)
        if len(present) > 1 and (held := ~kept & np.isin(labels, present)).any():
            centre = rows[kept].mean(axis=0)
            prototypes, variation = _outline(rows[kept] - centre, among, basis)
            Z = rows[held] - centre
            along = (Z * prototypes[np.searchsorted(present, labels[held])]).sum(axis=1)
            lengths = np.square(Z).sum(axis=1) - np.square(Z @ variation).sum(axis=1)
            squares.extend(2 - 2 * along / np.sqrt(np.maximum(lengths, 1e-20)))
    if not squares:
        raise InputError(
            "no class has a second clip or sample to be checked against; give at least two of each"
        )
    return np.sqrt(np.maximum(squares, 0))


def _reach(distances: Doubles, groups: int, rejection: float) -> float:
    """Return the distance that a share `rejection` of new rows should exceed."""
    reach = float(np.quantile(distances, 1 - rejection, method="weibull"))
    if (groups + 1) * rejection < 1:
        # Even the largest of so few is exceeded too often, so Student's prediction limit steps in.
        spread = distances.std() * np.sqrt((groups + 1) / (groups - 1))
        reach = max(reach, float(distances.mean() + stdtrit(groups - 1, 1 - rejection) * spread))
    return max(reach, _LEAST_REACH)
