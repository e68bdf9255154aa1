"""Files that appear whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oddwatch.edge.errors import InputError


def check_writable(path: Path) -> None:
    """Raise now the InputError that `replacing` would raise after long work."""
    with _explained(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a device; give the name of a file")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is on disk. On any error `path` is untouched.

    It keeps the permissions of the file that it replaces. A new `private` one is for its owner alone.
    """
    check_writable(path)
    target = path.resolve()
    draft = target.with_name(f".oddwatch-{secrets.token_hex(8)}.tmp")
    with _explained(path):
        try:
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            with draft.open("wb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(target.parent)


def sync_folder(path: Path) -> None:
    """A rename survives a power cut only once its folder is on disk too."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_whole(path: Path, content: bytes | memoryview, *, private: bool = False) -> None:
    """Make `content` the file at `path`, as `replacing` does."""
    with replacing(path, private=private) as file:
        file.write(content)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # Comes from a closed stdout, never from a file.
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; choose a folder that exists, is writable and has room"
        ) from error
