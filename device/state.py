"""Names, and what a camera remembers between runs."""

import fcntl
import logging
import os
import re
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

_MAX_NAME = 60


class Memory(BaseModel):
    """The contents of `camera.json`."""

    epoch: str | None = None
    seq: int = 0
    reached: list[str] = []
    """Fingerprints of the camera and broker addresses that have worked."""


class CameraState:
    """A state folder that this process holds."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "camera.json"
        try:
            self.memory = Memory.model_validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            self.memory = Memory()
        # Until `save_count`, the file holds no count. A crash then starts a new epoch and repeats no `seq`.
        self._write(Memory(reached=self.memory.reached))

    def note_reached(self, fingerprint: str) -> None:
        """Remember that an address has worked, so that its silence is an outage, not a typing error."""
        if fingerprint not in self.memory.reached:
            self.memory.reached = [*self.memory.reached[-15:], fingerprint]
            self._try_write(Memory(reached=self.memory.reached))

    def save_count(self, epoch: str, seq: int) -> None:
        """Store the number of the last message, when no more will follow."""
        self._try_write(Memory(epoch=epoch, seq=seq, reached=self.memory.reached))

    def _try_write(self, memory: Memory) -> None:
        try:
            self._write(memory)
        except OSError as error:
            log.warning("Cannot write %s (%s).", self._file, error.strerror)

    def _write(self, memory: Memory) -> None:
        draft = self._file.with_suffix(".new")
        with draft.open("w") as file:
            file.write(memory.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)


@contextmanager
def open_state(folder: Path) -> Iterator[CameraState]:
    """Hold `folder`, which no other process can then use."""
    with ExitStack() as stack:
        with _usable(folder):
            lock = stack.enter_context((folder / "lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another oddwatch is using {folder}: "
                    "stop it, or give this one its own --camera and --state."
                ) from None
            state = CameraState(folder)
        yield state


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
    return name_from(f"{socket.gethostname().partition('.')[0][:40]}-{suffix}")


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


@contextmanager
def _usable(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep state in {folder} ({error.strerror}): give --state a folder that can be written."
        ) from None
