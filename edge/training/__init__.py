"""The offline half: estimators, calibration and evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddwatch.edge.training.combinations_estimator import SparseCombinations
    from oddwatch.edge.training.dictionary_estimator import AnalysisDictionary
    from oddwatch.edge.training.elm_estimator import WeightedELM

__all__ = ["AnalysisDictionary", "SparseCombinations", "WeightedELM"]

# Estimators load on first use, because importing scikit-learn takes longer than most training does.
_MODULES = {
    "AnalysisDictionary": "dictionary_estimator",
    "SparseCombinations": "combinations_estimator",
    "WeightedELM": "elm_estimator",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
