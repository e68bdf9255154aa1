"""One camera's results, turned into messages for a broker or for stdout."""

import logging
from typing import Protocol

from oddwatch.device.messages import Message, Messages, to_json
from oddwatch.device.mqtt import Publisher
from oddwatch.device.stream import Arrival
from oddwatch.edge import Pipeline
from oddwatch.edge.results import Health, Result

log = logging.getLogger(__name__)


class Outlet(Protocol):
    """Where one camera's messages go."""

    def event(self, message: Message) -> None:
        """Pass on a report on an incident."""

    def health(self, message: Message) -> None:
        """Pass on a change of health or notice."""

    def alarm(self, on: bool) -> None:
        """Pass on a change in whether any incident is open."""


class Lines:
    """JSON Lines on stdout."""

    def event(self, message: Message) -> None:
        print(to_json(message), flush=True)

    health = event

    def alarm(self, on: bool) -> None:
        """The event lines already say so."""


class Topics:
    """The topics under `prefix`."""

    def __init__(self, publisher: Publisher, prefix: str) -> None:
        self._publisher = publisher
        self._prefix = prefix
        self._retained: dict[str, str] = {}

    def event(self, message: Message) -> None:
        self._publisher.publish(f"{self._prefix}/events", to_json(message))

    def health(self, message: Message) -> None:
        self._retain("health", message["health"])
        # An empty payload makes the broker forget the topic.
        self._retain("notice", message["notice"] or "")

    def alarm(self, on: bool) -> None:
        self._retain("state", "ON" if on else "OFF")

    def _retain(self, topic: str, payload: str) -> None:
        if self._retained.get(topic) != payload:
            self._retained[topic] = payload
            self._publisher.publish(f"{self._prefix}/{topic}", payload, retain=True)


class Watch:
    """Steps one camera's pipeline and reports what changes. It has no loop or clock of its own."""

    def __init__(self, pipeline: Pipeline, messages: Messages, outlet: Outlet, now_s: float) -> None:
        self._pipeline = pipeline
        self._messages = messages
        self._outlet = outlet
        self._offset_s = 0.0
        self._health: Health | None = None
        self._notice: str | None = None
        self._damage_logged = 0
        # This also clears an alarm left retained by a process that was killed.
        outlet.alarm(False)
        self._set_health("starting", now_s)

    def step(self, arrival: Arrival) -> None:
        """Score a frame."""
        self._offset_s = arrival.wall_s - arrival.frame.time_s
        result = self._pipeline.step(*arrival.frame)
        self._report_events(result)
        self._set_health(result.health, arrival.wall_s, result.notice)
        if not arrival.frame.damaged and self._pipeline.damaged_frames >= 2 * self._damage_logged:
            self._log_damage()

    def interrupt(self, reason: str, now_s: float) -> None:
        """Close open incidents, and show the camera as offline rather than clear."""
        self._report_events(self._pipeline.interrupt(reason))
        self._set_health("offline", now_s)
        self._log_damage()

    def _log_damage(self) -> None:
        if self._pipeline.damaged_frames > self._damage_logged:
            self._damage_logged = self._pipeline.damaged_frames
            log.warning("%d damaged frames were not scored so far.", self._damage_logged)

    def _report_events(self, result: Result) -> None:
        for event in result.events:
            was_on = self._messages.in_alarm
            self._outlet.event(self._messages.event(event, offset_s=self._offset_s))
            if self._messages.in_alarm != was_on:
                self._outlet.alarm(not was_on)

    def _set_health(self, health: Health, wall_s: float, notice: str | None = None) -> None:
        if notice and notice != self._notice:
            log.warning("%s", notice)
        if (health, notice) != (self._health, self._notice):
            self._health, self._notice = health, notice
            self._outlet.health(self._messages.health(health, wall_s, notice=notice))
