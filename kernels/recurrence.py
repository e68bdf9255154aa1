"""Online weights by place: how often something strange has come back to each block, and its discount there.

`memory` is (block rows, block columns, channels, 2) float64. A channel is one value of one trait, such as
a direction at a speed, and acts as one more combination at that place alone. Its tau counts separate
occasions, and w follows from tau. A thing is discounted by the least w among its traits.
"""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.blocks import DIRECTIONS, heading
from oddwatch.kernels.jit import inline, lean_kernel
from oddwatch.kernels.scaling import Bytes
from oddwatch.kernels.simd import lowest_bit
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, TRUST, Cells, Floats

Doubles = NDArray[np.float64]
Words = NDArray[np.uint64]

_TAU, _COUNTED_S = range(2)
"""A channel holds tau as it was at the latest count, and the time of that count."""
STIRRED_S, BEGAN_S = range(2)
"""A block's last channel instead holds when the block last stirred, and when it began to."""
LULL_S, ONGOING_S = 3.0, 40.0
"""A new occasion begins after a lull, or when one has gone on this long."""
FADE_S, MOST_TAU = 90.0, 12.0
"""tau loses 1 in this time, so what comes more seldom is never learned, and nothing outlasts 16 minutes."""
FIRST_TAU, QUIET_TAU = 2.2, 2.6
"""w rises from 0 to 1 between these."""

STEPS = 10
"""How many values of each trait are told apart."""
_SLOWEST, _LEAST_EXTENT, _DARKEST = 2.0, 1 / 22, 12.0
"""The first of them. Speeds rise by the octave, and extents and grey levels by the half octave."""
MOTION_CHANNELS, MOVEMENT_CHANNELS = (2 + DIRECTIONS) * STEPS + 1, 2 * STEPS + 1
AROUND = 4
"""How many blocks each way belong to one happening."""
_NEAR = 2
"""How many of those add up to a place's error."""
_TRUSTED = 0.1
"""Flow that is trusted less goes every way, and teaches nothing."""
_STIRRED_PARTS = 25
"""A cell adds to the extent of a happening if its brightness has just changed by one part in so many."""
ERRORS, _EXTENTS, ENERGY, KNOWN, SCRATCH_PLANES = range(5)
"""Afterwards they hold each block's whole error, its energy of motion, and the part that was discounted."""


@inline
def _weight(memory: Doubles, channel: tuple[int, int, int], time_s: float) -> float:
    """It holds until the next count is due. A clock that is set back makes it fade too."""
    entry = memory[channel]
    tau = float(entry[_TAU]) - max(abs(time_s - float(entry[_COUNTED_S])) - ONGOING_S, 0.0) / FADE_S
    return min(max((tau - FIRST_TAU) / (QUIET_TAU - FIRST_TAU), 0.0), 1.0)


@inline
def _note(block: Doubles, step: float, time_s: float, apart_s: float) -> None:
    """Count an occasion in the channels on both sides of `step`, if a new one has begun."""
    times = block[-1]
    if abs(time_s - times[STIRRED_S]) >= LULL_S:
        times[BEGAN_S] = time_s
    times[STIRRED_S] = time_s
    for channel in range(int(step), int(step) + 2):
        entry = block[channel]
        since_s = abs(time_s - entry[_COUNTED_S])
        after_lull = entry[_COUNTED_S] < times[BEGAN_S] and since_s >= apart_s
        if after_lull or since_s >= ONGOING_S or not entry[_TAU]:
            faded = max(entry[_TAU] - since_s / FADE_S, 0.0)
            entry[_TAU], entry[_COUNTED_S] = min(faded + 1, MOST_TAU), time_s


@inline
def _step(value: float, first: float, per_octave: int) -> float:
    return min(per_octave * float(np.log2(max(value / first, 1.0))), STEPS - 1.001)


_SHADES = np.array([_step(grey, _DARKEST, 2) for grey in range(256)])


@inline
def _mean_around(values: Floats, row: int, column: int, reach: int) -> float:
    top, bottom = max(row - reach, 0), min(row + reach + 1, values.shape[0])
    left, right = max(column - reach, 0), min(column + reach + 1, values.shape[1])
    summed = 0.0
    for y in range(top, bottom):
        line = 0.0
        for x in range(left, right):
            line += values[np.uintp(y), np.uintp(x)]
        summed += line
    return summed / ((bottom - top) * (right - left))


@inline
def _learn(
    memory: Doubles, row: int, column: int, steps: tuple[float, ...], time_s: float, noted: Words
) -> None:
    """Note the steps in the blocks around. A second note in one frame would change nothing, and is skipped.

    `noted` (block rows, block columns, 2) has a bit for each step that a block has noted in this frame.
    """
    low = high = np.uint64(0)
    for step in steps:
        bit = np.uint64(1) << np.uint64(int(step) % 64)
        low, high = (low | bit, high) if step < 64 else (low, high | bit)
    for y in range(max(row - AROUND, 0), min(row + AROUND + 1, memory.shape[0])):
        for x in range(max(column - AROUND, 0), min(column + AROUND + 1, memory.shape[1])):
            at = np.uintp(y), np.uintp(x)
            done = noted[at]
            if (low & ~done[0]) | (high & ~done[1]):
                for half, wanted in enumerate((low, high)):
                    left = wanted & ~done[half]
                    done[half] |= left
                    while left:
                        _note(memory[at], 64 * half + lowest_bit(left), time_s, LULL_S)
                        left &= left - np.uint64(1)


