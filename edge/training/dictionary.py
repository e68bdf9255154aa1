"""Fitting an analysis dictionary: PCA, the solver, and the distance from which a sample is unknown."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.training.dictionary_solver import (
    Convergence,
    Recipe,
    class_means,
    principal,
    solve,
)

_WIDE, _COMPONENTS = 300, 80  # By default, more features than the first are reduced to the second.
_VARIATIONS = 16
_LIFT = 0.1  # Of the gallery's usual length.
_FOLDS = 10
_LEAST_REACH = 1e-3  # Well above the kernel's rounding.


def fit_dictionary(
    X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, **settings: Any
) -> Dictionary:
    """Learn the classes y (n,) of the rows of X (n, p). `settings` are the fields of `Recipe`.

    Rows that share a value in `groups` (n,), such as those of one clip, are held out together when the reach
    is calibrated. It warns if the solver did not converge; `learn` returns the details instead.
    """
    model, convergence = learn(X, y, groups, Recipe(**settings))
    warn_unless_converged(convergence, RuntimeWarning)
    return model


def warn_unless_converged(convergence: Convergence, category: type[Warning]) -> None:
    """Warn the caller's caller."""
    if not convergence.converged:
        text = f"the residual is still {convergence.residual:.1e} after {convergence.iterations} iterations"
        warnings.warn(f"{text}; raise max_iter", category, stacklevel=3)


def learn(
    X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, recipe: Recipe
) -> tuple[Dictionary, Convergence]:
    """Return the model, whose classes are the sorted labels as text, and how the solver ended."""
    rows, names = np.asarray(X, np.float64), np.asarray(y)
    if rows.ndim != 2 or not rows.size or names.shape != rows.shape[:1]:
        raise InputError(f"expected samples (n, p) and n labels, got {rows.shape} and {names.shape}")
    if groups is not None and np.shape(groups) != names.shape:
        raise InputError(f"expected a group for each of the {len(rows)} samples, got {np.shape(groups)}")
    if not -1e15 < rows.min() <= rows.max() < 1e15:
        raise InputError("the samples hold NaN, infinity or values above 1e15; remove or rescale those rows")
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) < 2:
        raise InputError("the samples are all of one class; give at least two")
    rows = unit_rows(rows)
    centre = rows.mean(axis=0)
    rows -= centre
    # The number of threads would change the rounding.
    with threadpool_limits(1, "blas"):
        p = rows.shape[1]
        most = recipe.n_components or (_COMPONENTS if p > _WIDE else p)
        basis = principal(rows.T, most)[0]
        if not basis.size:
            raise InputError("the samples are all alike but for their length; give features that differ")
        # Errors are sparse only among the features as given, so these are not rotated without need.
        Omega, XZ, _, convergence = solve(basis.T @ rows.T if most < p else rows.T.copy(), labels, recipe)
        gallery = XZ.T @ Omega
        means, variation = _spread(rows, labels, basis)
        reach = _reach(rows, labels, _folds(labels, groups), basis, recipe)
        arrays: dict[str, Any] = {"centre": centre, "Omega": basis @ Omega if most < p else Omega}
    arrays |= {"gallery": gallery, "labels": labels, "means": means, "variation": variation}
    lift = max(_LIFT * float(np.linalg.norm(gallery) / np.sqrt(len(gallery))), 1e-12)
    return Dictionary(**arrays, classes=tuple(map(str, classes)), lift=lift, reach=reach), convergence


def unit_rows(X: Doubles) -> Doubles:
    """Return each row at a length of 1, or of 0 if it has none."""
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return np.asarray(X / np.where(lengths > 0, lengths, 1))


def _spread(rows: Doubles, labels: NDArray[Any], basis: Doubles) -> tuple[Doubles, Doubles]:
    """Return the model's `means` and `variation`."""
    means = class_means(rows, labels)
    directions, s = principal(((rows - means[labels]) @ basis).T, _VARIATIONS + 1)
    return means, basis @ directions[:, :-1] * np.sqrt(1 - np.square(s[-1:] / s[:-1]))


def _folds(labels: NDArray[Any], groups: ArrayLike | None) -> NDArray[Any]:
    """Deal whole groups to the folds, class by class."""
    marks = np.arange(len(labels)) if groups is None else np.asarray(groups)
    _, firsts, group = np.unique(marks, return_index=True, return_inverse=True)
    return np.asarray(np.lexsort((firsts, labels[firsts])).argsort()[group] % _FOLDS)


def _reach(rows: Doubles, labels: NDArray[Any], folds: NDArray[Any], basis: Doubles, recipe: Recipe) -> float:
    """Return the distance from their own class that a share `rejection` of held-out rows exceed."""
    squares: list[float] = []
    for fold in np.unique(folds):
        kept = folds != fold
        present, among = np.unique(labels[kept], return_inverse=True)
        if (held := ~kept & np.isin(labels, present)).any():
            means, variation = _spread(rows[kept], among, basis)
            gaps = rows[held] - means[np.searchsorted(present, labels[held])]
            squares.extend(np.square(gaps).sum(axis=1) - np.square(gaps @ variation).sum(axis=1))
    if not squares:
        raise InputError("no class has a second clip or sample to be checked against; give at least two each")
    return float(np.sqrt(max(np.quantile(squares, 1 - recipe.rejection, method="weibull"), _LEAST_REACH**2)))
