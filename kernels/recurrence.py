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
from oddwatch.kernels.trails import SPEED_X, SPEED_Y, TRUST, Cells, Floats

Doubles = NDArray[np.float64]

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
_STIRRED = 0.04
"""A cell adds to the extent of a happening if its brightness has just changed by this share."""
ERRORS, _EXTENTS, ENERGY, KNOWN, SCRATCH_PLANES = range(5)
"""Afterwards they hold each block's whole error, its energy of motion, and the part that was discounted."""


@inline
def _weight(entry: Doubles, time_s: float) -> float:
    """It holds until the next count is due. A clock that is set back makes it fade too."""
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


@inline
def _mean_around(values: Floats, row: int, column: int, reach: int) -> float:
    summed, count = 0.0, 0
    for y in range(max(row - reach, 0), min(row + reach + 1, values.shape[0])):
        for x in range(max(column - reach, 0), min(column + reach + 1, values.shape[1])):
            summed, count = summed + values[y, x], count + 1
    return summed / count


@inline
def _learn(memory: Doubles, row: int, column: int, steps: tuple[float, ...], time_s: float) -> None:
    for y in range(max(row - AROUND, 0), min(row + AROUND + 1, memory.shape[0])):
        for x in range(max(column - AROUND, 0), min(column + AROUND + 1, memory.shape[1])):
            for step in steps:
                _note(memory[y, x], step, time_s, LULL_S)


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
) -> None:
    """Learn from one frame's moving `cells`, and discount the `errors` of the `blocks` that they lie in.

    A cell's traits are its velocity, its grey, and the extent: the share of the cells around whose `greys`
    differ from the `earlier` ones. It teaches if the errors near it add up to `strange`, and its block has
    at least an equal share in that. `scratch` is (SCRATCH_PLANES, block rows, block columns).
    """
    columns = memory.shape[1]
    for plane, row, column in np.ndindex(scratch.shape):
        scratch[plane, row, column] = 0
    for i in range(len(errors)):
        scratch[ERRORS, blocks[i] // columns, blocks[i] % columns] = errors[i]
    for row, column in np.ndindex(greys.shape):
        now, before = np.float32(greys[row, column]), np.float32(earlier[row, column])
        if abs(now - before) > _STIRRED * (now + 8):
            scratch[_EXTENTS, (row + 1) // 2, (column + 1) // 2] += 0.25

    for i in range(len(cells)):
        row, column = (cells[i, 0] + 1) // 2, (cells[i, 1] + 1) // 2
        one, other, share = heading(trails[i, SPEED_X], trails[i, SPEED_Y])
        squared = float(trails[i, SPEED_X] ** 2 + trails[i, SPEED_Y] ** 2)
        speed = _step(np.sqrt(squared), _SLOWEST, 1)
        extent = _step(_mean_around(scratch[_EXTENTS], row, column, AROUND), _LEAST_EXTENT, 2)
        shade = STEPS + _step(float(greys[cells[i, 0], cells[i, 1]]), _DARKEST, 2)
        steps = extent, shade, (2 + one) * STEPS + speed, (2 + other) * STEPS + speed
        nearby = _mean_around(scratch[ERRORS], row, column, _NEAR)
        is_strange = strange / (2 * _NEAR + 1) ** 2 <= nearby <= scratch[ERRORS, row, column]
        if is_strange and trails[i, TRUST] > _TRUSTED:
            _learn(memory, row, column, steps, time_s)
        weight = 1.0
        for step in (extent, shade, steps[3] if share > 0.5 else steps[2]):
            weight = min(weight, _weight(memory[row, column, int(step + 0.5)], time_s))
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
        block, darkest, lightest, weight = memory[row, column], 255.0, 0.0, 1.0
        for y in range(2 * row, min(2 * row + 2, greys.shape[0])):
            for x in range(2 * column, min(2 * column + 2, greys.shape[1])):
                darkest, lightest = min(darkest, float(greys[y, x])), max(lightest, float(greys[y, x]))
        for step in (_step(darkest, _DARKEST, 2), STEPS + _step(lightest, _DARKEST, 2)):
            _note(block, step, time_s, apart_s)
            weight = min(weight, _weight(block[int(step + 0.5)], time_s))
        out[row, column] = round(float(lasting[row, column]) * (1 - weight))
