"""What a camera saves of its incidents: snapshots and clips."""

from functools import partial

from oddwatch.device.frames.packets import Packet
from oddwatch.device.frames.pictures import snapshot_jpeg
from oddwatch.device.live.clips import ClipRecorder
from oddwatch.device.live.media_files import file_stem
from oddwatch.device.live.media_writer import Backlog, MediaWriter
from oddwatch.device.messages import Message
from oddwatch.edge.frames import Frame

# What one camera may have waiting for the disk: two 1080p frames.
_BACKLOG_BYTES = 3_500_000


class Media(MediaWriter):
    """The media folder of all cameras."""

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

    def tap(self, packet: Packet) -> None:
        """Take a packet, even if its frame will be dropped."""
        if clips := self._clips:
            clips.add(packet)

    def event(self, message: Message, frame: Frame | None) -> None:
        """Act on an event message. `frame` is the one that caused it, if any."""
        if clips := self._clips:
            clips.event(message)
        if (snapshots := self._snapshots) and frame and message["type"] == "new":
            snapshots.submit(partial(self._save_snapshot, message, frame), frame.luma.size * 3 // 2)

    def forget(self) -> None:
        """End the clip and empty the pre-roll. Call it on arming and disarming, so no clip spans either."""
        if clips := self._clips:
            clips.forget()

    def close(self) -> None:
        """Finish the files, waiting a few seconds at most."""
        clips, self._clips, self._snapshots = self._clips, None, None
        if clips:
            clips.forget()
        self._writer.flush()

    def _save_snapshot(self, message: Message, frame: Frame) -> None:
        jpeg, files = snapshot_jpeg(frame, message["box"]), self._writer.files
        with files.create(self._name, file_stem(message) + ".jpg") as path:
            try:
                files.reserve(path, len(jpeg))
                path.write_bytes(jpeg)
            except OSError:
                path.unlink()
                raise
