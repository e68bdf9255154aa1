"""The outbox's SQLite file."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oddwatch.edge.errors import InputError

FORMAT = 1
"""Stored as SQLite's `user_version`. Every later release must open every earlier format."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE messages (
    number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL, aside INTEGER NOT NULL
);
CREATE TABLE memory (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(slots=True, eq=False)
class Entry:
    """A message in the outbox. `number` rises in the order of sending."""

    number: int
    topic: str
    payload: bytes
    aside: bool = False


def is_damage(error: Exception) -> bool:
    """Whether `error` blames the file's contents rather than the disk."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    blamed = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
    return not isinstance(error, OSError) and code in blamed


def move_aside(path: Path) -> Path:
    """Rename a damaged file and its log, and return the new name."""
    target = path.with_name(f"{path.name}.damaged-{secrets.token_hex(3)}")
    for suffix in "-wal", "":
        if (part := Path(f"{path}{suffix}")).exists():
            part.rename(f"{target}{suffix}")
    return target


class OutboxFile:
    """An open file, which no other process can use meanwhile."""

    def __init__(self, path: Path) -> None:
        # SQLite gives its log the file's mode. Opening a file that exists would drop this process's lock.
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            # An exclusive log needs no shared-memory file, so it can be opened on a full disk.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise InputError(f"{path} was written by a newer oddwatch: upgrade, or move the file away.")
            if version == 0:
                self._db.execute("PRAGMA page_size = 1024")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if version == 0:
                self._db.executescript(_SCHEMA)
        except BaseException:
            self._db.close()
            raise

    def entries(self) -> Iterator[Entry]:
        """The messages, oldest first."""
        query = "SELECT number, topic, CAST(payload AS BLOB), aside FROM messages ORDER BY number"
        for number, topic, payload, aside in self._db.execute(query):
            if not (isinstance(topic, str) and topic and payload is not None) or set(topic) & set("+#"):
                raise sqlite3.DatabaseError("a message is garbled")
            yield Entry(number, topic, payload, bool(aside))

    def values(self) -> dict[str, str]:
        """What was remembered."""
        return dict(self._db.execute("SELECT key, value FROM memory"))

    def write(self, gone: Iterable[int], entries: Iterable[Entry], values: Mapping[str, str | None]) -> None:
        """Make all the changes durably, or none."""
        with self._db:
            many = self._db.executemany
            many("DELETE FROM messages WHERE number = ?", ((number,) for number in gone))
            many(
                "REPLACE INTO messages VALUES (?, ?, ?, ?)",
                ((entry.number, entry.topic, entry.payload, entry.aside) for entry in entries),
            )
            many("DELETE FROM memory WHERE key = ?", ((key,) for key in values if values[key] is None))
            many("REPLACE INTO memory VALUES (?, ?)", (row for row in values.items() if row[1] is not None))

    def close(self) -> None:
        """Let go of the file."""
        self._db.close()
