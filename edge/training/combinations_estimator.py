"""Sparse combinations behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from oddwatch.edge.frames import Doubles
from oddwatch.edge.training.combinations import CombinationsParams, learn


class SparseCombinations(CombinationsParams, OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Find samples that lie far from every one of a few small subspaces.

    Subspaces pass through the origin, so whatever makes a sample strange must show in its direction.

    Args:
        n_atoms: s, the dimensions of each subspace. At most one fewer than the features are used.
        max_combinations: The cap on k.
        lam: Lambda, the error under which a sample joins a combination. None chooses it from the data.
        threshold: T, the score at which normal ends. None takes it from `contamination`.
        mu: The highest score that updates the online weights. None chooses it from the data, under T.
        contamination: The share of training samples that a chosen T calls outliers.
        coverage: Rounds stop once this share of the samples is covered.
        min_share: Rounds stop after a few that gather less than this share of the samples, or no more than
            2 * n_atoms of them. With 0, any member will do.
        solver: "eigen" refits a basis exactly, and "gradient" by the published projected gradient step.
        step: The gradient's step, shortened where it would diverge.
        max_steps: The cap on refits in one round.
        tol: A round ends when its objective improves by less than this share.
        max_weight, reach, memory: The limits on the online weights, as in `Combinations`.
        random_state: An integer seed, or None for a new result each time.

    Attributes:
        model_: The frozen `Combinations`, which scores higher for stranger.
        lam_: The lambda used.
        offset_: -T.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from X (n, p), whose rows are mostly normal. `y` is ignored."""
        self.model_, self.lam_ = learn(validate_data(self, X, dtype=np.float32), self)
        self.offset_ = -self.model_.threshold
        return self

    def score_samples(self, X: ArrayLike) -> Doubles:
        """Return minus each row's score under the trained weights: lower is stranger."""
        check_is_fitted(self)
        return -self.model_.score(validate_data(self, X, dtype=np.float32, reset=False)).astype(np.float64)

    def decision_function(self, X: ArrayLike) -> Doubles:
        """Return how far under T each row scores: negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """Return 1 for each normal row and -1 for each outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)
