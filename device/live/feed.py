"""One camera's frames, from a live stream or from recordings."""

import math
import threading
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from oddwatch.device.frames.packets import Tap
from oddwatch.device.frames.sources import Source, play_clips
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.device.live.state import reached_key
from oddwatch.device.store.database import Store
from oddwatch.device.urls import Url
from oddwatch.edge.frames import Frame

NEW_CAMERA_S = 10.0
"""How long an impatient run retries a camera that has never worked. An attempt under way is seen through."""


class Feed:
    """Plays a source until `stopping` is set. A `patient` one waits for an address that has never worked."""

    def __init__(self, source: Source, store: Store, pins: Path, patient: bool, decode_all: bool) -> None:
        self.live, self.patient = not isinstance(source, list), patient
        self.stopping = threading.Event()
        self.polled_at = time.monotonic()
        """When the loop last came round, as it does while the camera is merely away."""
        self._source, self._store, self._pins = source, store, pins
        self._decode_all = decode_all
        self._stream: LiveStream | None = None
        self._dropped_before = 0

    @property
    def dropped(self) -> int:
        """Frames that scoring was too slow for."""
        return self._dropped_before + (self._stream.dropped if self._stream else 0)

    @property
    def lag_s(self) -> float:
        """How long the packet that completed the latest frame waited."""
        return self._stream.lag_s if self._stream else 0.0

    def play(self, tap: Tap | None) -> Generator[Frame | Outage]:
        """Yield frames and outages. After an error it can be called again."""
        if isinstance(source := self._source, list):
            clips = [replace(clip, decode_all=self._decode_all) for clip in source]
            yield from play_clips(clips, self._poll, tap)
            return
        key = reached_key(source.fingerprint() if isinstance(source, Url) else str(source))
        known = self.patient or self._store.get(key)
        give_up_s = math.inf if known else NEW_CAMERA_S
        stream = LiveStream(
            source, give_up_s=give_up_s, tap=tap, pins=self._pins, decode_all=self._decode_all
        )
        self._dropped_before, self._stream = self.dropped, stream
        with closing(stream.play(self._poll)) as items:
            for item in items:
                if not known:
                    self._store.set({key: True})
                    known = True
                yield item

    def _poll(self) -> bool:
        self.polled_at = time.monotonic()
        return self.stopping.is_set()
