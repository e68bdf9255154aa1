"""The folder of snapshots and clips, kept under a quota."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oddwatch.device.messages import Message

_OURS = re.compile(r"oddwatch-\d{8}T\d{6}Z-[0-9a-f]{16}\.(jpg|mp4|mkv)")


def file_stem(message: Message) -> str:
    """The name that an incident's files share: its time in UTC, and its id."""
    return f"oddwatch-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(message['time']))}-{message['id']}"


class MediaFiles:
    """Makes private files in `folder`/<camera>, and deletes the oldest. It is for one thread only.

    Files under other names are neither counted nor touched.
    """

    def __init__(self, folder: Path, quota_bytes: float) -> None:
        self._folder = folder
        self._quota_bytes = quota_bytes
        self._open: set[Path] = set()
        found = []
        for path in folder.glob("*/oddwatch-*"):
            with suppress(OSError):
                if _OURS.fullmatch(path.name) and path.is_file():
                    found.append((path, path.stat()))
        # Kept in order of age from here on, whatever the clock does.
        self._sizes = {
            path: stat.st_size for path, stat in sorted(found, key=lambda item: item[1].st_mtime_ns)
        }
        self._used = sum(self._sizes.values())

    @contextmanager
    def create(self, camera: str, name: str) -> Iterator[Path]:
        """Make an empty file, which is safe from the quota until the `with` ends."""
        path = self._folder / camera / name
        for folder in self._folder, path.parent:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        self._open.add(path)
        self._sizes[path] = 0
        try:
            yield path
        finally:
            self._finish(path)

    def reserve(self, path: Path, more_bytes: int) -> None:
        """Make room for an open file to grow. Raise OSError, deleting nothing, if that cannot be done."""
        if self._used + more_bytes > self._quota_bytes:
            if sum(self._sizes[held] for held in self._open) + more_bytes > self._quota_bytes:
                raise OSError(errno.EDQUOT, "the quota is too small")
            while self._used + more_bytes > self._quota_bytes:
                oldest = next(old for old in self._sizes if old not in self._open)
                self._used -= self._sizes.pop(oldest)
                oldest.unlink(missing_ok=True)
        self._sizes[path] += more_bytes
        self._used += more_bytes

    def _finish(self, path: Path) -> None:
        """Put a file on disk and count its true size. An empty one is removed."""
        self._open.remove(path)
        self._used -= self._sizes.pop(path)
        with suppress(FileNotFoundError), path.open("rb") as file:
            if size := os.fstat(file.fileno()).st_size:
                self._sizes[path] = size
                self._used += size
                os.fsync(file.fileno())
            else:
                path.unlink()
