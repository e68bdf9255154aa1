"""Bundles as files."""

from oddwatch.export.bundles import load, save

__all__ = ["load", "save"]
