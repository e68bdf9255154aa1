"""The descriptor of an action: which parts of an actor move which way, and how fast."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.actors import CELLS, FIRST, POINTS, VX, VY, Record, X, Y
from oddwatch.kernels.jit import kernel
from oddwatch.kernels.trails import Cells, Floats

TIME, WEIGHT = 7, 8
SAMPLE_COLUMNS = 9
COLUMNS, ROWS, DIRECTIONS = 4, 5, 8
LENGTH = COLUMNS * ROWS * DIRECTIONS


@kernel
def gather(record: Record, slots: Cells, chosen: NDArray[np.bool_], samples: Floats) -> int:
    """Copy the chosen patches' points to `samples`, evenly thinned to fit, and return how many."""
    total = 0
    for slot in slots:
        for p in range(record.counts[slot]):
            total += int(record.patches[slot, p, POINTS]) * chosen[slot, p]
    count = due = 0
    for slot in slots:
        for p in range(record.counts[slot]):
            if not chosen[slot, p]:
                continue
            patch = record.patches[slot, p]
            for i in range(int(patch[FIRST]), int(patch[FIRST] + patch[POINTS])):
                due += min(len(samples), total)
                if due >= total:
                    for column in range(TIME):
                        samples[count, column] = record.points[slot, i, column]
                    samples[count, TIME] = record.times_s[slot, 0] - record.times_s[slots[0], 0]
                    samples[count, WEIGHT] = patch[CELLS] / patch[POINTS]
                    count, due = count + 1, due - total
    return count


@kernel
def describe(samples: Floats, out: Floats) -> None:
    """Fill `out` with a histogram of unit length."""
    t = samples[:, TIME] - samples[:, TIME].mean()
    x, y = samples[:, X] - samples[:, X].mean(), samples[:, Y] - samples[:, Y].mean()
    slope = (t * x).sum() / ((t * t).sum() + 1e-6)
    size = np.sqrt(((x - slope * t) ** 2 + y * y).mean()) + 1
    slope *= abs(slope) > 0.8 * size
    side = -1 if slope < 0 else 1
    out[:] = 0
    for i in range(len(samples)):
        vx, vy = side * (samples[i, VX] - slope), samples[i, VY]
        column = int(min(max(side * (x[i] - slope * t[i]) / size * 2 + COLUMNS / 2, 0), COLUMNS - 1))
        row = int(min(max(y[i] / size * 1.5 + ROWS / 2, 0), ROWS - 1))
        direction = int(np.arctan2(vy, vx) / (2 * np.pi) * DIRECTIONS + DIRECTIONS + 0.5) % DIRECTIONS
        out[(row * COLUMNS + column) * DIRECTIONS + direction] += np.hypot(vx, vy) + 1e-3
    out[:] = np.sqrt(out / out.sum())
