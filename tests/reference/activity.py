"""Slow, plain twins of the kernels that find lasting movement. `pictures` are oldest first."""

import numpy as np

OLD, SWAYING, NEW, NEW_AGAIN = range(4)


def around(values, row, column, reach):
    return values[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]


def alike(window, earlier, gate):
    a, b = window - window.mean(), earlier - earlier.mean()
    gain = np.clip(np.sqrt(((a * a).sum() + 64) / ((b * b).sum() + 64)), 0.3, 3)
    relit = 64 * (window.mean() - earlier.mean()) ** 2
    return ((a - gain * b) ** 2).sum() <= gate**2 / 4 + 0.2 * (a * a).sum() + 0.5 * relit


def looks(pictures, gate, before):
    now, older = pictures[-1].astype(float), pictures[:-3].astype(float)
    (height, width), found = now.shape, np.zeros_like(before)
    outside = abs(now - np.clip(now, older.min(axis=0), older.max(axis=0)))
    for row, column in np.ndindex(found.shape):
        if outside[4 * row : 4 * row + 4, 4 * column : 4 * column + 4].sum() <= gate:
            continue
        y, x = np.clip((4 * row - 2, 4 * column - 2), 1, (height - 9, width - 9))
        window = now[y : y + 8, x : x + 8]
        if any(alike(window, picture[y : y + 8, x : x + 8], gate) for picture in older):
            continue
        tops, lefts = np.clip([y - 2, y, y + 2], 0, height - 8), np.clip([x - 2, x, x + 2], 0, width - 8)
        if any(alike(window, older[0, t : t + 8, u : u + 8], gate) for t in tops for u in lefts):
            found[row, column] = SWAYING
        else:
            found[row, column] = NEW_AGAIN if before[row, column] in (NEW, NEW_AGAIN) else NEW
    return found


def block_sums(values):
    padded = np.pad(values.astype(int), [(0, side % 2) for side in values.shape])
    return padded.reshape(len(padded) // 2, 2, -1, 2).sum(axis=(1, 3))


def moving(looks, cells, trails, shaken, interval_s):
    """Return each block's moving cells and its reach."""
    marks = (looks == NEW_AGAIN) & (not shaken)
    reach = np.full(block_sums(marks).shape, 2)
    for (row, column), (vx, vy, trust, _) in zip(cells, trails, strict=True):
        if looks[row, column] >= NEW and (trust > 0.5 or not shaken):
            marks[row, column] = True
            own = 2 + int(trust * max(abs(vx), abs(vy)) * interval_s / 8)
            reach[row // 2, column // 2] = max(reach[row // 2, column // 2], own)
    counts, balance = block_sums(marks), block_sums(looks == SWAYING) - block_sums(looks >= NEW)
    for block in np.ndindex(counts.shape):
        counts[block] *= shaken or around(balance, *block, 1).sum() <= 0
    return counts, reach


def ages(counts, reach, earlier, interval_s):
    """Return the new ages, and the counts where movement has lasted."""
    age_s = np.maximum(earlier - interval_s / 2, 0)
    for block in zip(*counts.nonzero(), strict=True):
        age_s[block] = around(earlier, *block, reach[block]).max() + interval_s
    return np.minimum(age_s, 2.8), counts * (age_s > max(1.4, 1.25 * min(interval_s, 2.8)))


def heat(lasting, reach, rarity, earlier, interval_s):
    warmed, kept = earlier * np.exp(-interval_s / 2), np.exp(-interval_s / 4)
    for block in zip(*lasting.nonzero(), strict=True):
        cells = around(lasting, *block, 2)
        target = np.average(around(rarity, *block, 2), weights=cells) * cells.sum() ** 0.25
        carried = around(earlier, *block, reach[block]).max()
        warmed[block] = max(warmed[block], min(kept * carried + (1 - kept) * target, 2 * target))
    return warmed * (warmed > 1e-4)


def light(quarter):
    """`quarter` is the picture at a quarter of the working size."""
    rows, columns = len(quarter) // 4, quarter.shape[1] // 4
    parts = quarter[: 4 * rows, : 4 * columns].reshape(4, rows, 4, columns)
    return np.log(parts.mean(axis=(1, 3)) + 8).ravel()
