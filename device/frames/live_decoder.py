"""Turns a live camera's packets into frames, across connections, for a consumer that may fall behind."""

import logging
import math
import time
from collections.abc import Iterable, Iterator

from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.device.frames.sleeper import Sleeper
from oddwatch.edge.frames import Frame

log = logging.getLogger(__name__)

_WARN_EVERY_S = 60.0
_FIRST_PICTURE_S = 120.0
"""Twice the longest gap between keyframes that cameras are known for."""
_MOST_LAG_S = 1.0
_MOST_DROPPED_S = 1.0
"""However late they are, frames are handed on this far apart."""
_SILENT_S, _SILENT_INTERVALS = 1.0, 2
"""A camera that sends nothing for this long, and for so many frames, may have stopped."""


class LiveDecoder:
    """When the consumer is too slow, frames are dropped, but no packet that others build on."""

    def __init__(self, name: str, patience_s: float, decode_all: bool) -> None:
        self.lag_s, self.dropped = 0.0, 0
        self.hopeless: Encoding | None = None
        """A connection whose packets have given no picture for `patience_s`."""
        self._name, self._patience_s, self._decode_all = name, patience_s, decode_all
        self._warn_at = self._taken_s = -math.inf
        self._sleeper: Sleeper | None = None
        self._picture_due_at = self._queued_at = math.inf
        self._origin, self._handed_s, self._caught_up = 0.0, -math.inf, True

    @property
    def is_napping(self) -> bool:
        """Whether packets are being held, because the view is still."""
        return bool(self._sleeper and self._sleeper.is_napping)

    def take(self, packet: Packet, queued_at: float, is_last: bool) -> Iterator[Frame]:
        """Yield the frames that a packet completes. `is_last` says that no other is waiting."""
        now = time.monotonic()
        if self._sleeper is None or self._sleeper.encoding is not packet.encoding:
            self._sleeper = Sleeper(packet.encoding, self._decode_all)
            self._picture_due_at, self._handed_s = queued_at + _FIRST_PICTURE_S, -math.inf
            self._caught_up = True
        if self._caught_up:
            self._origin = queued_at - packet.time_s
        self.lag_s, self._queued_at, self._caught_up = now - queued_at, queued_at, is_last
        # A burst that is ahead of the clock can wait its turn, and only a late frame is dropped.
        is_late = not is_last and now > max(self._origin + packet.time_s, queued_at) + _MOST_LAG_S
        if is_late and packet.encoding.codec == "mjpeg" and packet.time_s - self._taken_s < _MOST_DROPPED_S:
            return self.drop("Scoring")  # No picture builds on it.
        self._taken_s, is_late = packet.time_s, is_late and packet.encoding.codec != "mjpeg"
        for frame in self._sleeper.take(packet):
            self._picture_due_at = queued_at + self._patience_s
            if is_late and not frame.still and frame.time_s - self._handed_s < _MOST_DROPPED_S:
                self.drop("Scoring")
            else:
                self._handed_s = frame.time_s
                yield frame
        if queued_at > self._picture_due_at and not self._sleeper.is_napping:
            self.hopeless = packet.encoding

    def drop(self, job: str) -> None:
        """Count a frame that `job` was too slow for. A line for each would slow it further."""
        self.dropped += 1
        if (now := time.monotonic()) >= self._warn_at:
            self._warn_at = now + _WARN_EVERY_S
            log.warning("%s cannot keep up with %s, so frames are dropped.", job, self._name)

    def wake(self) -> Iterable[Frame]:
        """Return the frames of the held packets."""
        return self._sleeper.wake() if self._sleeper else ()

    def wake_if_silent(self) -> Iterable[Frame]:
        """Return the held frames if the camera has fallen silent. The last ones may show why."""
        if self._sleeper is None:
            return ()
        silent_s = max(_SILENT_S, _SILENT_INTERVALS * self._sleeper.encoding.interval_s)
        return self._sleeper.wake() if time.monotonic() - self._queued_at > silent_s else ()

    def finish(self) -> Iterable[Frame]:
        """Return the frames that are left, at the end of a connection."""
        sleeper, self._sleeper = self._sleeper, None
        return sleeper.finish() if sleeper else ()
