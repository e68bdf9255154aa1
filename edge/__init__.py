"""Frames in, events out, with NumPy and the kernels alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddwatch.edge.pipeline import Pipeline
    from oddwatch.edge.settings import Settings

__all__ = ["Pipeline", "Settings"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing a record or an error does not start Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
