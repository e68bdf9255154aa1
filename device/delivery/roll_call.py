"""Keeping a device's `online` from vouching for the cameras of a process that has died.

A camera reads as clear while its device's status is `online` and its own health is `ok`. Processes with one
device name share that status, and a will cannot say whose it is. So whoever turns the status to `online`
first sets the health of every camera but its own to `offline`. Live processes answer `online` by stating
their cameras' health again, and dead ones cannot.
"""

import math
import time
from collections.abc import Iterable, Mapping

from paho.mqtt.client import topic_matches_sub

from oddwatch.device.delivery import connection
from oddwatch.device.delivery.connection import Incoming, Outgoing
from oddwatch.device.delivery.outbox_protocol import Outbox
from oddwatch.device.delivery.sender import Sender


class RollCall:
    """What one connection knows of the device's cameras. `own` holds this process's retained values.

    `memory` keeps the other processes' health topics, for a broker that does not retain them.
    """

    def __init__(self, sender: Sender, status_topic: str, own: Mapping[str, bytes], memory: Outbox) -> None:
        self._sender, self._status_topic, self._own, self._memory = sender, status_topic, own, memory
        self._pattern = f"{status_topic.rpartition('/')[0]}/+/health"
        self._health: dict[str, bytes] = {}
        self._was_online = False
        self._awaited: set[str] = set()
        self._answer_by = math.inf
        # The last subscription only waits, so that the retained health is in before anything is sent.
        for topic in status_topic, self._pattern, status_topic:
            sender.add(Outgoing(topic))
        for topic in self._remember_others():
            sender.add(Outgoing(topic, b"offline", retain=True))

    def hear(self, heard: Incoming) -> None:
        """Take in any message."""
        if heard.topic == self._status_topic:
            self._hear_status(heard)
        elif topic_matches_sub(self._pattern, heard.topic):
            self._hear_health(heard)

    def tick(self) -> None:
        """Give up on the cameras that have not answered in time."""
        if self._awaited and time.monotonic() >= self._answer_by:
            self._say_online_without(self._awaited)
            self._awaited.clear()

    def _hear_health(self, heard: Incoming) -> None:
        is_new = heard.topic not in self._health
        self._health[heard.topic] = heard.payload
        self._awaited.discard(heard.topic)
        if is_new:
            self._remember_others()
        if heard.retained and heard.topic not in self._own and self._seems_alive(heard.topic):
            if self._was_online:
                # It is probably alive and our `online` changes nothing, so it is given time to answer.
                self._awaited.add(heard.topic)
            else:
                self._say_online_without([heard.topic])

    def _hear_status(self, heard: Incoming) -> None:
        others = [topic for topic in self._health if topic not in self._own]
        if heard.retained:
            self._was_online = heard.payload == b"online"
        elif heard.payload == b"offline":
            # It may be our own will, from a connection that died unnoticed, as in a power cut.
            self._say_online_without(filter(self._seems_alive, others))
        elif heard.payload == b"online":
            self._answer_by = min(self._answer_by, time.monotonic() + connection.ANSWER_S)
            for topic in self._health:
                health = self._own.get(topic, b"offline")
                if health != b"offline" and (others or not self._seems_alive(topic)):
                    self._sender.add(Outgoing(topic, health, retain=True))

    def _say_online_without(self, absent: Iterable[str]) -> None:
        for topic in absent:
            self._sender.add_first(Outgoing(topic, b"offline", retain=True))
        if not self._sender.holds(self._status_topic):
            self._sender.add(Outgoing(self._status_topic, b"online", retain=True))

    def _remember_others(self) -> list[str]:
        key = f"#others/{self._status_topic}"
        known = {*(self._memory.recall(key) or "").splitlines(), *self._health}
        others = sorted(topic for topic in known if topic not in self._own)
        self._memory.remember({key: "\n".join(others) or None})
        return others

    def _seems_alive(self, topic: str) -> bool:
        return self._health[topic] not in (b"", b"offline")
