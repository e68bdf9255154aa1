"""One camera's results, stored and passed on."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from oddwatch.device.live.outputs import Output
from oddwatch.device.messages import Message
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.edge import Pipeline
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Frame
from oddwatch.edge.rates import RateError, too_slow
from oddwatch.edge.results import Event, Health

if TYPE_CHECKING:
    from oddwatch.device.learning.learner import Learner

log = logging.getLogger(__name__)

_NO_PICTURES = "Pictures are off, as damage lost whether this camera was armed. Switch it off and on again."
_MOST_LONE_FRAMES = 4
"""So many frames in a row, each followed by an outage, are a camera that is too slow to count as on."""


class Reporter:
    """Steps one camera's pipeline and reports what changes. It has no loop or lock of its own.

    While the camera is known to be armed, `illustrate` is given each stored message and the latest frame.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        incidents: IncidentLog,
        output: Output,
        illustrate: Callable[[Message, Frame], None] = lambda *_: None,
        learner: "Learner | None" = None,
    ) -> None:
        self.pipeline, self._learner = pipeline, learner
        self.armed: bool | None = True
        """None if that is not known. Then events are reported, without pictures."""
        self.health: Health = "offline"
        self.opened = 0
        self.frame: Frame | None = None
        self._incidents, self._output, self._illustrate = incidents, output, illustrate
        self._offset_s = self._wall_s = 0.0
        self._alarms: set[int] = set()
        self._notice: str | None = None
        self._damage_logged = 0
        self._too_slow: str | None = None
        self._frames_since_outage = self._lone_frames = 0
        # A process that was killed may have left incidents open, and an alarm retained.
        self._end_open()
        self._set_health("starting", time.time())

    @property
    def notice(self) -> str | None:
        """The sentence that goes with `health`, if any."""
        return self._notice

    def step(self, frame: Frame) -> None:
        """Score a frame. Raises RateError if frames come too seldom.

        Undated footage is reported as happening now, but is not judged by the present hour.
        """
        if frame.wall_s is not None:
            self._offset_s = frame.wall_s - frame.time_s
        elif not self._frames_since_outage:
            self._offset_s = time.time() - frame.time_s
        before_s, wall_s = self._wall_s, frame.time_s + self._offset_s
        self.frame, self._wall_s = frame, wall_s
        self._frames_since_outage += 1
        if self._lone_frames >= _MOST_LONE_FRAMES and before_s < wall_s:
            self._lone_frames = 0
            raise RateError(too_slow(wall_s - before_s))
        result = self.pipeline.step(*frame)
        if self._learner:
            result = self._learner.step(self.pipeline, frame, result, learn=self.armed is not False)
        if result.health != "starting":
            self._too_slow = None
        self._report(result.events)
        self._output.notify()
        self._set_health(result.health, wall_s, result.notice)
        self._output.score(0.0 if self.armed is False else result.score or 0.0)
        if not frame.damaged:
            self._log_damage()

    def interrupt(self, reason: str) -> None:
        """Close open incidents, and show the camera as offline rather than clear."""
        if self._frames_since_outage:
            self._lone_frames = self._lone_frames + 1 if self._frames_since_outage == 1 else 0
        self._frames_since_outage = 0
        self._report(self.pipeline.interrupt(reason).events)
        self._set_health("offline", time.time())
        self._log_damage()

    def wait_for_rate(self, error: RateError) -> None:
        """Say in the log and the notice why nothing is judged, until frames come often enough."""
        self._too_slow = self._too_slow or f"Not watching: {error}."
        self._report(self.pipeline.interrupt("the rate is too low").events)
        self._set_health("starting", time.time())

    def arm(self, armed: bool | None) -> None:
        """Start or stop reporting. Scoring goes on, so that health is known and arming takes no time."""
        if (armed is False) != (self.armed is False):
            self._output.forget_happenings()
            self._report(self.pipeline.close_incidents())
        self.armed = armed

    def swap(self, bundle: Bundle, **options: Any) -> None:
        """Go on with another model, as `Pipeline.swap` does."""
        self._report(self.pipeline.swap(bundle, **options))
        self._incidents.messages.model_hash = bundle.hash

    def restart(self, pipeline: Pipeline) -> None:
        """Go on with a new pipeline. The old one is not called, since it may be what has failed."""
        self._end_open()
        pipeline.damaged_frames = self.pipeline.damaged_frames
        self.pipeline = pipeline

    def _end_open(self) -> None:
        self._alarms.clear()
        self._output.forget_happenings()
        self._send(ends := self._incidents.end_open())
        self._incidents.messages.change_pipeline(ends)

    def _log_damage(self) -> None:
        if self.pipeline.damaged_frames > self._damage_logged:
            self._damage_logged = self.pipeline.damaged_frames
            log.warning("%d damaged frames were not scored so far.", self._damage_logged)

    def _report(self, events: Iterable[Event]) -> None:
        for event in () if self.armed is False else events:
            (self._alarms.discard if event.type == "end" else self._alarms.add)(event.incident)
            self._send(self._incidents.record(event, self._offset_s))
            self._output.follow(event, self._incidents.messages.group(event))

    def _send(self, messages: list[Message]) -> None:
        self._output.retain("state", "ON" if self._alarms else "OFF")
        for message in messages:
            # The picture goes first, so that a notification cannot show the one before.
            if self.armed and self.frame is not None:
                self._illustrate(message, self.frame)
            self._output.event(message)
            self.opened += message["type"] == "new"

    def _set_health(self, health: Health, wall_s: float, notice: str | None = None) -> None:
        notice = self._too_slow or (_NO_PICTURES if self.armed is None else notice)
        if notice and notice != self._notice:
            log.warning("%s", notice)
        if (health, notice) != (self.health, self._notice):
            self.health, self._notice = health, notice
            self._output.health(self._incidents.messages.health(health, wall_s, notice=notice))
