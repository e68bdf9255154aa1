"""Clips of incidents, cut from a camera's packets."""

import logging
import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.device.frames.remux import Remuxer, file_suffix
from oddwatch.device.live.media_files import file_stem
from oddwatch.device.live.media_writer import Backlog, MediaWriter
from oddwatch.device.messages import Message

log = logging.getLogger(__name__)

POST_ROLL_S = 2.0
MAX_CLIP_S = 120.0
"""Counted from the event, so without the pre-roll."""
PRE_ROLL_BYTES = 4_000_000

# What one camera may have waiting for the disk: a whole pre-roll and a little.
_BACKLOG_BYTES = 4_500_000
# What a packet costs beyond its data, in memory and at most in a file; and a file's header.
_PACKET_BYTES = 512
_HEADER_BYTES = 4096


def _cost(packet: Packet) -> int:
    return packet.data.size + _PACKET_BYTES


class _PreRoll:
    """The latest packets, from a keyframe that is at least `length_s` old where memory allows."""

    def __init__(self, length_s: float) -> None:
        self._length_s = length_s
        self._groups: deque[list[Packet]] = deque()
        self._bytes = 0

    def add(self, packet: Packet) -> None:
        groups = self._groups
        if packet.keyframe:
            groups.append([])
        if not groups:
            return
        groups[-1].append(packet)
        self._bytes += _cost(packet)
        while self._bytes > PRE_ROLL_BYTES or (
            len(groups) > 1 and groups[1][0].time_s <= packet.time_s - self._length_s
        ):
            self._bytes -= sum(map(_cost, groups.popleft()))

    def clear(self) -> None:
        self._groups.clear()
        self._bytes = 0

    def __iter__(self) -> Iterator[Packet]:
        return (packet for group in self._groups for packet in group)


class _ClipFile:
    """One clip, as the writing thread sees it. After a failure it keeps what it has and takes no more."""

    def __init__(self, writer: MediaWriter, camera: str, stem: str) -> None:
        self._writer, self._camera, self._stem = writer, camera, stem
        self._open: tuple[Path, Remuxer] | None = None
        self._cleanup = ExitStack()
        self._closed = False

    def write(self, packet: Packet) -> None:
        if self._closed or (self._open is None and not packet.keyframe):
            return
        files, size = self._writer.files, _cost(packet)
        try:
            if self._open is None:
                name = self._stem + file_suffix(packet.encoding)
                path = self._cleanup.enter_context(files.create(self._camera, name))
                self._open = path, self._cleanup.enter_context(closing(Remuxer(path, packet)))
                size += _HEADER_BYTES
            files.reserve(self._open[0], size)
            self._open[1].write(packet)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()


class ClipRecorder:
    """Keeps one camera's pre-roll, and saves a clip while an incident is open. Any thread may call it.

    Incidents that overlap share the clip of the first.
    """

    def __init__(self, writer: MediaWriter, camera: str, pre_roll_s: float) -> None:
        self._writer, self._camera = writer, camera
        self._backlog = Backlog(writer, _BACKLOG_BYTES)
        self._lock = threading.RLock()
        # The reader can be a second ahead of the scorer.
        self._pre_roll = _PreRoll(pre_roll_s + 1.0)
        self._encoding: Encoding | None = None
        self._now_s = 0.0
        self._incidents: set[str] = set()
        self._clip: _ClipFile | None = None
        self._limit_s = self._until_s = math.inf

    def add(self, packet: Packet) -> None:
        """Take the camera's next packet."""
        if packet.encoding.codec == "rawvideo":
            if packet.encoding is not self._encoding:
                log.warning("Camera %s sends uncompressed video, so no clips are saved.", self._camera)
            self._encoding = packet.encoding
            return
        with self._lock:
            if packet.encoding is not self._encoding:
                self._encoding = packet.encoding
                self.forget()
            self._pre_roll.add(packet)
            self._write(packet)
            self._now_s = packet.time_s
            if self._now_s >= self._until_s:
                self._end_clip()

    def event(self, message: Message) -> None:
        """Begin a clip with a new incident, and end it soon after the last one."""
        with self._lock:
            if message["type"] == "new":
                self._incidents.add(message["id"])
                if self._clip is None:
                    self._clip = _ClipFile(self._writer, self._camera, file_stem(message))
                    self._limit_s = self._now_s + MAX_CLIP_S
                    for packet in self._pre_roll:
                        self._write(packet)
                self._until_s = self._limit_s
            elif message["type"] == "end" and message["id"] in self._incidents:
                self._incidents.remove(message["id"])
                if not self._incidents:
                    self._until_s = min(self._now_s + POST_ROLL_S, self._limit_s)
                    if message["interrupted"]:
                        self._end_clip()

    def forget(self) -> None:
        """End the clip and empty the pre-roll."""
        with self._lock:
            self._end_clip()
            self._pre_roll.clear()

    def _write(self, packet: Packet) -> None:
        if self._clip and not self._backlog.submit(partial(self._clip.write, packet), _cost(packet)):
            self._end_clip()

    def _end_clip(self) -> None:
        if self._clip:
            self._writer.submit(self._clip.close)
        self._clip, self._until_s = None, math.inf
        self._incidents.clear()
