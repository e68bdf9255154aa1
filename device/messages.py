"""The JSON messages that `scan` prints and `run` publishes."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from oddwatch.edge.areas import gap
from oddwatch.edge.incidents import GROUP_S, NEAR
from oddwatch.edge.results import Event, Health

SCHEMA = 1
MOST_GROUPS = 256
"""How many of the latest happenings are remembered, for incidents that join them."""
MOST_LABELS = 32
"""In the `objects` of one message."""

Message = dict[str, Any]


def to_json(message: Message) -> str:
    """One line of ASCII."""
    return json.dumps(message, allow_nan=False)


class Messages:
    """Numbers one camera's events, and gives each incident an id.

    `model_hash` is the bundle's. A new `epoch` is drawn unless one is given. `labels` names the objects
    that are at an event's place now.
    """

    def __init__(
        self,
        model_hash: str,
        *,
        device: str | None = None,
        camera: str | None = None,
        epoch: str | None = None,
        labels: Callable[[Event], Iterable[str]] | None = None,
    ) -> None:
        self.model_hash, self.device, self.camera = model_hash, device, camera
        self._open: dict[int, tuple[str, str, float]] = {}
        """Each open incident's id, group and offset."""
        self._labels = labels
        self._latest: dict[str, Message] = {}
        self._groups: dict[int, Message] = {}
        """The latest message of each of this pipeline's happenings, by their number."""
        self._cut_off: list[Message] = []
        """Those of the pipeline before, whose happenings may go on."""
        self.resume((epoch, 0) if epoch else None, [])

    def resume(self, count: tuple[str, int] | None, left_open: list[Message]) -> None:
        """Go on after an epoch and seq, or in a new epoch. `left_open` are latest messages, for `abandon`."""
        self.epoch, self.seq = count or (secrets.token_hex(4), 0)
        stored = {message["id"]: message for message in left_open}
        # A happening cannot be named after an incident whose first message was never stored or sent.
        unsent = self._latest.keys() - stored.keys()
        self._groups = {number: last for number, last in self._groups.items() if last["group"] not in unsent}
        self._latest = stored
        self._open.clear()

    def change_pipeline(self, ends: list[Message]) -> None:
        """Expect a new pipeline's numbers. `ends` are those of the incidents that the last one left open."""
        self._cut_off = [*self._cut_off, *self._groups.values(), *ends][-MOST_GROUPS:]
        self._groups.clear()

    def group(self, event: Event) -> str | None:
        """The `group` of the event's happening, if that has had a message."""
        last = self._groups.get(event.group)
        return last["group"] if last else None

    def is_open(self, event: Event) -> bool:
        """Whether the event's incident has had a message, and no end."""
        return event.incident in self._open

    def event(
        self,
        event: Event,
        *,
        clip: str | None = None,
        clip_wall_s: float | None = None,
        offset_s: float = 0.0,
    ) -> Message:
        """The message for `event`, whose times are moved by `offset_s`.

        `run` passes wall time less stream time. An incident keeps the offset that it opened with, so that
        its duration is right even if the clock is set meanwhile. `scan` passes the `clip` from whose
        start the times count and, if it is dated, the Unix time of that start.
        """
        self.seq += 1
        if event.type == "new" or event.incident not in self._open:
            identity = hashlib.sha256(f"{self.epoch}/{self.seq}".encode()).hexdigest()[:16]
            group = self.group(event) or self._group_cut_off(event, offset_s) or identity
            self._open[event.incident] = identity, group, offset_s
        identity, group, offset_s = self._open[event.incident]
        objects = set(self._latest.get(identity, {}).get("objects", ()))
        objects.update(self._labels(event) if self._labels else ())
        message = _with_clip(
            {
                "schema": SCHEMA,
                "epoch": self.epoch,
                "seq": self.seq,
                "type": event.type,
                "id": identity,
                "group": group,
                "kind": event.kind,
                "device": self.device,
                "camera": self.camera,
                "time": _rounded(event.time + offset_s),
                "start_time": _rounded(event.start_time + offset_s),
                "end_time": None if event.end_time is None else _rounded(event.end_time + offset_s),
                "score": _rounded(event.score),
                "top_score": _rounded(event.top_score),
                "box": [int(edge) for edge in event.box],
                "frame_size": [int(side) for side in event.frame_size],
                "zones": list(event.zones),
                "objects": sorted(objects)[:MOST_LABELS],
                "reason": event.reason,
                "action": event.action,
                "path": None if event.path is None else [[int(x), int(y)] for x, y in event.path],
                "interrupted": bool(event.interrupted),
                "model": self.model_hash[:8],
            },
            clip,
            clip_wall_s,
        )
        self._latest[identity] = message
        self._remember(event.group, message)
        if event.type == "end":
            del self._latest[identity], self._open[event.incident]
        return message

    def _group_cut_off(self, event: Event, offset_s: float) -> str | None:
        """The group of the happening that an earlier pipeline saw at the event's place, just before."""
        for last in reversed(self._cut_off):
            is_recent = 0 <= event.time + offset_s - (last["end_time"] or last["time"]) <= GROUP_S
            if is_recent and gap(last["box"], event.box) <= NEAR * event.frame_size[0]:
                return str(last.get("group", last["id"]))
        return None

    def _remember(self, number: int, message: Message) -> None:
        self._groups.pop(number, None)
        self._groups[number] = message
        if len(self._groups) > MOST_GROUPS:
            del self._groups[next(iter(self._groups))]

    def abandon(self) -> Iterator[Message]:
        """End each incident whose pipeline is gone, at the time of its last message."""
        self._open.clear()
        while self._latest:
            last = self._latest.pop(next(iter(self._latest)))
            self.seq += 1
            ending = {"type": "end", "end_time": last["time"], "interrupted": True}
            yield last | ending | {"epoch": self.epoch, "seq": self.seq}

    def health(
        self,
        health: Health,
        time_s: float,
        *,
        notice: str | None = None,
        clip: str | None = None,
        clip_wall_s: float | None = None,
    ) -> Message:
        """The line for a change of health or notice. It never reaches the events topic, so has no `seq`."""
        message = {
            "type": "health",
            "health": health,
            "notice": notice,
            "device": self.device,
            "camera": self.camera,
            "time": _rounded(time_s),
        }
        return _with_clip(message, clip, clip_wall_s)


def _rounded(value: float) -> float:
    return round(float(value), 3)


def _with_clip(message: Message, clip: str | None, clip_wall_s: float | None) -> Message:
    if clip is not None:
        message["clip"] = clip
    if clip_wall_s is not None:
        message["wall_time"] = _rounded(clip_wall_s + message["time"])
    return message
