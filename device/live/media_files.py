"""The folder of snapshots and clips, kept under a quota."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oddwatch.device.messages import Message

SNAPSHOT, CLIPS = ".jpg", (".mp4", ".mkv")
USUAL, SHARED, COPY, DRAFT = ".usual.jpg", ".shared", ".web.mp4", ".web.part"
"""For the web page: the view before, a note of whose clip an incident is in, and a clip's playable copy."""
CLEAR = ".clear.jpg"
"""Also for the page: a later picture of what was only coming into view in its snapshot."""

_ENDINGS = "|".join(map(re.escape, [SNAPSHOT, CLEAR, *CLIPS, USUAL, SHARED, COPY, DRAFT]))
_OURS = re.compile(rf"oddwatch-\d{{8}}T\d{{6}}Z-[0-9a-f]{{16}}({_ENDINGS})")


def file_stem(message: Message) -> str:
    """The name that an incident's files share: its time in UTC, and its id."""
    return f"oddwatch-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(message['time']))}-{message['id']}"


class MediaFiles:
    """Makes private files in `folder`/<camera>, and deletes the oldest.

    Files under other names are neither counted nor touched. Any thread may call `find` and `is_open`,
    and only one the rest.
    """

    def __init__(self, folder: Path, quota_bytes: float) -> None:
        self._folder = folder
        self._quota_bytes = quota_bytes
        self._open: set[Path] = set()
        self._held: set[Path] = set()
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
        self._by_id = {_id_and_ending(path): path for path in self._sizes}
        self.changes = 0
        """Rises whenever a file is begun, finished or removed."""
        for path in [path for path in self._sizes if path.name.endswith(DRAFT)]:
            with suppress(OSError):
                self.discard(path)

    def find(self, identity: str, ending: str) -> Path | None:
        """The incident's file of that kind, even if it is still being written."""
        return self._by_id.get(identity + ending)

    def is_open(self, path: Path) -> bool:
        """Whether the file is still being written."""
        return path in self._open

    @contextmanager
    def create(self, camera: str, name: str) -> Iterator[Path]:
        """Make an empty file, which is safe from the quota until the `with` ends."""
        path = self._folder / camera / name
        for folder in self._folder, path.parent:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        self._open.add(path)
        self._enter(path, 0)
        try:
            yield path
        finally:
            self._finish(path)

    @contextmanager
    def hold(self, path: Path) -> Iterator[None]:
        """Keep a finished file safe from the quota until the `with` ends."""
        self._held.add(path)
        try:
            yield
        finally:
            self._held.remove(path)

    def reserve(self, path: Path, more_bytes: int) -> None:
        """Make room for an open file to grow. Raise OSError, deleting nothing, if that cannot be done."""
        if self._used + more_bytes > self._quota_bytes:
            safe = self._open | self._held
            if sum(self._sizes.get(each, 0) for each in safe) + more_bytes > self._quota_bytes:
                raise OSError(errno.EDQUOT, "the quota is too small")
            while self._used + more_bytes > self._quota_bytes:
                self.discard(next(old for old in self._sizes if old not in safe))
        self._sizes[path] += more_bytes
        self._used += more_bytes

    def append(self, path: Path, content: bytes) -> None:
        """Add to an open file, making room first."""
        self.reserve(path, len(content))
        with path.open("ab") as file:
            file.write(content)

    def save(self, camera: str, name: str, content: bytes) -> None:
        """Make a whole file, or none."""
        with self.create(camera, name) as path:
            try:
                self.append(path, content)
            except OSError:
                path.unlink()
                raise

    def rename(self, path: Path, to: Path) -> None:
        """Give a finished file another name."""
        path.replace(to)
        self._leave(to)
        self._enter(to, self._leave(path))

    def discard(self, path: Path) -> None:
        """Delete a finished file, if it is there."""
        self._leave(path)
        path.unlink(missing_ok=True)

    def _finish(self, path: Path) -> None:
        """Put a file on disk and count its true size. An empty one is removed."""
        size = 0
        try:
            with suppress(FileNotFoundError), path.open("rb") as file:
                if size := os.fstat(file.fileno()).st_size:
                    os.fsync(file.fileno())
        finally:
            self._used -= self._sizes.pop(path)
            self._open.remove(path)
            self._enter(path, size)
        if not size:
            self.discard(path)

    def _enter(self, path: Path, size: int) -> None:
        self._sizes[path], self._by_id[_id_and_ending(path)] = size, path
        self._used += size
        self.changes += 1

    def _leave(self, path: Path) -> int:
        size = self._sizes.pop(path, 0)
        self._by_id.pop(_id_and_ending(path), None)
        self._used -= size
        self.changes += 1
        return size


def _id_and_ending(path: Path) -> str:
    return path.name.rpartition("-")[2]
