"""The JSON messages that `scan` prints and `run` publishes."""

import hashlib
import json
import secrets
from typing import Any

from oddwatch.edge.results import Event, Health

SCHEMA = 1

Message = dict[str, Any]


def to_json(message: Message) -> str:
    """One line of ASCII."""
    return json.dumps(message, allow_nan=False)


class Messages:
    """Numbers one camera's events, and gives each incident an id.

    `model_hash` is the bundle's. A new `epoch` is drawn unless one is given, with the last `seq` used in it.
    """

    def __init__(
        self,
        model_hash: str,
        *,
        device: str | None = None,
        camera: str | None = None,
        epoch: str | None = None,
        seq: int = 0,
    ) -> None:
        self.epoch = epoch or secrets.token_hex(4)
        self.seq = seq
        self._model = model_hash[:8]
        self._device = device
        self._camera = camera
        self._open: dict[int, tuple[str, float]] = {}

    def event(self, event: Event, *, clip: str | None = None, offset_s: float = 0.0) -> Message:
        """The message for `event`, whose times are moved by `offset_s`.

        `run` passes wall time less stream time. An incident keeps the offset that it opened with, so that
        its duration is right even if the clock is set meanwhile.
        """
        self.seq += 1
        if event.type == "new" or event.incident not in self._open:
            digest = hashlib.sha256(f"{self.epoch}/{self.seq}".encode()).hexdigest()
            self._open[event.incident] = digest[:16], offset_s
        identity, offset_s = self._open[event.incident]
        if event.type == "end":
            del self._open[event.incident]
        return _with_clip(
            {
                "schema": SCHEMA,
                "epoch": self.epoch,
                "seq": self.seq,
                "type": event.type,
                "id": identity,
                "kind": event.kind,
                "device": self._device,
                "camera": self._camera,
                "time": _rounded(event.time + offset_s),
                "start_time": _rounded(event.start_time + offset_s),
                "end_time": None if event.end_time is None else _rounded(event.end_time + offset_s),
                "score": _rounded(event.score),
                "top_score": _rounded(event.top_score),
                "box": [int(edge) for edge in event.box],
                "frame_size": [int(side) for side in event.frame_size],
                "zones": list(event.zones),
                "reason": event.reason,
                "action": event.action,
                "path": None if event.path is None else [[int(x), int(y)] for x, y in event.path],
                "interrupted": bool(event.interrupted),
                "model": self._model,
            },
            clip,
        )

    def health(
        self, health: Health, time_s: float, *, notice: str | None = None, clip: str | None = None
    ) -> Message:
        """The line for a change of health or notice. It never reaches the events topic, so has no `seq`."""
        message = {
            "type": "health",
            "health": health,
            "notice": notice,
            "device": self._device,
            "camera": self._camera,
            "time": _rounded(time_s),
        }
        return _with_clip(message, clip)

    @property
    def in_alarm(self) -> bool:
        """Whether any incident is open."""
        return bool(self._open)


def _rounded(value: float) -> float:
    return round(float(value), 3)


def _with_clip(message: Message, clip: str | None) -> Message:
    return message if clip is None else {**message, "clip": clip}
