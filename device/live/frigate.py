"""What Frigate says it is tracking, read from the broker that it shares with this device."""

import json
import logging
import math
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from oddwatch.device.delivery.mqtt import Publisher
from oddwatch.edge.areas import gap
from oddwatch.edge.frames import Region
from oddwatch.edge.incidents import NEAR, TRAVEL
from oddwatch.edge.results import Event

log = logging.getLogger(__name__)

MOST_BYTES = 256 * 1024
"""A usual message has 2 to 10 kB, and grows with the object's path."""
MOST_OBJECTS = 128
"""For each camera. The one that was heard of longest ago makes room."""
REPEAT_S = 60.0
"""Frigate speaks of each tracked object at least this often."""
STALE_S = 1.5 * REPEAT_S
ENDED_S = 5.0
"""How long an object counts after Frigate has lost it."""
COVERED = 0.25
"""An object that stands still counts if an incident covers this share of it, unlike a car behind a cat."""

_MOST_LETTERS = 64
_MOST_PIXELS = 100_000
_WHEN_WATCHING = {"detect/state": b"ON", "enabled/state": b"ON", "status/detect": b"online"}
"""A camera's topics, and what they say while Frigate looks for objects in it. Older versions lack some."""


class TrackedObject(NamedTuple):
    """One object, as of Frigate's latest message on it."""

    id: str
    camera: str
    label: str
    box: Region
    """In the pixels of Frigate's detect size."""
    frame_time: float
    false_positive: bool
    stationary: bool
    ended: bool
    roams: bool
    """Whether it may have moved on since. A Frigate that sends paths sends a message for each step."""


def parse_object(payload: bytes) -> TrackedObject | None:
    """Read a message on Frigate's `events` topic. Anything else gives None."""
    with suppress(ValueError, RecursionError, OverflowError):
        match json.loads(payload):
            case {
                "type": "new" | "update" | "end" as stage,
                "after": {
                    "id": str(identity),
                    "camera": str(camera),
                    "label": str(label),
                    "box": [int(left), int(top), int(right), int(bottom)],
                    "frame_time": int(frame_time) | float(frame_time),
                } as after,
            } if (
                all(0 < len(text) <= _MOST_LETTERS and text.isprintable() for text in (identity, label))
                and -_MOST_PIXELS < left < right < _MOST_PIXELS
                and -_MOST_PIXELS < top < bottom < _MOST_PIXELS
                and math.isfinite(frame_time)
            ):
                stationary, ended = bool(after.get("stationary")), stage == "end"
                stays = stationary or ended or after.get("position_changes") == 0
                return TrackedObject(
                    *(identity, camera, label, (left, top, right, bottom), frame_time),
                    false_positive=bool(after.get("false_positive")),
                    stationary=stationary,
                    ended=ended,
                    roams=not stays and "path_data" not in after,
                )
    return None


