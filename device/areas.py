"""Parts of the view as users give them: masks as pictures, and polygons as text."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddwatch.edge import Settings
from oddwatch.edge.areas import checked_polygon
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes

_MID_GREY = 128
_STRIP_PIXELS = 2**20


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
    from PIL import Image

    try:
        # The warning is about a size that is allowed.
        quietly = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quietly, Image.open(path) as picture:
            picture.load()
            mask, has_clear = np.empty((picture.height, picture.width), np.uint8), False
            step = max(_STRIP_PIXELS // picture.width, 1)
            for top in range(0, picture.height, step):
                strip = picture.crop((0, top, picture.width, min(top + step, picture.height)))
                # Pillow would clip 16-bit grey, not scale it.
                if strip.mode.startswith("I"):
                    strip = Image.fromarray(np.asarray(strip) >> 8)
                red, green, blue, alpha = map(np.asarray, strip.convert("RGBA").split())
                clear = alpha < _MID_GREY
                mask[top : top + step] = np.where(clear, 255, np.maximum(np.maximum(red, green), blue))
                has_clear |= bool(clear.any())
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is no picture, or is damaged or too large"
        raise InputError(f"The mask {path} cannot be read ({cause}): give a PNG picture.") from None
    if mask.max() < _MID_GREY:
        raise InputError(f"The mask {path} is black all over: paint white what should be watched.")
    if has_clear and mask.min() >= _MID_GREY:
        raise InputError(f"The mask {path} is partly transparent, with no black: paint black what to ignore.")
    return mask
