"""Bundles as files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddwatch.export.bundles import load, save

__all__ = ["load", "save"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command which only writes a file whole does not start Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.bundles"), name)
