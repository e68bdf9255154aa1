"""One camera's results, turned into messages."""

import logging
from collections.abc import Callable, Iterable

from oddwatch.device.live.outlets import Outlet
from oddwatch.device.messages import Message, Messages
from oddwatch.edge import Pipeline
from oddwatch.edge.frames import Frame
from oddwatch.edge.results import Event, Health

log = logging.getLogger(__name__)


class Reporter:
    """Steps one camera's pipeline and reports what changes. It has no loop, lock or clock of its own.

    `illustrate` is given each event's message once that is on its way, with the latest frame.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        messages: Messages,
        outlet: Outlet,
        now_s: float,
        illustrate: Callable[[Message, Frame], None] = lambda *_: None,
    ) -> None:
        self.pipeline = pipeline
        self.armed = True
        self.health: Health = "offline"
        self.incidents = 0
        self._messages, self._outlet, self._illustrate = messages, outlet, illustrate
        self._offset_s = 0.0
        self.frame: Frame | None = None
        self._notice: str | None = None
        self._damage_logged = 0
        # A process that was killed may have left incidents open, and an alarm retained.
        self._send(messages.abandon())
        outlet.alarm(False)
        self._set_health("starting", now_s)

    def step(self, frame: Frame) -> None:
        """Score a frame that has its wall time."""
        assert frame.wall_s is not None
        self.frame, self._offset_s = frame, frame.wall_s - frame.time_s
        result = self.pipeline.step(*frame)
        self._report(result.events)
        self._set_health(result.health, frame.wall_s, result.notice)
        self._outlet.score((result.score or 0.0) if self.armed else 0.0)
        if not frame.damaged and self.pipeline.damaged_frames >= 2 * self._damage_logged:
            self._log_damage()

    def interrupt(self, reason: str, now_s: float) -> None:
        """Close open incidents, and show the camera as offline rather than clear."""
        self._report(self.pipeline.interrupt(reason).events)
        self._set_health("offline", now_s)
        self._log_damage()

    def arm(self, armed: bool) -> None:
        """Start or stop reporting. Scoring goes on, so that health is known and arming takes no time."""
        if armed != self.armed:
            self._report(self.pipeline.close_incidents())
            self.armed = armed

    def replace(self, pipeline: Pipeline) -> None:
        """Go on with another pipeline. The old one is not called, since it may be what has failed."""
        self._send(self._messages.abandon())
        pipeline.set_sensitivity(self.pipeline.settings.sensitivity)
        pipeline.damaged_frames = self.pipeline.damaged_frames
        self.pipeline, self._messages.model_hash = pipeline, pipeline.bundle.hash

    def _log_damage(self) -> None:
        if self.pipeline.damaged_frames > self._damage_logged:
            self._damage_logged = self.pipeline.damaged_frames
            log.warning("%d damaged frames were not scored so far.", self._damage_logged)

    def _report(self, events: tuple[Event, ...]) -> None:
        if events and self.armed:
            self._send(self._messages.event(event, offset_s=self._offset_s) for event in events)

    def _send(self, messages: Iterable[Message]) -> None:
        sent = []
        for message in messages:
            self._outlet.event(message, self._messages)
            self._outlet.alarm(self._messages.in_alarm)
            self.incidents += message["type"] == "new"
            sent.append(message)
        if self.frame is not None:
            for message in sent:
                self._illustrate(message, self.frame)

    def _set_health(self, health: Health, wall_s: float, notice: str | None = None) -> None:
        if notice and notice != self._notice:
            log.warning("%s", notice)
        if (health, notice) != (self.health, self._notice):
            self.health, self._notice = health, notice
            self._outlet.health(self._messages.health(health, wall_s, notice=notice))
