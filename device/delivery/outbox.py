"""Messages that the broker has yet to acknowledge, and the values that must be stored with them."""

import logging
import math
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Self

from oddwatch.device.delivery.outbox_file import Entry, OutboxFile, is_damage, move_aside
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

MAX_MESSAGES = 100_000
MAX_BYTES = 64_000_000
"""Past either bound, the oldest messages are dropped and counted."""

Changes = Mapping[str, str | None]
"""Values to remember. None forgets the key."""

_RETRY_S = 5.0
_DROPPED = "outbox/dropped"
_FAILURES = sqlite3.Error, OSError, UnicodeError


def as_bytes(payload: str | bytes) -> bytes:
    """Text as UTF-8."""
    return payload.encode() if isinstance(payload, str) else payload


class Outbox:
    """A thread-safe queue and key-value store, kept at `path`, or with None in memory alone.

    Memory holds all of it and the file follows, so a disk that fails while running stops nothing.
    """

    def __init__(self, path: Path | None) -> None:
        self.storing = True
        """False while the disk is full or failing."""
        self.damaged_file: Path | None = None
        """Where a corrupt file was moved to."""
        self.on_put: Callable[[], None] = lambda: None
        """Wakes the publisher, which sets it."""
        self._path = path
        self._file: OutboxFile | None = None
        self._lock = threading.RLock()
        self._entries: OrderedDict[int, Entry] = OrderedDict()
        self._values: dict[str, str] = {}
        self._bytes = self._aside = self._last_number = 0
        self._gone: set[int] = set()
        self._unsaved: dict[int, Entry] = {}
        self._unsaved_values: dict[str, str | None] = {}
        self._renumbered: set[str] = set()
        self._retry_at = -math.inf
        if path is not None:
            self._load(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def backlog(self) -> int:
        """Messages waiting for an acknowledgement, apart from those set aside."""
        with self._lock:
            return len(self._entries) - self._aside

    @property
    def set_aside(self) -> int:
        """Messages that the broker would not take, which are kept and tried again."""
        return self._aside

    @property
    def dropped(self) -> int:
        """Messages lost to the bounds, over the life of the file."""
        return int(self._values.get(_DROPPED, 0))

    def put(
        self,
        topic: str,
        payload: str | bytes,
        remember: Changes | None = None,
        *,
        renumber: Callable[[], tuple[str | bytes, Changes]] | None = None,
    ) -> None:
        """Store a message and `remember` in one durable transaction, then hand the message to the publisher.

        If the disk fails, the message is sent from memory. A crash would then bring back an older count, and
        its `seq` would be used twice. So whoever numbers messages must pass `renumber`, which draws a new
        epoch and returns this message's payload and `remember` again, as `seq` 1 of that epoch. It is called
        from within `put`, for the first message on each topic that cannot be stored.
        """
        with self._lock:
            self._last_number += 1
            entry = Entry(self._last_number, topic, as_bytes(payload))
            self._add(entry)
            self._unsaved[entry.number] = entry
            self._change(remember or {})
            self._keep_bounds()
            if not self.flush() and renumber is not None and topic not in self._renumbered:
                self._renumbered.add(topic)
                payload, remember = renumber()
                self._bytes += len(as_bytes(payload)) - len(entry.payload)
                entry.payload = as_bytes(payload)
                self._change(remember)
        self.on_put()

    def remember(self, changes: Changes) -> bool:
        """Store `changes` in one durable transaction. False means that for now they are only in memory."""
        with self._lock:
            self._change(changes)
            return self.flush()

    def recall(self, key: str) -> str | None:
        """The value last remembered for `key`."""
        with self._lock:
            return self._values.get(key)

    def entries(self, *, after: int = 0, aside: bool = False) -> list[Entry]:
        """The backlog or the messages set aside, oldest first, from past the number `after`."""
        with self._lock:
            newer = takewhile(lambda entry: entry.number > after, reversed(self._entries.values()))
            return [entry for entry in newer if entry.aside == aside][::-1]

    def __contains__(self, entry: Entry) -> bool:
        return entry.number in self._entries

    def delete(self, entry: Entry) -> None:
        """Forget a message. The file follows with the next write; a crash before then only repeats it."""
        with self._lock:
            if self._entries.pop(entry.number, None):
                self._bytes -= len(entry.payload)
                self._aside -= entry.aside
                self._unsaved.pop(entry.number, None)
                self._gone.add(entry.number)

    def put_aside(self, entry: Entry) -> None:
        """Take a message out of the backlog, but keep it."""
        with self._lock:
            if entry in self and not entry.aside:
                entry.aside = True
                self._aside += 1
                self._unsaved[entry.number] = entry

    def flush(self) -> bool:
        """Write what has changed, if anything. Return whether the file is up to date."""
        with self._lock:
            if self._path is not None and (self._gone or self._unsaved or self._unsaved_values):
                if time.monotonic() < self._retry_at:
                    return False
                try:
                    self._write(self._path)
                except _FAILURES as error:
                    self._note_failure(error)
                    return False
                if not self.storing:
                    log.info("Storing messages in %s again.", self._path)
                self.storing = True
            for pending in self._gone, self._unsaved, self._unsaved_values, self._renumbered:
                pending.clear()
            return True

    def close(self) -> None:
        """Write what is left, and let go of the file."""
        with self._lock:
            self._retry_at = -math.inf
            if not self.flush() and self._unsaved:
                log.error("%d messages could be neither sent nor stored, and are lost.", len(self._unsaved))
            self._retry_at = math.inf
            if self._file is not None:
                self._file.close()

    def _load(self, path: Path) -> None:
        existed = False
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            existed = path.exists() and path.stat().st_size > 0
            try:
                self._file = OutboxFile(path)
                for entry in self._file.entries():
                    self._add(entry)
                    self._last_number = max(self._last_number, entry.number)
                self._values = self._file.values()
            except _FAILURES as error:
                if not is_damage(error):
                    raise
                self._start_afresh(path, error)
                self.flush()
        except _FAILURES as error:
            code = getattr(error, "sqlite_errorname", "")
            if code == "SQLITE_BUSY":
                raise InputError(f"Another oddwatch is using {path}: stop it first.") from None
            # Going on without a file that exists would forget what it holds, such as being disarmed.
            if existed and code not in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
                raise InputError(f"Cannot read {path} ({error}): check its owner and the disk.") from None
            self._note_failure(error)

    def _write(self, path: Path) -> None:
        try:
            self._file = self._file or OutboxFile(path)
            self._file.write(self._gone, self._unsaved.values(), self._unsaved_values)
        except _FAILURES as error:
            if not is_damage(error):
                raise
            self._start_afresh(path, error)
            self._file = OutboxFile(path)
            self._file.write((), self._unsaved.values(), self._unsaved_values)

    def _start_afresh(self, path: Path, error: Exception) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None
        self._unsaved, self._unsaved_values = dict(self._entries), dict(self._values)
        self.damaged_file = move_aside(path)
        log.error(
            "The outbox is damaged (%s), and was moved to %s. %d messages were rescued; others may be lost.",
            *(error, self.damaged_file, len(self._entries)),
        )

    def _note_failure(self, error: Exception) -> None:
        if self.storing:
            log.error("Cannot write %s (%s); keeping messages in memory until it works.", self._path, error)
        self.storing = False
        self._retry_at = time.monotonic() + _RETRY_S
        # After a failed sync the transaction may be on the disk all the same, with the epochs in use.
        if "FSYNC" in getattr(error, "sqlite_errorname", ""):
            self._renumbered.clear()

    def _add(self, entry: Entry) -> None:
        self._entries[entry.number] = entry
        self._bytes += len(entry.payload)
        self._aside += entry.aside

    def _change(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value != self._values.get(key):
                self._unsaved_values[key] = value
                if value is None:
                    del self._values[key]
                else:
                    self._values[key] = value

    def _keep_bounds(self) -> None:
        while len(self._entries) > MAX_MESSAGES or self._bytes > MAX_BYTES:
            self.delete(next(iter(self._entries.values())))
            self._change({_DROPPED: str(self.dropped + 1)})
            if self.dropped.bit_count() == 1 or self.dropped % 1000 == 0:
                log.error("The outbox is full: %d of the oldest messages dropped so far.", self.dropped)
