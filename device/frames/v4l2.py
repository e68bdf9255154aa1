"""USB cameras: the two things that FFmpeg's V4L2 reader does not do by itself.

It would put the camera in a mode of its own choice, and its wait for a frame has no time limit.
The numbers and layouts are those of linux/videodev2.h on 64-bit Linux.
"""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from oddwatch.edge.errors import InputError

_GET_FORMAT, _GET_PARAMETERS, _STREAM_OFF = 0xC0D05604, 0xC0CC5615, 0x40045613
_CAPTURE, _CAPTURE_IN_PLANES = struct.pack("I", 1), struct.pack("I", 9)
_FORMAT = struct.Struct("8xII4s188x")
"""Width, height and the code of the pixel format."""
_PARAMETERS = struct.Struct("12xII184x")
"""The seconds between frames, as a fraction."""

_FFMPEG_NAMES = {
    "MJPG": "mjpeg",
    "JPEG": "mjpeg",
    "H264": "h264",
    "HEVC": "hevc",
    "YUYV": "yuyv422",
    "UYVY": "uyvy422",
    "422P": "yuv422p",
    "YU12": "yuv420p",
    "NV12": "nv12",
    "GREY": "gray",
    "Y16 ": "gray16le",
    "RGB3": "rgb24",
    "BGR3": "bgr24",
    "RGBP": "rgb565le",
}


def current_mode(device: Path) -> dict[str, str]:
    """FFmpeg's options for the format, size and rate that the camera is set to.

    Raises OSError, or InputError for a format that cannot be read.
    """
    descriptor = os.open(device, os.O_RDWR | os.O_NONBLOCK)
    try:
        try:
            kind = _CAPTURE
            width, height, code = _ask(descriptor, _GET_FORMAT, _FORMAT, kind)
        except OSError:
            kind = _CAPTURE_IN_PLANES
            width, height, code = _ask(descriptor, _GET_FORMAT, _FORMAT, kind)
        seconds = frames = 0
        with suppress(OSError):  # A driver need not state a rate.
            seconds, frames = _ask(descriptor, _GET_PARAMETERS, _PARAMETERS, kind)
    finally:
        os.close(descriptor)
    if (name := code.decode("latin-1")) not in _FFMPEG_NAMES:
        raise InputError(f"its format, {name!r}, cannot be read; choose MJPG or YUYV with v4l2-ctl")
    options = {"input_format": _FFMPEG_NAMES[name], "video_size": f"{width}x{height}"}
    # FFmpeg sets the format even when it is the same, and a USB camera then goes back to its default rate.
    return {**options, "framerate": f"{frames}/{seconds}"} if seconds and frames else options


def stop_capture(device: Path) -> None:
    """Make a read of `device` that is waiting in another thread fail.

    A driver takes this order only through the descriptor that is capturing, which FFmpeg does not give out.
    """
    with suppress(OSError):
        camera = device.stat()
        for number in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                if os.path.samestat(os.fstat(number), camera):
                    for kind in _CAPTURE, _CAPTURE_IN_PLANES:
                        with suppress(OSError):
                            fcntl.ioctl(number, _STREAM_OFF, kind)


def _ask(descriptor: int, request: int, layout: struct.Struct, kind: bytes) -> tuple[Any, ...]:
    return layout.unpack(fcntl.ioctl(descriptor, request, kind.ljust(layout.size, b"\0")))
