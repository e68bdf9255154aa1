"""Keeping a device's `online` from vouching for the cameras of a process that has died.

A camera reads as clear while its device's status is `online` and its own health is `ok`. Processes with one
device name share that status, and a will cannot say whose it is. So whoever turns the status to `online`
first sets the health of every camera but its own to `offline`. Live processes answer `online` by stating
their cameras' health again, and dead ones cannot.
"""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from paho.mqtt.client import topic_matches_sub

from oddwatch.device.delivery import link as links
from oddwatch.device.delivery.link import Incoming


class Response(NamedTuple):
    """What to publish, in this order."""

    absent: tuple[str, ...] = ()
    """Health topics to set to `offline`."""
    online: bool = False
    present: tuple[str, ...] = ()
    """This process's health topics to state again."""


class RollCall:
    """What one connection knows of the device's cameras. `own` holds this process's retained values."""

    def __init__(self, status_topic: str, own: Mapping[str, bytes]) -> None:
        self._status_topic, self._own = status_topic, own
        self._pattern = f"{status_topic.rpartition('/')[0]}/+/health"
        self._health: dict[str, bytes] = {}
        self._was_online = False
        self._awaited: set[str] = set()
        self._answer_by = math.inf

    def subscriptions(self) -> list[str]:
        """In order. The last one only waits, so that the retained health is in before anything is sent."""
        return [self._status_topic, self._pattern, self._status_topic]

    def others(self) -> list[str]:
        """The health topics heard of that are not this process's."""
        return sorted(topic for topic in self._health if topic not in self._own)

    def hear(self, heard: Incoming) -> Response:
        """Take in any message."""
        if heard.topic == self._status_topic:
            return self._hear_status(heard)
        if not topic_matches_sub(self._pattern, heard.topic):
            return Response()
        self._health[heard.topic] = heard.payload
        self._awaited.discard(heard.topic)
        if heard.retained and heard.topic not in self._own and self._seems_alive(heard.topic):
            if not self._was_online:
                return Response((heard.topic,), online=True)
            # It is probably alive and our `online` changes nothing, so it is given time to answer.
            self._awaited.add(heard.topic)
        return Response()

    def overdue(self) -> Response:
        """Give up on the cameras that have not answered in time."""
        if not self._awaited or time.monotonic() < self._answer_by:
            return Response()
        absent, self._awaited = tuple(self._awaited), set()
        return Response(absent, online=True)

    def _hear_status(self, heard: Incoming) -> Response:
        if heard.retained:
            self._was_online = heard.payload == b"online"
        elif heard.payload == b"offline":
            # It may be our own will, from a connection that died unnoticed, as in a power cut.
            return Response(tuple(filter(self._seems_alive, self.others())), online=True)
        elif heard.payload == b"online":
            self._answer_by = min(self._answer_by, time.monotonic() + links.ANSWER_S)
            shared = bool(self.others())
            mine = (topic for topic in self._health if self._own.get(topic, b"offline") != b"offline")
            return Response(present=tuple(topic for topic in mine if shared or not self._seems_alive(topic)))
        return Response()

    def _seems_alive(self, topic: str) -> bool:
        return self._health[topic] not in (b"", b"offline")
