"""Clips of incidents, cut from a camera's packets."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from oddwatch.device.frames.encode import Compressor
from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.device.frames.remux import Remuxer, file_suffix
from oddwatch.device.frames.sleeper import LONGEST_NAP_S
from oddwatch.device.live.media_files import SHARED, file_stem
from oddwatch.device.live.media_writer import Backlog, MediaWriter
from oddwatch.device.messages import Message

POST_ROLL_S = 2.0
MAX_CLIP_S = 120.0
"""Counted from the event, so without the pre-roll."""
PRE_ROLL_BYTES = 4_000_000

# What one camera may have waiting for the disk: a whole pre-roll and a little.
_BACKLOG_BYTES = 4_500_000
# What a packet costs beyond its data, in memory and at most in a file; and a file's header.
_PACKET_BYTES = 512
_HEADER_BYTES = 4096
# A second of H.264, which is written at once, is smaller than so many uncompressed frames.
_RAW_FRAMES_AHEAD = 4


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
        self._open: tuple[Path, Remuxer | Compressor] | None = None
        self._cleanup = ExitStack()
        self._closed = False
        self._reserved = 0

    def write(self, packet: Packet) -> None:
        if self._closed or (self._open is None and not packet.keyframe):
            return
        files, size, is_raw = self._writer.files, _cost(packet), packet.encoding.codec == "rawvideo"
        try:
            if self._open is None:
                name = self._stem + (".mp4" if is_raw else file_suffix(packet.encoding))
                path = self._cleanup.enter_context(files.create(self._camera, name))
                output = Compressor(path, packet) if is_raw else Remuxer(path, packet)
                self._open = path, self._cleanup.enter_context(closing(output))
                size += _HEADER_BYTES
            if is_raw:  # Its size is not known beforehand, so room is kept ahead of the file.
                size = max(0, self._open[0].stat().st_size + _RAW_FRAMES_AHEAD * size - self._reserved)
                self._reserved += size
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
        # The reader is ahead of the scorer by up to a second, or by a nap.
        self._pre_roll = _PreRoll(pre_roll_s + LONGEST_NAP_S)
        self._encoding: Encoding | None = None
        self._now_s = 0.0
        self._incidents: set[str] = set()
        self._clip: _ClipFile | None = None
        self._first = "", 0.0
        """The incident that began the clip, and the stream time then."""
        self._limit_s = self._until_s = math.inf

    def add(self, packet: Packet) -> None:
        """Take the camera's next packet."""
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
                    self._first, self._limit_s = (message["id"], self._now_s), self._now_s + MAX_CLIP_S
                    for packet in self._pre_roll:
                        self._write(packet)
                elif self._writer.for_page:
                    self._note_shared(message)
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

    def _note_shared(self, message: Message) -> None:
        """Save whose clip the incident is in, and how much later it opened."""
        name, note = file_stem(message) + SHARED, f"{self._first[0]} {self._now_s - self._first[1]:.1f}\n"
        self._writer.submit(lambda: self._writer.files.save(self._camera, name, note.encode()))

    def _write(self, packet: Packet) -> None:
        if self._clip and not self._backlog.submit(partial(self._clip.write, packet), _cost(packet)):
            self._end_clip()

    def _end_clip(self) -> None:
        if self._clip:
            self._writer.submit(self._clip.close)
        self._clip, self._until_s = None, math.inf
        self._incidents.clear()
