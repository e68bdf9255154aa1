"""The low-rank discriminative analysis dictionary behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.base import ClassNamePrefixFeaturesOutMixin as FeatureNames
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from oddwatch.edge.frames import Doubles
from oddwatch.edge.training.dictionary import learn, unit_rows, warn_unless_converged
from oddwatch.edge.training.dictionary_solver import DictionaryParams


class AnalysisDictionary(DictionaryParams, FeatureNames, ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Split samples into a low-rank part XZ and sparse errors E, and learn a projection that parts classes.

    Each sample is brought to unit length, so its length is lost. `predict` always names a known class;
    `model_.predict` may say "unknown".

    Args:
        alpha: The weight of ||E||_1. The smaller, the more is put down to error.
        lam: Lambda, the weight of the discriminative term.
        eta: The weight of ||Omega'XZ||^2 within that term. Above 1, which keeps the term convex.
        width: The most columns that Omega may have. It never has more than classes - 1.
        ridge: Added to the scatter that constrains Omega, as a share of its mean eigenvalue.
        n_components: PCA reduces more features than this to so many. None leaves up to 300 as they are, and
            reduces more to 80.
        mu, rho, mu_max: The penalty's first value, its growth in each iteration, and its limit.
        tol: Epsilon. The solver stops when both squared residuals are under it.
        max_iter: It also stops after so many iterations, with a `ConvergenceWarning`.
        rejection: The share of new samples of known classes that `model_` may call unknown.

    Attributes:
        model_: The frozen `Dictionary`.
        classes_: The labels, in order.
        converged_, n_iter_, residual_: How the solver ended.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from X (n, p) and its labels y (n,). Rows of one group are held out together."""
        rows, names = validate_data(self, X, y, dtype=np.float64, ensure_min_features=2)
        check_classification_targets(names)
        self.classes_ = np.unique(names)
        self.model_, convergence = learn(rows, names, groups, self)
        self.converged_, self.n_iter_, self.residual_ = convergence
        self._n_features_out = self.model_.Omega.shape[1]
        warn_unless_converged(convergence, ConvergenceWarning)
        return self

    def transform(self, X: ArrayLike) -> Doubles:
        """Return Omega'z, (n, width), where z is each row at unit length, centred."""
        check_is_fitted(self)
        rows = unit_rows(validate_data(self, X, dtype=np.float64, reset=False))
        return np.asarray((rows - self.model_.centre) @ self.model_.Omega)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's label."""
        check_is_fitted(self)
        found, _ = self.model_.nearest(validate_data(self, X, dtype=np.float32, reset=False))
        labels: NDArray[Any] = self.classes_[found]
        return labels
