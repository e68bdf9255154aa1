"""The messages that the broker has yet to acknowledge."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from oddwatch.device.store.database import Store
from oddwatch.device.store.file import Entry, Row, Setting

log = logging.getLogger(__name__)

MAX_MESSAGES = 100_000
MAX_BYTES = 64_000_000
"""Past either bound, the oldest messages are dropped and counted."""

_DROPPED = "outbox/dropped"


class Outbox:
    """The store as a publisher sees it; `delivery/outbox_protocol.py` describes the members."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._entries: OrderedDict[int, Entry] = store.rows[Entry]
        self._last_number = max(self._entries, default=0)
        self._bytes = sum(len(entry.payload) for entry in self._entries.values())
        self.set_aside = sum(entry.aside for entry in self._entries.values())
        self.on_put: Callable[[], None] = lambda: None
        self.flush, self.recall, self.remember = store.flush, store.get, store.set

    @property
    def backlog(self) -> int:
        """Messages waiting for an acknowledgement, apart from those set aside."""
        with self.store.lock:
            return len(self._entries) - self.set_aside

    @property
    def storing(self) -> bool:
        """False while the disk is full or failing."""
        return self.store.flush()

    @property
    def dropped(self) -> int:
        """Messages lost to the bounds, over the life of the store."""
        return self.store.get(_DROPPED) or 0

    def put(self, topic: str, text: str, rows: Sequence[Row] = (), *, or_keep: bool = True) -> bool:
        """Store a message together with `rows`, as `Store.write` does, and wake the publisher."""
        with self.store.lock:
            entry = Entry(self._last_number + 1, topic, text.encode())
            if not self.store.write([entry, *rows], or_keep=or_keep):
                return False
            self._last_number = entry.number
            self._bytes += len(entry.payload)
            while len(self._entries) > MAX_MESSAGES or self._bytes > MAX_BYTES:
                self.delete(next(iter(self._entries.values())))
                self.store.add(Setting(_DROPPED, str(self.dropped + 1)))
                log.error("The outbox is full: %d of the oldest messages dropped so far.", self.dropped)
        self.on_put()
        return True

    def entries(self, *, after: int = 0, aside: bool = False) -> list[Entry]:
        """The backlog or the messages set aside, oldest first, from past the number `after`."""
        with self.store.lock:
            newer = takewhile(lambda entry: entry.number > after, reversed(self._entries.values()))
            return [entry for entry in newer if entry.aside == aside][::-1]

    def __contains__(self, entry: Entry) -> bool:
        return entry.number in self._entries

    def delete(self, entry: Entry) -> None:
        """Forget a message. The file follows with the next write; a crash before then only repeats it."""
        with self.store.lock:
            if stored := self._entries.get(entry.number):
                self.store.remove(Entry, stored.number)
                self._bytes -= len(stored.payload)
                self.set_aside -= stored.aside

    def put_aside(self, entry: Entry) -> None:
        """Take a message out of the backlog, but keep it."""
        with self.store.lock:
            if (stored := self._entries.get(entry.number)) and not stored.aside:
                self.store.add(replace(stored, aside=True))
                self.set_aside += 1
