"""Folders that only their owner can enter."""

from pathlib import Path


def make_private_folder(folder: Path) -> list[Path]:
    """Make `folder` and any missing above it, and return those, outermost first. Others keep their modes."""
    missing = [path for path in (*reversed(folder.parents), folder) if not path.is_dir()]
    for path in missing:
        path.mkdir(0o700, exist_ok=True)
    return missing
