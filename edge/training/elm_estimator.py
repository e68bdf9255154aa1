"""The weighted extreme learning machine behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.training.elm import ELMParams, learn


class WeightedELM(ELMParams, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Tell a rare class from a common one, with a random hidden layer and output weights in closed form.

    Features are standardised first. There must be exactly two classes.

    Args:
        n_nodes: L, the size of the hidden layer. There are never more Gaussian nodes than samples.
        activation: "gaussian" nodes lie on random samples, and whatever is far from all of them goes to the
            rare class. "sigmoid" nodes are random planes. They miss strays unlike the labelled ones, and do
            a little better on tables whose classes overlap.
        C: The larger, the closer the fit. None chooses it by cross-validation.
        width: How far a node reaches, in standard deviations per feature. None chooses it likewise.
        weighted: Give each sample the weight 1 / (size of its class), rather than 2 / n.
        random_state: An integer seed, or None for a new result each time.

    Attributes:
        model_: The frozen `ELM`, which scores above 0 for the rare class.
        classes_: The two labels, in order.
        rare_class_: The label with fewer samples, or the second if there is a tie.
        C_, width_: The values used.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from X (n, p) and its labels y (n,)."""
        rows, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        self.classes_, sizes = np.unique(labels, return_counts=True)
        if len(sizes) > 2:
            raise InputError(f"Only binary classification is supported. Got {len(sizes)} classes")
        self.rare_class_ = self.classes_[-1 if sizes[-1] <= sizes[0] else 0]
        self.model_, params = learn(rows, labels == self.rare_class_, self)
        self.C_, self.width_ = params.C, params.width
        return self

    def decision_function(self, X: ArrayLike) -> Doubles:
        """Return each row's output: positive for `classes_[1]`."""
        check_is_fitted(self)
        scores = self.model_.score(validate_data(self, X, dtype=np.float32, reset=False)).astype(np.float64)
        return scores if self.rare_class_ == self.classes_[1] else -scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's label."""
        second = self.decision_function(X) > 0
        labels: NDArray[Any] = self.classes_[second.astype(int)]
        return labels
