"""Which happenings the owner is told of, and when: each once, and only those that are wanted."""

import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from oddwatch.device.live.frigate import FrigateCamera
from oddwatch.device.messages import MOST_GROUPS, MOST_LABELS, Message
from oddwatch.device.store.database import Store
from oddwatch.edge.results import Event

LATE_S = 5.0
"""How long after an incident's end Frigate may still name what it was."""
_STORED_GROUPS = 16
"""So many of the latest that were told are known to the next process, in which they may go on."""


class Notification(NamedTuple):
    """An incident's `new` message, and its snapshot if one was sent."""

    message: Message
    snapshot: bytes | None


@dataclass
class _Waiting:
    """A happening that has not been told yet."""

    notification: Notification
    labels: set[str] = field(default_factory=set)
    incidents: dict[int, tuple[Event, float]] = field(default_factory=dict)
    """By number, the latest report and the monotonic time until which its place counts."""


class Notifier:
    """Decides for one camera. One thread at a time may use it.

    With `wanted` labels, a happening waits until `frigate` sees one of them at its place, or is away.
    With a `store`, a happening that goes on across a restart is not told again.
    """

    def __init__(
        self,
        store: Store | None = None,
        camera: str = "",
        frigate: FrigateCamera | None = None,
        wanted: Collection[str] = (),
    ) -> None:
        self._store, self._key = store, f"{camera}/notified"
        self._frigate, self._wanted = frigate, set(wanted)
        self._told = dict[str, None].fromkeys((store.get(self._key) if store else None) or ())
        self._waiting: dict[str, _Waiting] = {}

    def offer(self, notification: Notification) -> None:
        """Take an incident that has opened. It speaks for its happening, unless that has been told."""
        group = notification.message["group"]
        if group in self._told:
            self._note_told(group)
        else:
            waiting = self._waiting.setdefault(group, _Waiting(notification))
            waiting.notification = notification
            waiting.labels.update(notification.message["objects"])

    def follow(self, event: Event, group: str | None) -> None:
        """Take any report. Messages would not do, as a full disk ends an incident's at once."""
        if waiting := self._waiting.get(group or ""):
            until = time.monotonic() + LATE_S if event.type == "end" else math.inf
            waiting.incidents[event.incident] = event, until

    def due(self, *, can_send: bool) -> Iterator[Notification]:
        """Yield what is to be sent now, and give up on the happenings that are over."""
        for group, waiting in list(self._waiting.items()):
            now = time.monotonic()
            waiting.incidents = {number: each for number, each in waiting.incidents.items() if now < each[1]}
            if not waiting.incidents:
                del self._waiting[group]
            elif self._is_wanted(waiting) and can_send:
                del self._waiting[group]
                message, snapshot = waiting.notification
                yield Notification(message | {"objects": sorted(waiting.labels)}, snapshot)
                self._note_told(group)
                if self._store:
                    self._store.set({self._key: list(self._told)[-_STORED_GROUPS:]})

    def forget(self) -> None:
        """Give up on all that waits, as when the camera is disarmed."""
        self._waiting.clear()

    def _is_wanted(self, waiting: _Waiting) -> bool:
        if not (self._frigate and self._wanted):
            return True
        seen = waiting.labels.union(*(self._frigate.labels(event) for event, _ in waiting.incidents.values()))
        wanted = seen & self._wanted
        waiting.labels = wanted.union(sorted(seen)[:MOST_LABELS])
        return bool(wanted) or self._frigate.away

    def _note_told(self, group: str) -> None:
        self._told.pop(group, None)
        self._told[group] = None
        if len(self._told) > MOST_GROUPS:
            del self._told[next(iter(self._told))]
