"""What happened to the picture as a whole: noise, and a shift of the camera."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.flow import (
    CELL,
    LEAST_CHANGE,
    LEVELS,
    WINDOW,
    covariance,
    level_top,
    unexplained,
    window_at,
)
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.scaling import RUN, Bytes
from oddwatch.kernels.simd import convert, load, store, total, where

_CELLS = 16
_COARSE_NOISE = 4
_ACROSS, _DOWN = 8, 6
_STRONG = 3 * LEAST_CHANGE
_SUDDEN = 3
"""How many times more a digit's cell changes when it ticks than in the frames before and after."""
_NEARLY_A_MINUTE_S, _LONGEST_GAP_S = 45.0, 3600.0


@lean_kernel
def sift(change: NDArray[np.uint16], watched: Bytes) -> tuple[int, int, int]:
    """Clear `change` where `watched`, of the same shape, is 0.

    Return the change that noise stays under, how many cells changed clearly, and how many differ at all.
    """
    changed = differing = seen = 0
    for at in range(0, change.size, _CELLS):
        on = convert(load(watched, at, _CELLS), np.uint16)
        kept = load(change, at, _CELLS) * on
        store(change, at, kept)
        changed += total(where(kept > LEAST_CHANGE, on, 0))
        differing += total(where(kept > 0, on, 0))
        seen += total(on)
    # Noise sets the lower quartile even in a crowd. Quieter than half the gate, it does not matter.
    gate = LEAST_CHANGE // 2
    while True:
        quiet = 0
        for at in range(0, change.size, _CELLS):
            on = convert(load(watched, at, _CELLS), np.uint16)
            quiet += total(where(load(change, at, _CELLS) <= gate, on, 0))
        if 4 * quiet >= seen:
            return 2 * gate, changed, differing
        gate += gate // 4


@lean_kernel
def count_coarse_changes(now: Bytes, before: Bytes, width: int, height: int) -> int:
    """Return how many cells differ clearly in their mean, which is the coarsest level of two pyramids."""
    top, count = level_top(LEVELS - 1, height), 0
    for row in range(top, top + height // CELL):
        one, other = now[row], before[row]
        for column in range(width // CELL):
            count += max(one[column], other[column]) - min(one[column], other[column]) > _COARSE_NOISE
    return count


@inline
def _pooled_step(
    now: Bytes, before: Bytes, top: int, width: int, height: int, dx: int, dy: int
) -> tuple[float, float]:
    """One Lucas-Kanade step for a grid of windows together. Those that match badly count for little."""
    pitch = now.shape[1]
    xx = yy = np.float64(1e-3)
    xy = bx = by = np.float64(0)
    for index in range(_ACROSS * _DOWN):
        x = 1 + (width - WINDOW - 2) * (2 * (index % _ACROSS) + 1) // (2 * _ACROSS)
        y = 1 + (height - WINDOW - 2) * (2 * (index // _ACROSS) + 1) // (2 * _DOWN)
        if 0 <= x - dx <= width - WINDOW and 0 <= y - dy <= height - WINDOW:
            at = (top + y) * pitch + x
            window, earlier = window_at(now, at), window_at(before, at - dy * pitch - dx)
            across = window_at(now, at + 1) - window_at(now, at - 1)
            down = window_at(now, at + pitch) - window_at(now, at - pitch)
            error, gain = unexplained(window, earlier)
            weight = 1 / np.float64(
                error + 0.02 * (covariance(across, across) + covariance(down, down)) + 256
            )
            xx += weight * covariance(across, across)
            yy += weight * covariance(down, down)
            xy += weight * covariance(across, down)
            bx += weight * (gain * covariance(across, earlier) - covariance(across, window))
            by += weight * (gain * covariance(down, earlier) - covariance(down, window))
    scale = 2 / (xx * yy - xy * xy)
    u, v = float(scale * (yy * bx - xy * by)), float(scale * (xx * by - xy * bx))
    return min(max(u, -1.5), 1.5), min(max(v, -1.5), 1.5)


@lean_kernel
def camera_shift(now: Bytes, before: Bytes, width: int, height: int) -> tuple[float, float]:
    """Return how far the bulk of the picture moved between two pyramids, up to about 12 pixels."""
    x = y = 0.0
    for level in range(LEVELS - 1, -1, -1):
        x, y = 2 * x, 2 * y
        for _ in range(3):
            dx, dy = round(x), round(y)
            u, v = _pooled_step(
                now, before, level_top(level, height), width >> level, height >> level, dx, dy
            )
            x, y = dx + u, dy + v
            if round(x) == dx and round(y) == dy:
                break
    return x, y


@lean_kernel
def displace(source: Bytes, width: int, height: int, x: float, y: float, out: Bytes) -> None:
    """Move a picture by (x, y) pixels with linear weights. `out` keeps what has no source.

    Both arrays have the same pitch, and a spare row below the picture.
    """
    pitch, dx, dy = source.shape[1], int(np.ceil(x)), int(np.ceil(y))
    right, lower = round(16 * (dx - x)), round(16 * (dy - y))
    first, last = max(dx, 0), min(width, width + dx - (right > 0))
    if last - first < RUN:
        return
    for row in range(max(dy, 0), min(height, height + dy - (lower > 0))):
        for left in range(first, last, RUN):
            at = row * pitch + min(left, last - RUN)
            above = at - dy * pitch - dx
            mixed = convert(load(source, above, RUN), np.uint16) * ((16 - right) * (16 - lower))
            mixed += convert(load(source, above + 1, RUN), np.uint16) * (right * (16 - lower))
            mixed += convert(load(source, above + pitch, RUN), np.uint16) * ((16 - right) * lower)
            mixed += convert(load(source, above + pitch + 1, RUN), np.uint16) * (right * lower)
            store(out, at, convert((mixed + 128) >> 8, np.uint8))


@lean_kernel
def count_ticks(
    change: NDArray[np.uint16], streak: Bytes, changes: NDArray[np.int32], ticks: NDArray[np.int32]
) -> None:
    """Count each cell's strong `changes`, and the `ticks` among them, which last one frame."""
    for row in range(streak.shape[0]):
        for column in range(streak.shape[1]):
            strong, run = change[row, column] > _STRONG, streak[row, column]
            changes[row, column] += strong
            ticks[row, column] += run == 1 and not strong
            streak[row, column] = min(run + 1, 2) if strong else 0


@lean_kernel
def count_beats(
    change: NDArray[np.uint16],
    earlier: NDArray[np.uint16],
    time_s: float,
    ticked_s: NDArray[np.float64],
    beats: NDArray[np.float32],
) -> None:
    """Add to `beats` (rows, columns) each cell's strong changes that are sudden, and keep a clock's time.

    One counts 1 if it comes whole seconds or minutes after the cell's last, and -1 halfway between, so
    changes at random times cancel. `earlier` (2, rows, columns) holds the last two frames' change, and
    `ticked_s` when each cell last ticked. After a longer gap than any clock leaves, a tick counts 1.
    """
    for row in range(beats.shape[0]):
        for column in range(beats.shape[1]):
            before, middle, after = earlier[0, row, column], earlier[1, row, column], change[row, column]
            earlier[0, row, column], earlier[1, row, column] = middle, after
            if middle > _STRONG and middle > _SUDDEN * max(before, after):
                gap_s = time_s - ticked_s[row, column]
                turns = gap_s / 60 if gap_s > _NEARLY_A_MINUTE_S else gap_s
                beats[row, column] += np.cos(2 * np.pi * turns) if gap_s < _LONGEST_GAP_S else 1
                ticked_s[row, column] = time_s
