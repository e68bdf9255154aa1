"""Parts of the view as users give them: masks as pictures, and polygons as text."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from oddwatch.device.frames.video import open_file, video_stream
from oddwatch.edge import Settings
from oddwatch.edge.areas import checked_polygon
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes

_MID_GREY = 128


def parse_settings(
    zones: Sequence[str], ignore: Sequence[str], alert_on: Sequence[str] = (), *, online: bool = True
) -> Settings:
    """Settings from the values of `--zone`, `--ignore` and `--alert-on`."""
    named = {}
    for text in zones:
        name, _, points = (part.strip() for part in text.rpartition("="))
        if not name:
            raise InputError(f"--zone {text[:200]!r} has no name: write it as gate=0.1,0.2,0.5,0.9.")
        if name in named:
            raise InputError(f"Two zones are named {name!r}: give each its own name.")
        named[name] = checked_polygon(points, f"--zone {name}")
    return Settings(
        online=online,
        ignore=tuple(checked_polygon(text, "an ignored area") for text in ignore),
        zones=named,
        alert_on=tuple(alert_on),
    )


def read_mask(path: Path) -> Bytes:
    """Return a picture as (height, width) grey. What is transparent is watched, like white."""
    picture = None
    try:
        with open_file(path) as container:
            if stream := video_stream(container):
                picture = next(container.decode(stream), None)
    except av.FFmpegError as error:
        raise InputError(f"The mask {path} cannot be read ({error.strerror}): give a PNG picture.") from None
    if picture is None:
        raise InputError(f"The mask {path} is not a picture: give a PNG picture.")
    pixels = picture.to_ndarray(format="rgba")
    clear = pixels[..., 3] < _MID_GREY
    mask: Bytes = np.where(clear, 255, pixels[..., :3].max(axis=2)).astype(np.uint8)
    if mask.max() < _MID_GREY:
        raise InputError(f"The mask {path} is black all over: paint white what should be watched.")
    if clear.any() and mask.min() >= _MID_GREY:
        raise InputError(f"The mask {path} is partly transparent, with no black: paint black what to ignore.")
    return mask
