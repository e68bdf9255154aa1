"""Names, and the state folder."""

import fcntl
import hashlib
import json
import logging
import os
import re
import secrets
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.store.database import Store
from oddwatch.device.store.outbox import Outbox
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

_GROUP_AND_OTHERS = 0o077
_MAX_NAME = 60
_VISIT_S = 2.0
"""How long `run` waits for its folder, which a command may be holding for a moment."""
_STORED = (
    "lock",
    "socket",
    "device-suffix",
    "outbox.db*",
    "disarmed-*",
    "deployed",
    "learning",
    "camera-certificates",
    "web-key",
    "web-password",
)
"""What oddwatch keeps in a state folder, apart from `media`, which looks after its own modes."""


class InUseError(InputError):
    """Another process holds the state folder."""


class State(NamedTuple):
    """An open store, and its one outbox."""

    store: Store
    outbox: Outbox


def reached_key(fingerprint: str) -> str:
    """The setting that is true once an address has worked. Its silence is then an outage, not a typo."""
    return f"#reached/{fingerprint}"


@contextmanager
def open_state(folder: Path, *, visit: bool = False) -> Iterator[State]:
    """Hold `folder`, which no other process can then use.

    A `visit` is a command's short use of it, which neither waits for the folder nor mends the store.
    """
    with ExitStack() as stack:
        with _usable(folder):
            used = (folder / "lock").exists()
            lock = stack.enter_context(open(folder / "lock", "a", opener=_open_private))
            if not _take_lock(lock.fileno(), 0 if visit else _VISIT_S):
                raise InUseError(
                    f"Another oddwatch is using {folder}: stop it, or give this one its own state folder."
                )
        store = stack.enter_context(closing(Store(folder / "outbox.db", expected=used, mend=not visit)))
        yield State(store, Outbox(store))


@contextmanager
def claim_cameras(broker: str, device: str, cameras: Iterable[str]) -> Iterator[None]:
    """Refuse a camera whose topics another of this user's processes has: one would hide the other's death."""
    with ExitStack() as stack:
        # With a state folder of its own, a process may have no home to write in, nor any neighbour.
        with suppress(OSError):
            state_home().mkdir(0o700, parents=True, exist_ok=True)
            claims = stack.enter_context(open(state_home() / "#cameras", "a", opener=_open_private))
            for camera in cameras:
                # Each name locks one byte, far past the end of this empty file.
                digest = hashlib.sha256(json.dumps([broker, device, camera]).encode()).digest()
                try:
                    fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int.from_bytes(digest[:7]))
                except BlockingIOError:
                    raise InputError(
                        f"Another oddwatch already publishes oddwatch/{device}/{camera} at {broker}: "
                        "stop it, or give one of the two cameras another name."
                    ) from None
        yield


def state_home() -> Path:
    """The folder above the default state folders."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "oddwatch"


def default_folder(device: str, camera: str | None) -> Path:
    """The state folder of a camera that was typed or, without one, of a site file."""
    return state_home() / device / (camera or "site")


def default_device(folder: Path) -> str:
    """The host name, and a random suffix kept in `folder`, since many devices share one host name."""
    file = folder / "device-suffix"
    with _usable(folder):
        if not file.exists():
            with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
                draft.write(secrets.token_hex(3))
                draft.flush()
                os.fsync(draft.fileno())
                # A link, unlike a rename, leaves alone the suffix of a process that came first.
                with suppress(FileExistsError):
                    os.link(draft.name, file)
        suffix = file.read_text(errors="replace").strip()
        name = name_from(f"{socket.gethostname().partition('.')[0][:40]}-{suffix}")
        # The host name changes with each container, and the state kept under the last one must follow.
        earlier = [
            path for path in folder.iterdir() if path.name.endswith(f"-{suffix}") and not path.is_symlink()
        ]
        if earlier:
            with suppress(FileExistsError):
                (folder / name).symlink_to(max(earlier, key=os.path.getmtime).name)
    return name


def name_from(text: str) -> str:
    """A name that `check_name` accepts, made from any text."""
    return re.sub(r"[^\w-]+", "-", text)[:_MAX_NAME].strip("-") or "camera"


def check_name(name: str, what: str) -> str:
    """Return `name` if it can be one level of a topic and the name of a folder."""
    if not (name.strip(". ") and name.isprintable() and len(name) <= _MAX_NAME) or set(name) & set("/+#"):
        raise InputError(
            f"The {what} name {name!r} cannot be part of an MQTT topic: "
            f"use 1 to {_MAX_NAME} printable characters, without /, + or #."
        )
    return name


def _take_lock(descriptor: int, wait_s: float) -> bool:
    deadline = time.monotonic() + wait_s
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _restrict(path: Path) -> None:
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


def _make_private(folder: Path) -> None:
    """Close what is stored to other users, and the folder too unless the owner keeps other things in it."""
    stored = {path for pattern in _STORED for path in folder.glob(pattern)}
    for path in *stored, *folder.glob("deployed/**/*"):
        if not path.is_symlink():
            _restrict(path)
    home = state_home()
    if folder.is_relative_to(home):
        for level in folder, *folder.parents:
            if level.is_relative_to(home):
                _restrict(level)
    elif set(folder.iterdir()) <= {*stored, folder / "media"}:
        _restrict(folder)


@contextmanager
def _usable(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _make_private(folder)
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep state in {folder} ({error.strerror}): give a state folder that can be written."
        ) from None
