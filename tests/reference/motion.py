"""Slow, plain twins of the kernels between flow and a frame's score."""

import numpy as np
from scipy import ndimage


def follow(cells, shift, interval_s, memory):
    """Return (vx, vy, trust) for each cell, and the new (rows, columns, 4) memory."""
    sources = np.clip(cells - shift[:, ::-1] / 4, 0, np.array(memory.shape[:2]) - 1).T
    came = np.column_stack([ndimage.map_coordinates(memory[..., i], sources, order=1) for i in range(4)])
    kept = max(np.exp(-interval_s / 0.5), 0.7)
    seen = shift / interval_s
    sums = kept * came + (1 - kept) * np.column_stack([seen, np.ones(len(cells)), (seen**2).sum(axis=1)])
    memory = memory * np.exp(-interval_s / 0.15)
    memory[tuple(cells.T)] = sums
    age = sums[:, 2]
    velocity, squared_speed = sums[:, :2] / age[:, None], sums[:, 3] / age
    steadiness = (velocity**2).sum(axis=1) / squared_speed
    return np.column_stack([velocity, np.interp(age, (0.3, 0.55), (0, 1)) * steadiness**3]), memory


def directions(x, y):
    """Write the velocity as a mix of the two nearest of eight points around a square."""
    corners = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
    on_square = np.array([x, y]) / max(abs(x), abs(y))
    return np.maximum(1 - np.abs(corners - on_square).sum(axis=1), 0)


def tally(cells, trails, interval_s, shape):
    seconds = np.zeros((*shape, 48))
    for (row, column), (x, y, trust) in zip(cells, trails[:, :3], strict=True):
        speed_bin = np.searchsorted(0.5 * 2 ** (np.arange(1, 40) / 4), np.hypot(x, y))
        seconds[row, column] += trust**2 * interval_s * np.r_[directions(x, y), np.eye(40)[speed_bin]]
    return seconds


def describe(cells, trails, speed, against, astray, weight, squared):
    """Return {(block row, block column): features} for blocks with at least three moving cells."""
    members = {}
    for (row, column), (x, y, trust) in zip(cells, trails[:, :3], strict=True):
        relative, way = np.hypot(x, y) / speed[row, column], directions(x, y)
        amount = min(relative, 3) ** (2 if squared else 1)
        bands = [np.interp(relative, 0.3 * np.arange(1, 7), band) * amount * way for band in np.eye(6)]
        bands += [min(2 * relative**2, 1) * against[row, column] * way, astray[row, column] * way]
        for block in np.ndindex(len(speed), len(speed[0])):
            if -2 <= row - 2 * block[0] <= 1 and -2 <= column - 2 * block[1] <= 1:
                members.setdefault(block, []).append(trust**2 * weight[row, column] * np.ravel(bands))
    return {block: np.sum(rows, axis=0) for block, rows in sorted(members.items()) if len(rows) >= 3}


def warm(heat, blocks, errors, kept, squared):
    """Return the new heat, and its norm."""
    fresh = np.zeros(heat.size)
    fresh[blocks] = errors ** (1 / 3 if squared else 1 / 2)
    heat = heat + (1 - kept) * (fresh.reshape(heat.shape) - heat)
    return heat, np.linalg.norm(heat.ravel(), 3)


def regions(heat, power, least):
    """Each region's box, peak and share. It grows until no neighbour of any of its cells qualifies."""
    left_over, found = heat.copy(), []
    while left_over.max() > 0:
        peak, top = np.unravel_index(left_over.argmax(), heat.shape), left_over.max()
        inside = np.zeros(heat.shape, bool)
        inside[peak] = True
        while True:
            bound = np.where(inside, np.where(heat > 0.4 * top, np.inf, heat), -1)
            grown = inside | ((left_over > 0.1 * top) & (heat <= ndimage.maximum_filter(bound, 3)))
            if (grown == inside).all():
                break
            inside = grown
        rows, columns = np.nonzero(inside & (heat > 0.4 * top))
        share = np.linalg.norm(heat[inside], power) / np.linalg.norm(heat.ravel(), power)
        if found and share < least:
            break
        found.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, *peak, share])
        left_over[inside] = 0
    return found
