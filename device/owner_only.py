"""Keeping stored state from the machine's other users."""

import logging
from pathlib import Path

log = logging.getLogger(__name__)

_GROUP_AND_OTHERS = 0o077


def restrict(path: Path) -> None:
    """Leave a file or folder, if it exists, to its owner alone."""
    try:
        if (mode := path.stat().st_mode) & _GROUP_AND_OTHERS:
            path.chmod(mode & ~_GROUP_AND_OTHERS)
    except FileNotFoundError:
        pass
    except OSError as error:  # A volume of another owner, or FAT, is no reason to stop watching.
        log.warning(
            "Other users may be able to read %s (%s): make this user its owner, on a disk that keeps modes.",
            *(path, error.strerror),
        )
