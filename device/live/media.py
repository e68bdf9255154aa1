"""What a camera saves of its incidents: snapshots and clips."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.frames.packets import Packet
from oddwatch.device.frames.pictures import jpeg_with_box, snapshot_jpeg
from oddwatch.device.live.clips import ClipRecorder
from oddwatch.device.live.media_files import CLEAR, CLIPS, COPY, SHARED, SNAPSHOT, USUAL, file_stem
from oddwatch.device.live.media_writer import Backlog, MediaWriter
from oddwatch.device.live.quiet_pictures import QuietPictures
from oddwatch.device.messages import Message
from oddwatch.edge.frames import Frame

# What one camera may have waiting for the disk: two 1080p frames.
_BACKLOG_BYTES = 3_500_000
_INDEX_S = 2.0
_EDGE = 0.06
"""A box within this share of the view's width or height of an edge may hold only a part of its thing."""


class Clip(NamedTuple):
    """A file that shows an incident."""

    path: Path
    finished: bool
    offset_s: float
    """Where the incident's own clip would begin, in one that it shares."""


class Media(MediaWriter):
    """The media folder of all cameras. Once it serves the page, any thread may look for files."""

    def __init__(self, folder: Path, quota_mb: float) -> None:
        super().__init__(folder, quota_mb)
        self._indexed = threading.Event()

    def serve_page(self) -> None:
        """Read the folder, and from now on save what the web page needs as well."""

        def index() -> None:
            if self.files:
                self._indexed.set()

        self.for_page = True
        self.submit(index)

    def wait_for_index(self) -> None:
        """Wait a moment at most. Until the folder has been read, nothing is found."""
        self._indexed.wait(_INDEX_S)

    @property
    def changes(self) -> int:
        """Differs whenever something else may be found."""
        return self.files.changes if self._indexed.is_set() else -1

    def find(self, identity: str, ending: str) -> Path | None:
        """The incident's finished file of that kind."""
        path = self.files.find(identity, ending) if self._indexed.is_set() else None
        return path if path and not self.files.is_open(path) else None

    def find_picture(self, identity: str) -> Path | None:
        """The picture that shows the incident best."""
        return self.find(identity, CLEAR) or self.find(identity, SNAPSHOT)

    def find_clip(self, identity: str) -> Clip | None:
        """The incident's own clip or the one that it shares, or that clip's playable copy if it has one."""
        offset_s = 0.0
        if note := self.find(identity, SHARED):
            with suppress(OSError, ValueError):
                identity, later_s = note.read_text().split()
                offset_s = float(later_s)
        for ending in (COPY, *CLIPS) if self._indexed.is_set() else ():
            if path := self.files.find(identity, ending):
                return Clip(path, not self.files.is_open(path), offset_s)
        return None

    def camera(
        self, name: str, save_snapshots: bool = False, save_clips: bool = False, pre_roll_s: float = 5.0
    ) -> "CameraMedia":
        """One camera's part."""
        return CameraMedia(
            self, name, save_snapshots, ClipRecorder(self, name, pre_roll_s) if save_clips else None
        )


class CameraMedia:
    """Saves one camera's incidents. `tap` is called by the reader's thread, and `event` by the scorer's."""

    def __init__(
        self, writer: MediaWriter, name: str, save_snapshots: bool, clips: ClipRecorder | None
    ) -> None:
        self._writer, self._name, self._clips = writer, name, clips
        self._snapshots = Backlog(writer, _BACKLOG_BYTES) if save_snapshots else None
        self._quiet = QuietPictures()
        self._entering: dict[str, tuple[str, set[int]]] = {}
        """By id, the file stem and first edges of each open incident that has not left any of those."""

    def tap(self, packet: Packet) -> None:
        """Take a packet, even if its frame will be dropped."""
        if clips := self._clips:
            clips.add(packet)

    def quiet(self, frame: Frame) -> None:
        """Take a frame of an armed camera in which nothing is wrong."""
        if self._snapshots and self._writer.for_page and self._quiet.is_due(frame.time_s):
            self._writer.submit(partial(self._quiet.add, frame))

    def event(self, message: Message, frame: Frame | None) -> None:
        """Act on an event message. `frame` is the one that caused it, if any."""
        if clips := self._clips:
            clips.event(message)
        if (snapshots := self._snapshots) and frame and (name := self._picture_due(message, frame)):
            snapshots.submit(partial(self._save_picture, *name, message, frame), frame.luma.size * 3 // 2)

    def forget(self) -> None:
        """End the clip, and drop what is in memory. Call it on arming and disarming: nothing spans either."""
        if clips := self._clips:
            clips.forget()
        self._entering.clear()
        if self._writer.for_page:
            self._writer.submit(self._quiet.clear)

    def close(self) -> None:
        """Finish the files, waiting a few seconds at most."""
        clips, self._clips, self._snapshots = self._clips, None, None
        if clips:
            clips.forget()
        self._writer.flush()

    def _picture_due(self, message: Message, frame: Frame) -> tuple[str, str] | None:
        """The stem and ending under which to save this frame, if it is to be saved."""
        identity, edges = message["id"], _edges_near(message["box"], frame)
        if message["type"] == "new":
            if self._writer.for_page and edges:
                self._entering[identity] = file_stem(message), edges
            return file_stem(message), SNAPSHOT
        if (entering := self._entering.pop(identity, None)) and message["type"] == "update":
            stem, first_edges = entering
            if first_edges - edges:
                return stem, CLEAR
            self._entering[identity] = entering
        return None

    def _save_picture(self, stem: str, ending: str, message: Message, frame: Frame) -> None:
        files, box = self._writer.files, message["box"]
        # The usual picture goes first, so that a page which finds the other finds the same box in both.
        if self._writer.for_page and (
            usual := self._quiet.before(frame.time_s - (message["time"] - message["start_time"]))
        ):
            if earlier := files.find(message["id"], USUAL):
                files.discard(earlier)
            files.save(self._name, stem + USUAL, jpeg_with_box(usual, box, frame.luma.shape[::-1]))
        files.save(self._name, stem + ending, snapshot_jpeg(frame, box))


def _edges_near(box: list[int], frame: Frame) -> set[int]:
    (height, width), (left, top, right, bottom) = frame.luma.shape, box
    gaps = left / width, top / height, 1 - right / width, 1 - bottom / height
    return {side for side, gap in enumerate(gaps) if gap < _EDGE}
