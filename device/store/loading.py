"""Reading the database at start-up, in either format, whole or damaged."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oddwatch.device.store import file
from oddwatch.device.store.file import Entry, Incident, Row, Setting, StoredVerdict
from oddwatch.edge.errors import InputError

_FORMAT_1_KEY = re.compile(r"#(reached|others)/.+|[^/]+/(ledger|controls|dropped|sent-snapshots|weights/\w+)")


@dataclass
class Contents:
    """The current rows of a file, and how they were found."""

    rows: list[Row] = field(default_factory=list)
    last_incident: int = 0
    usable: bool = False
    """Whether the file can be written to as it is."""
    damage: str = ""
    complete: bool = True
    """Whether no current row is missing."""


def load(path: Path, expected: bool) -> Contents:
    """Read what can be read. A missing file is damage if it is `expected`."""
    if not path.exists():
        return Contents(damage="it is missing", complete=False) if expected else Contents()
    try:
        # An exclusive lock needs no shared-memory file for format 1's log, and so no room on the disk.
        with closing(file.connect(path, "locking_mode = EXCLUSIVE", "writable_schema = ON")) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (application,) = db.execute("PRAGMA application_id").fetchone()
            flipped = application == file.APPLICATION_ID and (version ^ file.FORMAT).bit_count() == 1
            if version > file.FORMAT and not flipped:
                raise InputError(f"{path} was written by a newer oddwatch: upgrade, or move the file away.")
            if version == 1:
                return _load_format_1(db, path)
            if version != file.FORMAT:
                raise ValueError("it is empty, or its header is wrong")
            rows = [*file.select(db, Setting), *file.select(db, Entry), *file.select(db, StoredVerdict)]
            rows += file.select(db, Incident, "WHERE open")
            rows += file.select(db, Incident, "ORDER BY number DESC LIMIT 1")
        contents = _gather(iter(rows))
        contents.usable, contents.damage = contents.complete, "" if contents.complete else "rows are missing"
    except file.FAILURES as error:
        if isinstance(error, InputError) or not file.is_damage(error):
            raise
        contents = _gather(file.rescue(path))
        contents.damage = _describe(error)
    return contents


def _describe(error: Exception) -> str:
    return ascii(str(error))[1:-1][:100]  # SQLite may quote the damaged bytes.


def _gather(rows: Iterator[Row]) -> Contents:
    current, last_incident = {}, 0
    for row in rows:
        if isinstance(row, Incident):
            last_incident = max(last_incident, row.number)
        if file.is_current(row):
            current[file.TABLES[type(row)], file.columns(row)[0]] = row
    stated = current.pop(("settings", file.TOTAL), None)
    complete = stated == Setting(file.TOTAL, str(sum(map(file.checksum, current.values()))))
    return Contents([current[key] for key in sorted(current)], last_incident, complete=complete)


def _load_format_1(db: sqlite3.Connection, path: Path) -> Contents:
    """Format 1 has no checksums, so damage shows only where it breaks the structure or the JSON."""
    contents = Contents()
    for table, convert in ("messages", _convert_message), ("memory", _convert_value):
        for values in sorted(set(file.scan(db, table)), key=lambda values: str(values[0]).zfill(20)):
            try:
                convert(contents, *values)
            except (ValueError, LookupError, TypeError, AttributeError):
                contents.damage = "a row is garbled"
    try:
        db.execute("SELECT number, topic, payload, aside, key, value FROM messages, memory LIMIT 0")
        file.check_structure(db)
        _check_log(db, path)
    except file.FAILURES as error:
        if file.is_damage(error):
            contents.damage = _describe(error)
    contents.complete = not contents.damage
    return contents


def _convert_message(contents: Contents, number: int, topic: str, payload: bytes, aside: int) -> None:
    if json.loads(payload)["schema"] != 1 or not topic.endswith("/events") or set(topic) & set("+#"):
        raise ValueError(topic)
    contents.rows.append(Entry(number, topic, bytes(payload), bool(aside)))


def _convert_value(contents: Contents, key: str, text: str) -> None:
    value: Any = text if key.startswith("#others/") else json.loads(text)
    camera, _, name = key.partition("/")
    if not _FORMAT_1_KEY.fullmatch(key):
        raise ValueError(key)
    if name == "controls":
        from oddwatch.edge.settings import Settings

        Settings(sensitivity=value["sensitivity"])
        value = {part: value[part] for part in ("armed", "sensitivity", "configured")}
    elif name == "ledger":
        for message in value["open"].values():
            contents.last_incident += 1
            text = json.dumps(message | {"time": float(message["time"])}, allow_nan=False)
            contents.rows.append(Incident(contents.last_incident, message["id"], camera, True, text))
        key, value = f"{camera}/count", [value["epoch"], int(value["seq"])]
    contents.rows.append(Setting(key, json.dumps(value)))


def _check_log(db: sqlite3.Connection, path: Path) -> None:
    """Raise if the write-ahead log holds a commit past the point where SQLite stopped reading it."""
    log = Path(f"{path}-wal").read_bytes()
    _, accepted, _ = db.execute("PRAGMA wal_checkpoint").fetchone()
    # After the log's 32 bytes, each page of 1024 has 24: at 4 a length if it commits, at 8 the log's salt.
    heads = [log[start : start + 24] for start in range(32, len(log), 24 + 1024)]
    ignored = (any(head[4:8]) and head[8:16] == log[16:24] for head in heads[accepted:])
    if heads and (not accepted or any(ignored)):
        raise ValueError("a part of its log cannot be read")
