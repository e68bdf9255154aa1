"""What `run` watches: a live camera, or recordings played as if they were one."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from oddwatch.device.frames.footage import VideoClip, find_clips
from oddwatch.device.frames.packets import Packet, Tap
from oddwatch.device.frames.recordings import Recording, Splicer, join
from oddwatch.device.frames.stream import Outage
from oddwatch.device.urls import Url, looks_like_url, parse_url
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame

Source = Url | Path | list[VideoClip]
"""A network camera, a V4L2 device, or recordings."""

_POLL_S = 0.1
"""The longest that a recording waits without asking whether to stop."""


def parse_source(
    text: str, *, camera: str | None = None, start: float | None = None, fps: float | None = None
) -> Source:
    """Tell what kind of source `text` names, without opening it.

    The options are for recordings. A Frigate tree is narrowed to `camera`, if it holds one of that name.
    """
    if url := parse_camera_url(text):
        return url
    # A USB camera's device is missing while it is unplugged.
    if text.startswith(("/dev/video", "/dev/v4l/")) or (os.path.exists(text) and Path(text).is_char_device()):
        return Path(text)
    if camera is not None:
        with suppress(InputError):
            return find_clips([Path(text)], start=start, camera=camera, fps=fps)
    return find_clips([Path(text)], start=start, fps=fps)


def parse_camera_url(text: str) -> Url | None:
    """Return None if `text` is not meant as a URL."""
    if os.path.exists(text) or not looks_like_url(text):
        return None
    schemes = "rtsp", "rtsps", "http", "https"
    return parse_url(text, schemes, what="camera", example="rtsp://USER:PASSWORD@HOST:554/PATH")


def play_clips(
    clips: Sequence[VideoClip], stopped: Callable[[], bool], tap: Tap | None = None
) -> Generator[Frame | Outage]:
    """Yield every frame when it is due, with an `Outage` between recordings, until `stopped()`."""
    for index, recording in enumerate(join(clips)):
        if index:
            yield Outage("the clip ended")
        started_at = time.monotonic()
        for frame in _frames(recording, tap):
            while not stopped() and (early_s := started_at + frame.time_s - time.monotonic()) > 0:
                time.sleep(min(early_s, _POLL_S))
            if stopped():
                return
            yield frame


def _frames(recording: Recording, tap: Tap | None) -> Iterator[Frame]:
    """The recording's frames. `tap` is given its packets on the same timeline."""
    splicer = Splicer()
    for clip in recording.clips:
        packets: list[Packet] = []
        base_s = None
        for frame in splicer.place(clip.frames(packets.append if tap else None), clip.start_s):
            base_s = frame.time_s if base_s is None else base_s
            while tap and packets:
                packet = packets.pop(0)
                decoded_s = None if packet.decoded_s is None else base_s + packet.decoded_s
                tap(packet._replace(time_s=base_s + packet.time_s, decoded_s=decoded_s))
            yield frame
