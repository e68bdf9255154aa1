"""From a source's luma to the working picture.

Pictures that these kernels write have rows padded to a multiple of `RUN` bytes.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddwatch.kernels.jit import inline, kernel_for
from oddwatch.kernels.simd import ARM, LANES, convert, load, maximum, minimum, prefetch, store
from oddwatch.kernels.widening import pair_sums

Bytes = NDArray[np.uint8]
RUN = 32 if ARM else 2 * LANES
"""How many pixels are taken at a time. Widened to 16 bits they fill a register, or four of NEON's."""
_PAIRS = 2 * RUN
_AHEAD = 6
"""A frame is seldom in this core's cache, so it is asked for this many rows before it is needed."""
Taps = NDArray[np.uint16]
"""(outputs, 1 + taps) along one axis: the first source pixel, then weights from it on that sum to 256."""
_SOURCE = types.Array(types.uint8, 2, "A", readonly=True)


@inline
def halve(
    source: Bytes, start: int, stride: int, out: Bytes, at: int, pitch: int, width: int, height: int
) -> None:
    """Average 2x2 pixels into `width` by `height`, reading nothing past a source row's end."""
    for y in range(height):
        top, row = start + 2 * y * stride, at + y * pitch
        for left in range(0, width, RUN):
            x = min(left, width - RUN)
            prefetch(source, top + 2 * x + _AHEAD * stride)
            prefetch(source, top + 2 * x + (_AHEAD + 1) * stride)
            pairs = pair_sums(load(source, top + 2 * x, _PAIRS))
            pairs += pair_sums(load(source, top + stride + 2 * x, _PAIRS))
            store(out, row + x, convert((pairs + 2) >> 2, np.uint8))


@inline
def _average(source: Bytes, rows: Taps, columns: Taps, line: NDArray[np.uint16], out: Bytes) -> None:
    stride, width = source.strides[0], source.shape[1]
    for y in range(len(rows)):
        top = np.intp(rows[y, 0]) * stride
        for left in range(0, width, RUN):
            x = min(left, width - RUN)
            summed = convert(load(source, top + x, RUN), np.uint16) * rows[y, 1]
            for tap in range(rows.shape[1] - 1):
                prefetch(source, top + (_AHEAD + tap) * stride + x)
            for tap in range(1, rows.shape[1] - 1):
                summed += convert(load(source, top + tap * stride + x, RUN), np.uint16) * rows[y, tap + 1]
            store(line, x, summed)
        for x in range(len(columns)):
            value = np.uint64(1 << 15)
            for tap in range(columns.shape[1] - 1):
                value += np.uint64(line[np.uintp(columns[x, 0]) + np.uintp(tap)]) * columns[x, tap + 1]
            out[y, x] = value >> np.uint64(16)


@kernel_for(
    _SOURCE, types.boolean, types.uint16[:, ::1], types.uint16[:, ::1], types.uint16[::1], types.uint8[:, ::1]
)
def scale(
    source: Bytes, limited: bool, rows: Taps, columns: Taps, line: NDArray[np.uint16], out: Bytes
) -> None:
    """Write the area average of `source` to `out`, in full range.

    `source` is at least `RUN` wide with adjacent pixels in a row; `line` is scratch as long as one.
    """
    height, width, stride, pitch = len(rows), len(columns), source.strides[0], out.shape[1]
    if source.shape == (height, width):
        for y in range(height):
            for left in range(0, width, RUN):
                x = min(left, width - RUN)
                store(out, y * pitch + x, load(source, y * stride + x, RUN))
    elif source.shape == (2 * height, 2 * width):
        halve(source, 0, stride, out, 0, pitch, width, height)
    else:
        _average(source, rows, columns, line, out)
    if limited:
        for at in range(0, height * pitch, RUN):
            above_black = minimum(maximum(convert(load(out, at, RUN), np.uint16), 16), 235) - 16
            store(out, at, convert((above_black * 298 + 128) >> 8, np.uint8))
