"""The database file: its rows, their checksums, and what can be read after damage.

It has a rollback journal, so all that is committed is in one file. SQLite takes a damaged write-ahead log
for one that a crash cut short, and drops its transactions without a word.
"""

import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddwatch.edge.verdicts import Verdict
from oddwatch.export.atomic import sync_folder

FORMAT = 2
"""Stored as SQLite's `user_version`. Every later release must open every earlier format."""
APPLICATION_ID = int.from_bytes(b"odd2")
FAILURES = sqlite3.Error, OSError, ValueError, MemoryError
"""A damaged file also gives error texts that are not UTF-8, and lengths that cannot be allocated."""
TOTAL = "#total"
"""The setting that holds the sum of the current rows' checksums, which reveals a row that is missing."""

_LISTED = """number, camera, json_extract(message, '$.kind'), coalesce(json_extract(message, '$.group'), id),
    json_extract(message, '$.start_time') FROM incidents"""
"""What incidents are searched by. `listing` holds it in little room, and is made from them alone."""
_SCHEMA = f"""
PRAGMA page_size = 4096;
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT, checksum INTEGER) WITHOUT ROWID;
CREATE TABLE outbox (number INTEGER PRIMARY KEY, topic TEXT, payload BLOB, aside INTEGER, checksum INTEGER);
CREATE TABLE incidents (
    number INTEGER PRIMARY KEY, id TEXT, camera TEXT, open INTEGER, message TEXT, checksum INTEGER
);
CREATE INDEX open_incidents ON incidents (number) WHERE open;
CREATE INDEX incident_ids ON incidents (id);
CREATE TABLE traces (number INTEGER PRIMARY KEY, content BLOB, checksum INTEGER);
CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY, id TEXT, camera TEXT, verdict TEXT, message TEXT, trace BLOB, checksum INTEGER
);
CREATE TABLE listing (number INTEGER PRIMARY KEY, camera TEXT, kind TEXT, group_id TEXT, start_time REAL);
CREATE INDEX listed_groups ON listing (group_id);
CREATE TRIGGER list AFTER INSERT ON incidents BEGIN
    REPLACE INTO listing SELECT {_LISTED} WHERE number = new.number
    EXCEPT SELECT * FROM listing WHERE number = new.number;
END;
CREATE TRIGGER unlist AFTER DELETE ON incidents BEGIN DELETE FROM listing WHERE number = old.number; END;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(slots=True)
class Setting:
    """A value, as JSON."""

    key: str
    value: str


@dataclass(slots=True)
class Entry:
    """A message in the outbox. `number` rises in the order of sending."""

    number: int
    topic: str
    payload: bytes
    aside: bool = False


@dataclass(slots=True)
class Incident:
    """An incident with its latest message, as JSON. `number` rises in the order of opening."""

    number: int
    id: str
    camera: str
    open: bool
    message: str


@dataclass(slots=True)
class StoredTrace:
    """The latest trace of the incident with this `number`."""

    number: int
    content: bytes


@dataclass(slots=True)
class StoredVerdict:
    """A verdict, with its own copy of the incident's message and trace. `number` rises with each new one."""

    number: int
    id: str
    camera: str
    verdict: Verdict
    message: str
    trace: bytes


Row = Setting | Entry | Incident | StoredTrace | StoredVerdict
TABLES: dict[type[Row], str] = {
    Setting: "settings",
    Entry: "outbox",
    Incident: "incidents",
    StoredTrace: "traces",
    StoredVerdict: "verdicts",
}
Changes = Mapping[tuple[type[Row], str | int], Row | None]
"""New rows by their kind and key. None deletes one."""


def columns(row: Row) -> list[Any]:
    """The values as SQLite returns them. The first is the key."""
    values = (getattr(row, name) for name in row.__slots__)
    return [int(value) if isinstance(value, bool) else value for value in values]


def checksum(row: Row) -> int:
    """Covers every value, and its type."""
    return zlib.crc32(ascii(columns(row)).encode())


def is_current(row: Row) -> bool:
    """Whether the running service needs this row. The others are traces, and incidents that have ended."""
    return row.open if isinstance(row, Incident) else not isinstance(row, StoredTrace)


def is_damage(error: Exception) -> bool:
    """Whether `error` blames the file's contents, rather than the disk or another process."""
    disk = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY
    return not isinstance(error, OSError) and getattr(error, "sqlite_errorcode", 0) & 0xFF not in disk


def connect(path: Path | str, *pragmas: str) -> sqlite3.Connection:
    """A connection for any thread, on which spoiled text is no error."""
    db = sqlite3.connect(path, timeout=1, check_same_thread=False)
    db.text_factory = lambda text: text.decode(errors="replace")
    try:
        for pragma in pragmas:
            db.execute(f"PRAGMA {pragma}").fetchall()
    except BaseException:
        db.close()
        raise
    return db


