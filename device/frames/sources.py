"""What `run` watches: a live camera, or recordings played as if they were one."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from oddwatch.device.frames.footage import VideoClip, find_clips
from oddwatch.device.frames.packets import Tap
from oddwatch.device.frames.stream import Outage
from oddwatch.device.urls import Url, looks_like_url, parse_url
from oddwatch.edge.frames import Frame

Source = Url | Path | list[VideoClip]
"""A network camera, a V4L2 device, or recordings."""

_POLL_S = 0.1
"""The longest that a recording waits without asking whether to stop."""


def parse_source(text: str) -> Source:
    """Tell what kind of source `text` names, without opening it."""
    if not os.path.exists(text) and looks_like_url(text):
        schemes = "rtsp", "rtsps", "http", "https"
        return parse_url(text, schemes, what="camera", example="rtsp://USER:PASSWORD@HOST:554/PATH")
    # A USB camera's device is missing while it is unplugged.
    if text.startswith(("/dev/video", "/dev/v4l/")) or (os.path.exists(text) and Path(text).is_char_device()):
        return Path(text)
    return find_clips([Path(text)])


def play_clips(
    clips: Sequence[VideoClip], stopped: Callable[[], bool], tap: Tap | None = None
) -> Generator[Frame | Outage]:
    """Yield every frame when it is due, with an `Outage` between clips, until the end or `stopped()`."""
    for index, clip in enumerate(clips):
        if index:
            yield Outage("the clip ended")
        started_at, started_wall_s = time.monotonic(), time.time()
        for frame in clip.frames(tap):
            while not stopped() and (early_s := started_at + frame.time_s - time.monotonic()) > 0:
                time.sleep(min(early_s, _POLL_S))
            if stopped():
                return
            yield frame._replace(wall_s=started_wall_s + frame.time_s)
