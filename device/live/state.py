"""Names, and what a device remembers between runs."""

import fcntl
import hashlib
import json
import os
import re
import secrets
import socket
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from oddwatch.device.delivery.outbox import Outbox
from oddwatch.device.owner_only import restrict
from oddwatch.edge.errors import InputError

_MAX_NAME = 60
_STORED = "lock", "device-suffix", "outbox.db*", "deployed", "camera-certificates"
"""What oddwatch keeps in a state folder, apart from `media`, which looks after its own modes."""


class State:
    """A state folder that this process holds. Values are JSON, and live in the outbox's database."""

    def __init__(self, folder: Path, outbox: Outbox) -> None:
        self.folder, self.outbox = folder, outbox

    def recall(self, key: str) -> Any:
        """The value stored under `key`, or None."""
        return json.loads(self.outbox.recall(key) or "null")

    def remember(self, values: Mapping[str, object]) -> bool:
        """Store values in one write, and return whether they reached the disk. Unchanged ones cost none."""
        return self.outbox.remember({key: json.dumps(value) for key, value in values.items()})

    def has_reached(self, fingerprint: str) -> bool:
        """Whether an address has ever worked, so that its silence is an outage, not a typing error."""
        return bool(self.recall(f"#reached/{fingerprint}"))

    def note_reached(self, fingerprint: str) -> None:
        """Remember that an address has worked."""
        self.remember({f"#reached/{fingerprint}": True})


@contextmanager
def open_state(folder: Path) -> Iterator[State]:
    """Hold `folder`, which no other process can then use."""
    with ExitStack() as stack:
        with _usable(folder):
            lock = stack.enter_context(open(folder / "lock", "a", opener=_open_private))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another oddwatch is using {folder}: stop it, or give this one its own state folder."
                ) from None
            outbox = stack.enter_context(Outbox(folder / "outbox.db"))
        yield State(folder, outbox)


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


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _make_private(folder: Path) -> None:
    """Close what is stored to other users, and the folder too unless the owner keeps other things in it."""
    stored = {path for pattern in _STORED for path in folder.glob(pattern)}
    for path in *stored, *folder.glob("deployed/**/*"):
        if not path.is_symlink():
            restrict(path)
    home = state_home()
    if folder.is_relative_to(home):
        for level in folder, *folder.parents:
            if level.is_relative_to(home):
                restrict(level)
    elif set(folder.iterdir()) <= {*stored, folder / "media"}:
        restrict(folder)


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
