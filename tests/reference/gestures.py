"""The record of moving patches and the action descriptor, spelled out."""

import numpy as np
from scipy import ndimage


def patches(cells, velocities, shape):
    """Return x, y, velocity, box and count of each set of two or more touching cells, in reading order."""
    moving = np.zeros(shape, bool)
    moving[tuple(cells.T)] = True
    labels = ndimage.label(moving, np.ones((3, 3)))[0][tuple(cells.T)]
    rows = []
    for label in dict.fromkeys(labels):
        places = 4 * cells[labels == label, ::-1] + 2
        if len(places) > 1:
            box = [*places.min(axis=0) - 2, *places.max(axis=0) + 2]
            rows.append([*places.mean(axis=0), *velocities[labels == label].mean(axis=0), *box, len(places)])
    return np.array(rows)


def _bins(place, count):
    return np.maximum(1 - abs((np.clip(place, -1, 1) + 1) * (count - 1) / 2 - np.arange(count)), 0)


def _lobes(x, y, lobe):
    return np.hypot(x, y) * np.maximum(np.cos(np.arange(8) * np.pi / 4 - np.arctan2(y, x)) - lobe, 0)


def describe(samples):
    """Rows are place, velocity, trail and edge, each x then y, and then time and weight."""
    places, times, weights = samples[:, :2], samples[:, 8], samples[:, 9]
    places = places - np.average(places, 0, weights)
    times = times - np.average(times, 0, weights)
    velocity = np.polyfit(times, places, 1, w=np.sqrt(weights))[0]

    def spread(points):
        return np.average(np.square(points).sum(axis=1), 0, weights)

    path = np.outer(times, velocity)
    share = np.interp(np.sqrt(spread(path) / (spread(places - path) + 1)), (0.5, 0.8), (0, 1))
    mirror = np.array([-1 if share > 0.5 and -velocity[0] > abs(velocity[1]) / 4 else 1, 1])
    places, velocity = places - share * path, share * velocity
    places = mirror * places / np.sqrt(spread(places) + 1) / (0.96, 1.28)
    flows, edges, turns = np.zeros((6, 4, 8)), np.zeros((6, 4, 8)), np.zeros((3, 4, 8))
    for (x, y), sample, weight in zip(places, samples, weights, strict=True):
        where = weight * np.outer(_bins(y, 6), _bins(x, 4))
        flow = _lobes(*mirror * (sample[2:4] - velocity), 0.7)
        flows += np.multiply.outer(where, flow)
        edges += np.multiply.outer(where, _lobes(sample[6], mirror[0] * sample[7], 0.5))
        across, down = mirror * (sample[4:6] - velocity)
        heading = np.maximum([across, -across, down, -down], 0) / (abs(across) + abs(down))
        turns += np.multiply.outer(weight * np.outer(_bins(y, 3), heading), flow)
    return np.concatenate([np.sqrt(part.ravel() / part.sum() / 3) for part in (flows, edges, turns)])
