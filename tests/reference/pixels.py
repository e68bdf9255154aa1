"""Slow, plain twins of the kernels that read pictures."""

import numpy as np


def area_average(picture, height, width):
    """Exact shrinking: blow up to a common multiple of both sizes, then average."""
    picture = picture.astype(float)
    tall = picture.repeat(height, axis=0).reshape(height, -1, picture.shape[1]).mean(axis=1)
    return tall.repeat(width, axis=1).reshape(height, width, -1).mean(axis=2)


def cell_sums(picture, side=4):
    rows, columns = picture.shape[0] // side, picture.shape[1] // side
    whole = picture[: rows * side, : columns * side].astype(int)
    return whole.reshape(rows, side, columns, side).sum(axis=(1, 3))


def pyramid(picture):
    levels = [picture.astype(int)]
    for _ in range(2):
        levels.append((cell_sums(levels[-1], 2) + 2) // 4)
    return levels


def window(picture, x, y):
    return picture[y : y + 8, x : x + 8]


def origin(picture, row, column):
    height, width = picture.shape
    return int(np.clip(4 * column - 2, 1, width - 9)), int(np.clip(4 * row - 2, 1, height - 9))


def difference(now, before):
    """Two windows about their means, the earlier brought to the later's contrast."""
    now, before = now - now.mean(), before - before.mean()
    gain = np.clip(np.sqrt(((now**2).sum() + 64) / ((before**2).sum() + 64)), 0.3, 3)
    return gain * before - now


def lucas_kanade(now, x, y, earlier):
    across = window(now, x + 1, y) - window(now, x - 1, y)
    down = window(now, x, y + 1) - window(now, x, y - 1)
    A = np.column_stack([(across - across.mean()).ravel(), (down - down.mean()).ravel()])
    b = difference(window(now, x, y), earlier).ravel()
    step = np.linalg.solve(A.T @ A + (0.02 * (A**2).sum() + 256) * np.eye(2), A.T @ b)
    return np.clip(2 * step, -1, 1), b @ b - step @ A.T @ b


def match(now, before, row, column, guesses):
    x, y = origin(now, row, column)

    def cost(step):
        left, top = x - step[0], y - step[1]
        if not (0 <= left <= now.shape[1] - 8 and 0 <= top <= now.shape[0] - 8):
            return np.inf
        return np.abs(window(now, x, y) - window(before, left, top)).sum() + 6 * np.abs(step).sum()

    best = min([(0, 0), *guesses], key=cost)
    for _ in range(3):
        around = [(best[0] + dx, best[1] + dy) for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))]
        best = min([best, *around], key=cost)
    return best


def flow(now, before, least_change, earlier_steps, reach=2):
    """Return {(row, column): (dx, dy)} for the moving cells, and the whole steps for the next call."""
    nows, befores, steps, moving = pyramid(now), pyramid(before), {}, {}
    now, before = nows[0], befores[0]
    for row, column in np.argwhere(cell_sums(np.abs(now - before)) > least_change).tolist():
        x, y = origin(now, row, column)
        standing = (difference(window(now, x, y), window(before, x, y)) ** 2).sum()
        brightening = 64 * (window(now, x, y).mean() - window(before, x, y).mean()) ** 2
        if standing < max(least_change**2 / 8, 0.25 * brightening):
            continue
        for level in (2, 1, 0):
            r, c = row >> level, column >> level
            if (level, r, c) in steps:
                continue
            span = range(-reach, reach + 1)
            guesses = [(dx, dy) for dy in span for dx in span] if level == 2 else []
            guesses += [
                earlier_steps.get((level, r, c)),
                steps.get((level, r, c - 1)),
                steps.get((level, r - 1, c)),
            ]
            if level < 2:
                guesses.append(tuple(2 * part for part in steps[level + 1, r // 2, c // 2]))
            steps[level, r, c] = match(nows[level], befores[level], r, c, filter(None, guesses))
        dx, dy = steps[0, row, column]
        fraction, error = lucas_kanade(now, x, y, window(before, x - dx, y - dy))
        if error < 0.6 * standing:
            moving[row, column] = np.add(fraction, (dx, dy))
    return moving, steps


def beats(changes, times_s):
    """One cell's sudden strong changes, each counted by how well it keeps time with the one before."""
    changes, total, last_s = [0, *map(int, changes)], 0.0, -np.inf
    for before, change, after, time_s in zip(changes, changes[1:], changes[2:], times_s[1:], strict=False):
        if change > max(144, 3 * before, 3 * after):
            gap_s, last_s = time_s - last_s, time_s
            total += 1 if gap_s >= 3600 else np.cos(2 * np.pi * gap_s / (60 if gap_s > 45 else 1))
    return total


def unlike_cells(now, before, least, sure, noise):
    count = 0
    for (row, column), change in np.ndenumerate(cell_sums(np.abs(now.astype(int) - before))):
        one, other = (window(each, *origin(now, row, column)).astype(float) for each in (now, before))
        error = (difference(one, other) ** 2).sum()
        count += change > sure or (change > least and error > noise + 0.2 * one.size * one.var())
    return count