def connect_to_write(path: Path) -> sqlite3.Connection:
    """A connection whose commits outlast a power cut. It also folds in the log of a format 1 file."""
    return connect(path, "journal_mode = TRUNCATE", "synchronous = FULL", "secure_delete = FAST")


def select(
    db: sqlite3.Connection, kind: type[Row], clause: str = "", arguments: Sequence[object] = ()
) -> Iterator[Any]:
    """Yield rows, and raise at the first that is damaged."""
    names = ", ".join(kind.__slots__)
    for *values, stored in db.execute(f"SELECT {names}, checksum FROM {TABLES[kind]} {clause}", arguments):
        if checksum(row := kind(*values)) != stored:
            raise ValueError("a row does not match its checksum")
        yield row


def checked_page(db: sqlite3.Connection, before: int, size: int) -> list[Incident]:
    """Return the incidents before a number, newest first. Raise if they or what goes with them is damaged."""
    page = list(select(db, Incident, "WHERE number < ? ORDER BY number DESC LIMIT ?", [before, size]))
    if not page:
        check_structure(db)  # A row that is missing has no checksum to fail.
        return page
    list(select(db, StoredTrace, "WHERE number BETWEEN ? AND ?", [page[-1].number, page[0].number]))
    by_id = "SELECT 1 FROM incidents INDEXED BY incident_ids WHERE id = ? AND number = ?"
    if not all(db.execute(by_id, [row.id, row.number]).fetchall() for row in page):
        raise ValueError("an incident cannot be found by its id")
    unlisted = f"""
        SELECT 1 FROM (SELECT {_LISTED} WHERE number BETWEEN ?1 AND ?2
        EXCEPT SELECT * FROM listing WHERE number BETWEEN ?1 AND ?2 AND EXISTS (
            SELECT 1 FROM listing AS by_group INDEXED BY listed_groups
            WHERE group_id = listing.group_id AND number = listing.number))"""
    if db.execute(unlisted, [page[-1].number, page[0].number]).fetchall():
        raise ValueError("an incident cannot be found by its group, kind or time")
    return page


def check_structure(db: sqlite3.Connection) -> None:
    """Read the whole file, and raise if SQLite finds a fault."""
    if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise ValueError("its structure is broken")


def commit(db: sqlite3.Connection, changes: Changes, total: int) -> None:
    """Make all the changes durably, or none."""
    with db:
        for (kind, key), row in {**changes, (Setting, TOTAL): Setting(TOTAL, str(total))}.items():
            if row is None:
                db.execute(f"DELETE FROM {TABLES[kind]} WHERE {kind.__slots__[0]} = ?", [key])
            else:
                _insert(db, row)


def replace(path: Path, rows: Iterable[Row], changes: Changes, total: int, *, damaged: bool) -> None:
    """Put a new file in the place of `path`, in one step. A `damaged` one is kept beside it."""
    draft = Path(f"{path}.new")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(0o600)  # SQLite gives a journal its file's mode.
        with closing(connect(draft, "journal_mode = MEMORY", "synchronous = FULL")) as db:
            db.executescript(_SCHEMA)
            for row in rows:
                _insert(db, row)
            commit(db, changes, total)
        if damaged:
            with suppress(OSError):
                os.link(path, f"{path}.damaged-{secrets.token_hex(3)}")
        elif path.exists():
            connect_to_write(path).close()
        for suffix in "-wal", "-journal":  # SQLite would apply either to the new file.
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def rescue(path: Path) -> Iterator[Row]:
    """Yield the rows of a damaged file that match their checksums, some more than once."""
    with closing(connect(":memory:")) as db:
        db.executescript(_SCHEMA)
        # The first page is the same in every file, so a new one mends it. A length of 0 means "measure it".
        image = bytearray(db.serialize()[:4096])
        image[28:32] = bytes(4)
        with suppress(FileNotFoundError):
            image += memoryview(path.read_bytes())[4096:]
        db.deserialize(image)
        db.execute("PRAGMA writable_schema = ON")  # Lets a file be read that was cut short.
        for kind, table in TABLES.items():
            for *values, stored in scan(db, table):
                if checksum(row := kind(*values)) == stored:
                    yield row


def scan(db: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """Yield the rows before a damaged place, then those after it."""
    for order in "ASC", "DESC":
        # Python reads one row ahead, and an error takes that row with it. So ask for each twice.
        query = f"SELECT {table}.* FROM {table} CROSS JOIN (VALUES (1), (2)) ORDER BY 1 {order}"
        try:
            yield from db.execute(query)
            return
        except FAILURES as error:
            if not is_damage(error):
                raise


def _insert(db: sqlite3.Connection, row: Row) -> None:
    values = [*columns(row), checksum(row)]
    db.execute(f"REPLACE INTO {TABLES[type(row)]} VALUES ({', '.join('?' * len(values))})", values)
