"""Snapshots and clips of incidents. All disk work is done in one thread, which nothing waits for."""

import logging
import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

import av

from oddwatch.device.frames.pictures import snapshot_jpeg
from oddwatch.device.frames.remux import Cutter, Piece, Remuxer, Track
from oddwatch.device.frames.video import Decoded
from oddwatch.device.live.media_files import MediaFiles, file_stem
from oddwatch.device.messages import Message
from oddwatch.edge.frames import Frame

log = logging.getLogger(__name__)

POST_ROLL_S = 2.0
MAX_CLIP_S = 120.0
"""Counted from the event, so without the pre-roll."""
PRE_ROLL_BYTES = 4_000_000

_CLOSE_S = 5.0
# What one camera may have waiting for the disk: a whole pre-roll and a little, and two 1080p frames.
_WAITING_VIDEO_BYTES, _WAITING_PICTURE_BYTES = 4_500_000, 3_500_000
# What a packet costs beyond its data, in memory and at most in a file; and a file's header.
_PIECE_BYTES = 256
_HEADER_BYTES = 4096


def _cost(piece: Piece) -> int:
    return len(piece.data) + _PIECE_BYTES


class Media:
    """The media folder of all cameras. Nothing is made or started until there is something to save."""

    def __init__(self, folder: Path, quota_mb: float) -> None:
        self.failures = 0
        """Snapshots and clips that were lost or cut short."""
        self._folder = folder
        self._quota_bytes = quota_mb * 1e6
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._writer: threading.Thread | None = None

    def camera(
        self, name: str, save_snapshots: bool = False, save_clips: bool = False, pre_roll_s: float = 5.0
    ) -> "CameraMedia":
        """One camera's part."""
        return CameraMedia(self, name, save_snapshots, save_clips, pre_roll_s)

    @cached_property
    def files(self) -> MediaFiles:
        """For use in jobs only."""
        return MediaFiles(self._folder, self._quota_bytes)

    def submit(self, job: Callable[[], object]) -> None:
        """Have `job` done after those before it."""
        self._jobs.put(job)
        with self._lock:
            if self._writer is None:
                self._writer = threading.Thread(target=self._work, name="media", daemon=True)
                self._writer.start()

    def flush(self) -> None:
        """Wait a few seconds at most for the jobs so far."""
        if self._writer is not None:
            done = threading.Event()
            self.submit(done.set)
            done.wait(_CLOSE_S)

    def failed(self, cause: object) -> None:
        """Count a loss, and log it ever more rarely."""
        self.failures += 1
        if self.failures.bit_count() == 1:
            message = "A snapshot or clip in %s was lost or cut short (%s), %d so far."
            log.warning(message, self._folder, cause, self.failures)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception as error:  # One bad file must not end the saving for every camera.
                self.failed(getattr(error, "strerror", None) or repr(error))


class _Allowance:
    """Submits jobs for as long as those that are waiting hold under `most_bytes`."""

    def __init__(self, media: Media, most_bytes: int) -> None:
        self._media, self._most_bytes = media, most_bytes
        # Each count has one thread that writes it at a time.
        self._submitted = self._started = 0

    def submit(self, job: Callable[[], None], size: int) -> bool:
        def run() -> None:
            self._started += size
            job()

        if self._submitted - self._started >= self._most_bytes:
            self._media.failed("the disk is too slow")
            return False
        self._submitted += size
        self._media.submit(run)
        return True


class _PreRoll:
    """The latest pieces, from a keyframe that is at least `length_s` old where memory allows."""

    def __init__(self, length_s: float) -> None:
        self._length_s = length_s
        self._groups: deque[list[Piece]] = deque()
        self._bytes = 0

    def add(self, piece: Piece) -> None:
        groups = self._groups
        if piece.keyframe:
            groups.append([])
        if not groups:
            return
        groups[-1].append(piece)
        self._bytes += _cost(piece)
        while self._bytes > PRE_ROLL_BYTES or (
            len(groups) > 1 and groups[1][0].shown_s <= piece.shown_s - self._length_s
        ):
            self._bytes -= sum(map(_cost, groups.popleft()))

    def clear(self) -> None:
        self._groups.clear()
        self._bytes = 0

    def __iter__(self) -> Iterator[Piece]:
        return (piece for group in self._groups for piece in group)


