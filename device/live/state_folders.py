"""Finding the state folders that `run` has used, for a command that comes later."""

import os
import tomllib
from pathlib import Path

from oddwatch.device.live.state import default_device, default_folder, state_home
from oddwatch.edge.errors import InputError

_STORE = "outbox.db"
_MOST_SITE_BYTES = 1 << 20


def find_folders(state: Path | None, config: Path | None) -> list[Path]:
    """The folder that either names, as it would for `run`, or else all the default ones."""
    folder = state or (_site_folder(config) if config else None)
    if folder is None:
        # A device that changed its host name has a link to its earlier folder.
        if found := {store.parent.resolve() for store in state_home().glob(f"*/*/{_STORE}")}:
            return sorted(found)
        raise InputError(f"No camera has run with a folder in {state_home()}: give --state or --config.")
    try:
        (folder / _STORE).stat()
    except OSError as error:
        remedy = "give the state folder of `oddwatch run`, as the user who owns it"
        raise InputError(f"Cannot open {folder / _STORE} ({error.strerror}): {remedy}.") from None
    return [folder]


def _site_folder(config: Path) -> Path:
    """Only two keys are read, since the site's secrets may be in the service's environment alone."""
    try:
        with config.open(encoding="utf-8-sig") as file:
            if len(text := file.read(_MOST_SITE_BYTES + 1)) > _MOST_SITE_BYTES:
                raise ValueError("it is over 1 MB")
        site = tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {config} ({error}): give the site file of `oddwatch run`.") from None
    if "state" in site:
        return config.parent / os.path.expanduser(str(site["state"]))
    return default_folder(str(site.get("device") or default_device(state_home())), None)