class FrigateCamera:
    """The objects in one of Frigate's cameras. Any thread may call its methods.

    Frigate's boxes are in `detect_size` or, without that, in the size of the frames that are watched here.
    """

    def __init__(
        self, publisher: Publisher, prefix: str, name: str, detect_size: tuple[int, int] | None
    ) -> None:
        self.name, self._publisher, self._detect_size = name, publisher, detect_size
        self._lock = threading.Lock()
        self._connection = 0
        self._objects: dict[str, tuple[TrackedObject, float]] = {}
        """By id, each with the monotonic time at which it was heard of."""
        self._is_on: dict[str, bool] = {}
        """By topic, what Frigate has said of itself and of the camera on this connection."""
        self._heard_of_camera = False
        self._doubted_until = -math.inf
        self._available = f"{prefix}/available"
        self._when_on = {f"{prefix}/{name}/{level}": word for level, word in _WHEN_WATCHING.items()}
        self._when_on[self._available] = b"online"
        for topic in self._when_on:
            publisher.subscribe(topic, self._hear_state, most_bytes=MOST_BYTES)

    @property
    def away(self) -> bool:
        """Whether an object might be in view without our knowing."""
        with self._lock:
            self._follow_connection()
            is_watching = self._available in self._is_on and all(self._is_on.values())
            is_known = self._publisher.connected and self._heard_of_camera
            return not (is_watching and is_known) or time.monotonic() < self._doubted_until

    def labels(self, event: Event) -> set[str]:
        """What Frigate sees at the event's place."""
        size = self._detect_size or event.frame_size
        across, down = (theirs / ours for theirs, ours in zip(size, event.frame_size, strict=True))
        left, top, right, bottom = event.box
        box, now, found = (left * across, top * down, right * across, bottom * down), time.monotonic(), set()
        with self._lock:
            for tracked, heard_at in self._objects.values():
                if (age_s := now - heard_at) > (ENDED_S if tracked.ended else STALE_S):
                    continue
                if tracked.box[2] > size[0] or tracked.box[3] > size[1]:
                    self._doubt(f"its boxes do not fit in {size[0]}x{size[1]}: set detect_size to its own")
                elif _is_at(tracked, box, reach=size[0] * (NEAR + TRAVEL * age_s * tracked.roams)):
                    found.add(tracked.label)
        return found

    def hear(self, tracked: TrackedObject) -> None:
        """Take in a message on one of this camera's objects."""
        with self._lock:
            self._follow_connection()
            self._heard_of_camera = True
            self._objects.pop(tracked.id, None)
            if tracked.false_positive:
                return
            if time.time() - tracked.frame_time > STALE_S:
                if not (tracked.stationary or tracked.ended):
                    self._doubt("its messages are late: check its load, and the clocks of both machines")
                return
            self._objects[tracked.id] = tracked, time.monotonic()
            if len(self._objects) > MOST_OBJECTS:
                del self._objects[next(iter(self._objects))]

    def _hear_state(self, payload: bytes, _retained: bool, topic: str) -> None:
        with self._lock:
            self._follow_connection()
            self._heard_of_camera |= topic != self._available
            if not payload:  # The topic was cleared.
                self._is_on.pop(topic, None)
                return
            self._is_on[topic] = payload == self._when_on[topic]
            if not self._is_on[topic]:
                self._objects.clear()  # Their ends may never come.

    def _follow_connection(self) -> None:
        """Forget what an earlier connection told, since what came after it was missed."""
        connection = self._publisher.connections
        if connection != self._connection:
            self._connection, self._heard_of_camera = connection, False
            self._is_on.clear()
            self._objects.clear()
            if connection > 1:
                self._doubted_until = self._publisher.connected_at + REPEAT_S

    def _doubt(self, cause: str) -> None:
        if time.monotonic() >= self._doubted_until:
            log.warning("Not going by Frigate's camera %s, as %s.", self.name, cause)
        self._doubted_until = time.monotonic() + STALE_S


def _is_at(tracked: TrackedObject, box: Region, reach: float) -> bool:
    if not tracked.stationary:
        return gap(tracked.box, box) <= reach
    left, top, right, bottom = tracked.box
    shared_width = max(min(right, box[2]) - max(left, box[0]), 0)
    shared_height = max(min(bottom, box[3]) - max(top, box[1]), 0)
    return shared_width * shared_height >= COVERED * (right - left) * (bottom - top)


class Frigate:
    """Reads each message once, however many cameras follow it."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._cameras: dict[str, list[FrigateCamera]] = {}
        """By the topic of their events."""

    def camera(self, prefix: str, name: str, detect_size: tuple[int, int] | None = None) -> FrigateCamera:
        """Start to follow the camera called `name` of the Frigate whose topics start with `prefix`."""
        camera, topic = FrigateCamera(self._publisher, prefix, name, detect_size), f"{prefix}/events"
        if topic not in self._cameras:
            self._cameras[topic] = []
            self._publisher.subscribe(topic, self._hear, most_bytes=MOST_BYTES)
        self._cameras[topic].append(camera)
        return camera

    def _hear(self, payload: bytes, retained: bool, topic: str) -> None:
        # Frigate retains no event, so a retained one is of any age.
        if not retained and (tracked := parse_object(payload)):
            for camera in self._cameras[topic]:
                if camera.name == tracked.camera:
                    camera.hear(tracked)
