"""Messages that the broker may hang up on, sent on a spare connection that has no will."""

import math
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from oddwatch.device.delivery.broker import Broker
from oddwatch.device.delivery.failures import ConnectError
from oddwatch.device.delivery.link import ALL_FEATURES, Closed, Heard, Identity, connect
from oddwatch.device.delivery.outbox_protocol import Entry
from oddwatch.device.delivery.sender import Item, Refusals, Sender
from oddwatch.edge.errors import InputError

RETRY_S = 60.0
"""How often the messages that were set aside are tried again."""

_MAX_WAITING = 64


class Trials:
    """Retries what was set aside, and tries out sizes on a broker that states no limit."""

    def __init__(self, broker: Broker, refusals: Refusals) -> None:
        self.largest = 0
        """The largest payload that got through."""
        self.features = ALL_FEATURES
        """What the main connection found the broker to offer."""
        self._aside_before = 0
        self._broker = broker
        self._refusals = refusals
        self._jobs: queue.Queue[Item | None] = queue.Queue()
        self._topics: list[str] = []
        self._retry_at = -math.inf
        self._stopped = False
        self._sender: Sender | None = None
        self._heard: queue.SimpleQueue[Heard] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="mqtt trials", daemon=True)

    @property
    def busy(self) -> bool:
        """Whether anything is waiting or being tried."""
        return self._jobs.unfinished_tasks > 0

    def holds(self, topic: str) -> bool:
        """Whether a message on `topic` is waiting or being tried, which a later one must not overtake."""
        return topic in self._topics

    def add(self, item: Item) -> bool:
        """Try `item` once, unless too many are waiting."""
        if self._jobs.qsize() >= _MAX_WAITING:
            return False
        self._topics.append(item.topic)
        self._jobs.put(item)
        return True

    def retry_if_due(self) -> None:
        """Start on the messages that were set aside, if it is time."""
        if time.monotonic() >= self._retry_at and not self.busy:
            self._retry_at = time.monotonic() + RETRY_S
            if self._refusals.outbox.set_aside:
                self._jobs.put(None)

    def retry_on(self, sender: Sender) -> None:
        """Retry on the main connection instead: a few when it is time, and all if one got through."""
        outbox = self._refusals.outbox
        if not sender.idle:
            return
        entries: list[Entry] = []
        if outbox.set_aside < self._aside_before:
            entries += outbox.entries(aside=True)
        elif time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + RETRY_S
            smallest: dict[str, int] = {}
            for entry in outbox.entries(aside=True):
                if len(entry.payload) < smallest.get(entry.topic, math.inf):
                    smallest[entry.topic] = len(entry.payload)
                    entries.append(entry)
        self._aside_before = outbox.set_aside
        for entry in entries:
            sender.add(Item.of(entry))

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def stop(self) -> None:
        """End the thread, without waiting."""
        self._stopped = True
        self._jobs.put(None)

    def _work(self) -> None:
        while not self._stopped:
            job = self._jobs.get()
            try:
                if job is None:
                    self._retry()
                elif not self._try(job) and not self._stopped:
                    self._refusals.note(job, f"it would not take {job.size} bytes")
            except (ConnectError, InputError) as error:
                if job is not None:
                    self._refusals.note(job, f"a second connection failed: {error}")
            if self._jobs.empty() or self._stopped:
                self._hang_up()
            if job is not None:
                self._topics.remove(job.topic)
            self._jobs.task_done()

    def _retry(self) -> None:
        refused: dict[str, int] = {}
        for item in self._aside():
            # What failed for one message would fail for any larger one on its topic.
            if item.size < refused.get(item.topic, math.inf) and not self._try(item):
                refused[item.topic] = item.size

    def _aside(self) -> Iterator[Item]:
        for entry in self._refusals.outbox.entries(aside=True):
            if not self._stopped:
                yield Item.of(entry)

    def _try(self, item: Item) -> bool:
        if self._sender is None:
            link = connect(self._broker, Identity.of(None), None, self._heard.put, self.features)
            self._sender = Sender(link, _Quiet(self._refusals.outbox))
        sender = self._sender
        before = sender.refusals.count
        sender.add(item)
        sender.send()
        while not sender.idle:
            heard = None
            with suppress(queue.Empty):
                heard = self._heard.get(timeout=0.1)
            if heard is not None and heard.link is not sender.link:
                continue
            if isinstance(heard, Closed) or self._stopped or not sender.check():
                self._hang_up()
                return False
            if heard is not None:
                sender.hear(heard)
            sender.send()
        if sender.refusals.count > before:
            return False
        self.largest = max(self.largest, item.size)
        if self._refusals.is_fatal(item):
            self._refusals.fatal.pop(item.topic, None)
        return True

    def _hang_up(self) -> None:
        if self._sender is not None:
            self._sender.link.close()
            self._sender = None


class _Quiet(Refusals):
    """The spare connection's own record: it holds nothing back, and reports nothing twice."""

    def note(self, item: Item, cause: str) -> None:
        self.count += 1
