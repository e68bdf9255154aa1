"""Storing one camera's events, so that no `seq` repeats and each incident ends once, whenever it dies."""

import json
from collections.abc import Callable
from dataclasses import replace

from oddwatch.device.messages import Message, Messages, to_json
from oddwatch.device.store.database import Store
from oddwatch.device.store.file import Incident, Row, Setting, StoredTrace
from oddwatch.device.store.verdicts import MAX_TRACES, Verdicts
from oddwatch.edge.results import Event

MAX_INCIDENTS = 100_000
"""Of all cameras together. The oldest that has ended makes room."""


class IncidentLog:
    """Turns events into messages, and returns them once they are stored.

    `write` is `Store.write`, or one that also puts the message, which it is given first, in the outbox.
    A verdict on an open incident follows it, and those who listen to `verdicts` are told when it ends.

    If the disk fails, the open incidents get the very ends that the next process would give them, so that
    those are plain repeats. Until it works again, an incident ends as soon as it opens, since no later
    process could end it, and the epoch is one that is never stored.
    """

    def __init__(
        self,
        store: Store,
        messages: Messages,
        write: Callable[..., bool] | None = None,
        verdicts: Verdicts | None = None,
    ) -> None:
        self.messages, self.store, self.verdicts = messages, store, verdicts or Verdicts(store)
        self._write = write or (lambda _text, rows, or_keep: store.write(rows, or_keep=or_keep))
        self._count_key = f"{messages.camera}/count"
        self._storing = True

    def end_open(self) -> list[Message]:
        """Go on from what is stored, ending the incidents that an earlier process or pipeline left open."""
        count = None if self.store.sync_failed else self.store.get(self._count_key)
        self.messages.resume(count, [json.loads(row.message) for row in self._open().values()])
        return [message for message in self.messages.abandon() if self._put(message, or_keep=True)]

    def record(self, event: Event, offset_s: float) -> list[Message]:
        """The messages to pass on for `event`, whose times are moved by `offset_s`."""
        if event.type != "new" and not self.messages.is_open(event):
            return []
        ends = []
        trace = event.trace.to_bytes() if event.trace and len(event.trace.sightings) else b""
        if not self._storing and self.store.flush():
            self._storing = True
            self.messages.resume(None, [])
        if self._storing:
            if self._put(message := self.messages.event(event, offset_s=offset_s), trace, or_keep=False):
                if event.type == "end" and self.verdicts.on(message["id"]):
                    self.verdicts.tell(message["camera"])
                return [message]
            ends = self.end_open()
            self._storing = False
            self.store.set({self._count_key: None})
            self.messages.resume(None, [])
        if event.type != "new":
            return ends
        whole = self.messages.event(event, offset_s=offset_s), *self.messages.abandon()
        return ends + [message for message in whole if self._put(message, trace, or_keep=True)]

    def _open(self) -> dict[str, Incident]:
        with self.store.lock:
            rows = sorted(self.store.rows[Incident].values(), key=lambda row: row.number)
            return {row.id: row for row in rows if row.camera == self.messages.camera}

    def _put(self, message: Message, trace: bytes = b"", *, or_keep: bool) -> bool:
        store, text = self.store, to_json(message)
        with store.lock:
            if known := self._open().get(message["id"]):
                number = known.number
            else:
                number = store.last_incident = store.last_incident + 1
                if (oldest := number - MAX_INCIDENTS) > 0 and oldest not in store.rows[Incident]:
                    store.remove(Incident, oldest)
                if number > MAX_TRACES:
                    store.remove(StoredTrace, number - MAX_TRACES)
            if trace and number > store.last_incident - MAX_TRACES:
                # It goes with the write below. If that fails it stays, since taking it back would delete it.
                store.add(StoredTrace(number, trace))
            is_open = message["type"] != "end"
            rows: list[Row] = [Incident(number, message["id"], self.messages.camera or "", is_open, text)]
            if given := self.verdicts.on(message["id"]):
                rows.append(replace(given, message=text, trace=trace or given.trace))
            if self._storing:
                rows.append(Setting(self._count_key, json.dumps([message["epoch"], message["seq"]])))
            return self._write(text, rows, or_keep=or_keep)