@inline
def _prepare(greys: Bytes, earlier: Bytes, blocks: Cells, errors: Floats, scratch: Floats) -> None:
    """Clear `scratch`, and fill in its errors and extents."""
    flat, area = scratch.reshape(-1), scratch[0].size
    for i in range(len(flat)):
        flat[i] = 0
    for i in range(len(errors)):
        flat[ERRORS * area + blocks[i]] = errors[i]
    for row in range(greys.shape[0]):
        extents = scratch[_EXTENTS, (row + 1) // 2]
        for column in range(greys.shape[1]):
            now, before = np.intp(greys[row, column]), np.intp(earlier[row, column])
            if _STIRRED_PARTS * abs(now - before) > now + 8:
                extents[(column + 1) // 2] += np.float32(0.25)


@lean_kernel
def discount_motion(
    memory: Doubles,
    cells: Cells,
    trails: Floats,
    greys: Bytes,
    earlier: Bytes,
    blocks: Cells,
    errors: Floats,
    strange: float,
    time_s: float,
    scratch: Floats,
    around: Doubles,
    noted: Words,
) -> None:
    """Learn from one frame's moving `cells`, and discount the `errors` of the `blocks` that they lie in.

    A cell's traits are its velocity, its grey, and the extent: the share of the cells around whose `greys`
    differ from the `earlier` ones. It teaches if the errors near it add up to `strange`, and its block has
    at least an equal share in that. `scratch` is (SCRATCH_PLANES, block rows, block columns), and
    `around` and `noted` are scratch of shape (block rows, block columns, 2).
    """
    columns = memory.shape[1]
    _prepare(greys, earlier, blocks, errors, scratch)
    stirred, whole_errors = scratch[_EXTENTS], scratch[ERRORS]
    # A block's extent and the errors near it are worked out at its first cell.
    around.reshape(-1)[:], noted.reshape(-1)[:] = -1.0, 0
    for i in range(len(cells)):
        row, column = (cells[i, 0] + 1) // 2, (cells[i, 1] + 1) // 2
        one, other, share = heading(trails[i, SPEED_X], trails[i, SPEED_Y])
        squared = float(trails[i, SPEED_X] ** 2 + trails[i, SPEED_Y] ** 2)
        speed = _step(np.sqrt(squared), _SLOWEST, 1)
        if around[row, column, 0] < 0:
            around[row, column, 0] = _step(_mean_around(stirred, row, column, AROUND), _LEAST_EXTENT, 2)
            around[row, column, 1] = _mean_around(whole_errors, row, column, _NEAR)
        extent, nearby = around[row, column, 0], around[row, column, 1]
        shade = STEPS + _SHADES[greys[cells[i, 0], cells[i, 1]]]
        steps = extent, shade, (2 + one) * STEPS + speed, (2 + other) * STEPS + speed
        is_strange = strange / (2 * _NEAR + 1) ** 2 <= nearby <= scratch[ERRORS, row, column]
        if is_strange and trails[i, TRUST] > _TRUSTED:
            _learn(memory, row, column, steps, time_s, noted)
        weight = 1.0
        for step in (extent, shade, steps[3] if share > 0.5 else steps[2]):
            weight = min(weight, _weight(memory, (row, column, int(step + 0.5)), time_s))
        for y in range(cells[i, 0] // 2, cells[i, 0] // 2 + 2):
            for x in range(cells[i, 1] // 2, cells[i, 1] // 2 + 2):
                scratch[ENERGY, y, x] += trails[i, TRUST] ** 2 * squared
                scratch[KNOWN, y, x] += trails[i, TRUST] ** 2 * squared * weight

    for i in range(len(errors)):
        row, column = blocks[i] // columns, blocks[i] % columns
        if scratch[KNOWN, row, column]:
            # An error grows with the square of the features.
            errors[i] *= (1 - scratch[KNOWN, row, column] / scratch[ENERGY, row, column]) ** 2


@lean_kernel
def mark_errors(scratch: Floats, least: float, time_s: float, memory: Doubles) -> None:
    """After `discount_motion`, stamp the one channel of `memory` wherever the whole error passed `least`."""
    for row in range(memory.shape[0]):
        for column in range(memory.shape[1]):
            if scratch[ERRORS, row, column] > least:
                memory[row, column, 0, STIRRED_S] = memory[row, column, 0, BEGAN_S] = time_s


@lean_kernel
def discount_movement(
    memory: Doubles, lasting: Bytes, greys: Bytes, time_s: float, apart_s: float, out: Bytes
) -> None:
    """Learn from the blocks with `lasting` cells, and fill `out` with the cells that are not discounted.

    A block's traits are its darkest and its lightest among the cells' `greys`, so someone who passes in
    front of a towel still counts. Occasions are at least `apart_s` apart.
    """
    for row, column in np.ndindex(lasting.shape):
        out[row, column] = 0
        if not lasting[row, column]:
            continue
        block, darkest, lightest, weight = memory[row, column], 255, 0, 1.0
        for y in range(2 * row, min(2 * row + 2, greys.shape[0])):
            for x in range(2 * column, min(2 * column + 2, greys.shape[1])):
                darkest, lightest = min(darkest, int(greys[y, x])), max(lightest, int(greys[y, x]))
        for step in (_SHADES[darkest], STEPS + _SHADES[lightest]):
            _note(block, step, time_s, apart_s)
            weight = min(weight, _weight(memory, (row, column, int(step + 0.5)), time_s))
        out[row, column] = round(float(lasting[row, column]) * (1 - weight))