class _ClipFile:
    """One clip, as the writing thread sees it. After a failure it keeps what it has and takes no more."""

    def __init__(self, media: Media, camera: str, stem: str) -> None:
        self._media, self._camera, self._stem = media, camera, stem
        self._open: tuple[Path, Remuxer] | None = None
        self._cleanup = ExitStack()
        self._closed = False

    def write(self, piece: Piece) -> None:
        if self._closed or (self._open is None and not piece.keyframe):
            return
        files, size = self._media.files, _cost(piece)
        try:
            if self._open is None:
                path = files.create(self._camera, self._stem + piece.track.suffix)
                self._cleanup.callback(files.finish, path)
                self._open = path, Remuxer(path, piece)
                self._cleanup.callback(self._open[1].close)
                size += _HEADER_BYTES
            if files.reserve(self._open[0], size):
                self._open[1].write(piece)
                return
            cause = "the quota is too small"
        except (OSError, ValueError, av.FFmpegError) as error:
            cause = getattr(error, "strerror", None) or str(error)
        self._media.failed(cause)
        self.close()

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()


class CameraMedia:
    """Saves one camera's incidents. `tap` is called by the decoder's thread, and `event` by the scorer's.

    Incidents that overlap share the clip of the first.
    """

    def __init__(
        self, media: Media, name: str, save_snapshots: bool, save_clips: bool, pre_roll_s: float
    ) -> None:
        self._media, self._name = media, name
        self._save_snapshots, self._save_clips = save_snapshots, save_clips
        self._cutter = Cutter()
        self._lock = threading.RLock()
        # The decoder can be a second ahead of the scorer.
        self._pre_roll = _PreRoll(pre_roll_s + 1.0)
        self._track: Track | None = None
        self._now_s = 0.0
        self._incidents: set[str] = set()
        self._clip: _ClipFile | None = None
        self._limit_s = self._until_s = math.inf
        self._video = _Allowance(media, _WAITING_VIDEO_BYTES)
        self._pictures = _Allowance(media, _WAITING_PICTURE_BYTES)

    def tap(self, frame: Decoded) -> None:
        """Take a frame's packets, even if the frame itself will be dropped."""
        if not self._save_clips:
            return
        pieces = self._cutter.pieces(frame)
        with self._lock:
            for piece in pieces:
                if piece.track is not self._track:
                    self._track = piece.track
                    self.forget()
                if piece.track.codec == "rawvideo":
                    log.warning("Camera %s sends uncompressed video, so no clips are saved.", self._name)
                    self._save_clips = False
                    return
                self._pre_roll.add(piece)
                self._record(piece)
            self._now_s = frame.time_s
            if self._now_s >= self._until_s:
                self._end_clip()

    def event(self, message: Message, frame: Frame | None) -> None:
        """Act on an event message. `frame` is the one that caused it, if any."""
        with self._lock:
            if message["type"] == "new":
                if self._save_clips:
                    self._begin_clip(message)
                if self._save_snapshots and frame is not None:
                    self._snapshot(message, frame)
            elif message["type"] == "end" and message["id"] in self._incidents:
                self._incidents.remove(message["id"])
                if not self._incidents:
                    self._until_s = min(self._now_s + POST_ROLL_S, self._limit_s)
                    if message["interrupted"]:
                        self._end_clip()

    def forget(self) -> None:
        """End the clip and empty the pre-roll. Call it on arming and disarming, so no clip spans either."""
        with self._lock:
            self._end_clip()
            self._pre_roll.clear()

    def close(self) -> None:
        """Finish the files, waiting a few seconds at most."""
        self._save_snapshots = self._save_clips = False
        self.forget()
        self._media.flush()

    def _begin_clip(self, message: Message) -> None:
        self._incidents.add(message["id"])
        self._until_s = self._limit_s = self._now_s + MAX_CLIP_S if self._clip is None else self._limit_s
        if self._clip is None:
            self._clip = _ClipFile(self._media, self._name, file_stem(message))
            for piece in self._pre_roll:
                self._record(piece)

    def _record(self, piece: Piece) -> None:
        if self._clip is not None and not self._video.submit(partial(self._clip.write, piece), _cost(piece)):
            self._end_clip()

    def _end_clip(self) -> None:
        if self._clip is not None:
            self._media.submit(self._clip.close)
        self._clip, self._until_s = None, math.inf
        self._incidents.clear()

    def _snapshot(self, message: Message, frame: Frame) -> None:
        def save() -> None:
            jpeg, files = snapshot_jpeg(frame, message["box"]), self._media.files
            path = files.create(self._name, file_stem(message) + ".jpg")
            try:
                if files.reserve(path, len(jpeg)):
                    path.write_bytes(jpeg)
                else:
                    self._media.failed("the quota is too small")
            except OSError:
                path.unlink()
                raise
            finally:
                files.finish(path)

        self._pictures.submit(save, frame.luma.size * 3 // 2)
