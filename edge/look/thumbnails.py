"""The whole view in about a hundred patches of brightness and colour."""

import math

import numpy as np

from oddwatch.edge.frames import Bytes
from oddwatch.edge.scene import Scene
from oddwatch.edge.view import View
from oddwatch.kernels.looks import shrink

_PATCHES = 128
_GREY = np.zeros((0, 0, 0), np.float32)


def thumbnail_shape(view: View) -> tuple[int, int, int]:
    """Return the planes, rows and columns. Patches are about square, and hold whole cells."""
    rows, columns = view.cells
    side = max(math.sqrt(rows * columns / _PATCHES), 1)
    return 3, max(round(rows / side), 1), max(round(columns / side), 1)


def thumbnail(scene: Scene) -> Bytes:
    """Return log brightness, U and V of the picture that the settled picture has just taken in."""
    out, chroma = np.empty(thumbnail_shape(scene.view), np.uint8), scene.settled.chroma
    shrink(scene.half, _GREY if chroma is None else chroma, *scene.view.cells, out)
    return out
