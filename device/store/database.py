"""The open store, which goes on from memory while the disk fails."""

import json
import logging
import math
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from oddwatch.device.store import file
from oddwatch.device.store.file import Incident, Row, Setting, StoredVerdict
from oddwatch.device.store.loading import load
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

RETRY_S = 5.0
DAMAGED = "#damaged"
"""A setting that is true once others may have been lost, until the service has dealt with that."""


class Store:
    """Holds the current rows in memory, and the file follows. Any thread may use it.

    `expected` says that the folder has been used, so that a missing file is no first start. Without `mend`,
    a file that would have to be rebuilt or converted is refused, and left as it is.
    """

    def __init__(self, path: Path, *, expected: bool = False, mend: bool = True) -> None:
        try:
            contents = load(path, expected)
        except (sqlite3.Error, OSError) as error:
            # Going on without the file would forget what it holds.
            raise InputError(f"Cannot read {path} ({error}): check its owner and the disk.") from None
        self.path, self.last_incident, self._mend = path, contents.last_incident, mend
        if not (mend or contents.usable):
            raise self._needs_mending(contents.damage)
        self.lock = threading.RLock()
        self.rows: dict[type[Row], OrderedDict[Any, Any]] = {kind: OrderedDict() for kind in file.TABLES}
        """The current rows by kind and key, oldest first. Read them under `lock`."""
        self.sync_failed = False
        """Whether a write that failed may be on the disk all the same."""
        self.incident_changes = 0
        """Rises whenever an incident or a verdict changes."""
        self._db: sqlite3.Connection | None = None
        self._usable, self._damaged = contents.usable, False
        self._unsaved: dict[tuple[type[Row], str | int], Row | None] = {}
        self._total, self._retry_at = 0, -math.inf
        for row in contents.rows:
            self.add(row)
        self._unsaved.clear()
        if contents.damage:
            self._note_damage(contents.damage, complete=contents.complete)
        self.flush()

    def get(self, key: str) -> Any:
        """A setting's value, or None."""
        row = self.rows[Setting].get(key)
        return row and json.loads(row.value)

    def names(self) -> list[str]:
        """The settings that have a value."""
        with self.lock:
            return list(self.rows[Setting])

    def set(self, values: Mapping[str, object]) -> bool:
        """Store settings in one write, and return whether they reached the disk. None removes one."""
        with self.lock:
            for key, value in values.items():
                if value is not None:
                    self.add(Setting(key, json.dumps(value)))
                elif key in self.rows[Setting]:
                    self.remove(Setting, key)
            return self.flush()

    def add(self, row: Row) -> None:
        """Add or replace a row. The file follows at the next `flush`."""
        self._change(type(row), file.columns(row)[0], row)

    def remove(self, kind: type[Row], key: str | int) -> None:
        """Remove a row. The file follows at the next `flush`."""
        self._change(kind, key, None)

    def write(self, rows: Sequence[Row], *, or_keep: bool) -> bool:
        """Store rows in one write, and return whether they were taken.

        If the disk fails, `or_keep` takes them into memory, to be written later. Otherwise nothing changes.
        """
        with self.lock:
            keys = [(type(row), file.columns(row)[0]) for row in rows]
            before = [(kind, key, self.rows[kind].get(key)) for kind, key in keys]
            for row in rows:
                self.add(row)
            if self.flush() or or_keep:
                return True
            for change in before:
                self._change(*change)
            return False

    def flush(self) -> bool:
        """Write what has changed, if anything. Return whether the file is up to date."""
        with self.lock:
            if self._usable and not self._unsaved:
                return True
            if time.monotonic() < self._retry_at:
                return False
            try:
                self._commit()
            except file.FAILURES as error:
                if self._retry_at < 0:
                    log.error("Cannot write %s (%s); keeping messages in memory.", self.path, error)
                self.sync_failed |= "FSYNC" in getattr(error, "sqlite_errorname", "")
                self._retry_at = time.monotonic() + RETRY_S
                return False
            if self._retry_at > 0:
                log.info("Storing messages in %s again.", self.path)
            self._unsaved.clear()
            self._retry_at, self.sync_failed = -math.inf, False
            return True

    def history(self, size: int = 1000) -> Iterator[list[Incident]]:
        """Yield the incidents on the disk, newest first, `size` at a time. Damage is logged and mended."""
        before = self.last_incident + 1
        try:
            while page := self.read(partial(file.checked_page, before=before, size=size)):
                yield page
                before = page[-1].number
        except InputError as error:
            log.error("%s", error)

    def select(self, kind: type[Row], clause: str, *arguments: object) -> list[Any]:
        """Read rows from the disk, mending any damage. Raise InputError if the disk fails."""
        return self.read(lambda db: list(file.select(db, kind, clause, arguments)))

    def read(self, query: Callable[[sqlite3.Connection], list[Any]]) -> list[Any]:
        """Like `select`, for any query. It holds `lock`, for which cameras wait, so keep it short."""
        with self.lock:
            cause = "it cannot be written"
            for _ in range(2):
                if not self.flush():
                    break
                try:
                    return query(self._connected())
                except file.FAILURES as error:
                    cause = str(error)
                    if not file.is_damage(error):
                        break
                    if not self._mend:
                        raise self._needs_mending(cause) from None
                    self._note_damage(cause)
            raise InputError(f"Cannot use {self.path} ({cause}): check that the disk works and has room.")

    def close(self) -> None:
        """Write what is left, and let go of the file."""
        with self.lock:
            self._retry_at = min(self._retry_at, 1)
            if not self.flush():
                log.error("What happened since %s could last be written is not stored.", self.path)
            self._retry_at = math.inf
            self._disconnect()

    def _change(self, kind: type[Row], key: str | int, row: Row | None) -> None:
        with self.lock:
            rows = self.rows[kind]
            if row is not None and row == rows.get(key):
                return
            self._unsaved[kind, key] = row
            self.incident_changes += kind in (Incident, StoredVerdict)
            if key in rows:
                self._total -= file.checksum(rows[key])
            if row is not None and file.is_current(row):
                rows[key] = row
                self._total += file.checksum(row)
            else:
                rows.pop(key, None)

    def _needs_mending(self, damage: str) -> InputError:
        fault = f"is damaged ({damage})" if damage else "is from an earlier release"
        return InputError(f"{self.path} {fault}: start `oddwatch run` with that folder, which rebuilds it.")

    def _commit(self) -> None:
        if self._usable:
            try:
                return file.commit(self._connected(), self._unsaved, self._total)
            except file.FAILURES as error:
                if not file.is_damage(error):
                    raise
                self._note_damage(str(error))
        ended = (row for row in file.rescue(self.path) if not file.is_current(row)) if self._damaged else ()
        rows = chain(ended, *(table.values() for table in self.rows.values()))
        file.replace(self.path, rows, self._unsaved, self._total, damaged=self._damaged)
        self._usable, self._damaged = True, False

    def _note_damage(self, cause: str, *, complete: bool = True) -> None:
        self._disconnect()
        self._usable, self._damaged = False, True
        lost = "Incidents that have ended" if complete else "Other messages, incidents, verdicts and settings"
        log.error(
            "%s is damaged (%s), and is being rebuilt. %d waiting messages were rescued. %s may be lost.",
            *(self.path, cause, len(self.rows[file.Entry]), lost),
        )
        if not complete:
            self.add(Setting(DAMAGED, "true"))
            # A count may be older than what was sent, so every camera starts a new epoch.
            for key in self.names():
                if key.endswith("/count"):
                    self.remove(Setting, key)

    def _connected(self) -> sqlite3.Connection:
        self._db = self._db or file.connect_to_write(self.path)
        return self._db

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db = None
