"""Brings pictures of any size to the working size."""

import math

import numpy as np

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes
from oddwatch.edge.view import View, check_source_size
from oddwatch.kernels.scaling import Taps, scale


class Scaler:
    """Checks and scales one stream's pictures, following changes of size."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._shape: tuple[int, ...] = ()
        self.source_size = (view.width, view.height)
        """Width and height of the latest picture."""

    def __call__(self, luma: Bytes, limited_range: bool, out: Bytes) -> None:
        """Write the working picture to the top left of `out`, a pyramid."""
        if not isinstance(luma, np.ndarray) or luma.dtype != np.uint8 or luma.ndim != 2:
            got = (
                f"{luma.dtype} of shape {luma.shape}" if isinstance(luma, np.ndarray) else type(luma).__name__
            )
            raise InputError(f"expected a grey picture as a uint8 array of shape (height, width), got {got}")
        if luma.shape != self._shape:
            height, width = luma.shape
            check_source_size(width, height)
            self._rows, self._columns = _taps(height, self._view.height), _taps(width, self._view.width)
            self._line = np.empty(width, np.uint16)
            self._shape, self.source_size = luma.shape, (width, height)
        if luma.strides[1] != 1:
            luma = np.ascontiguousarray(luma)
        scale(luma, bool(limited_range), self._rows, self._columns, self._line, out)


def _taps(source: int, target: int) -> Taps:
    """Weigh source pixels by how much of each output pixel they cover. Enlarging becomes linear."""
    reach = max(source / target, 1)
    low = np.clip((np.arange(target) + 0.5) * source / target - reach / 2, 0, source - reach)
    count = math.ceil(reach) + (source % target != 0)
    start = np.minimum(np.floor(low + 1e-9), source - count)
    # Rounding the running sum keeps each row's total exact.
    covered = np.rint(256 * np.clip((start[:, None] + np.arange(count + 1) - low[:, None]) / reach, 0, 1))
    return np.column_stack([start, np.diff(covered)]).astype(np.uint16)
