"""Slow, plain twins of the kernels that keep online weights by place."""

import math
from collections import defaultdict

import numpy as np


class Block:
    """The occasions that one place has counted, for each value of each trait."""

    def __init__(self):
        self.counts, self.stirred_s, self.began_s = {}, -math.inf, -math.inf

    def note(self, trait, step, time_s, apart_s):
        if abs(time_s - self.stirred_s) >= 3:
            self.began_s = time_s
        self.stirred_s = time_s
        for key in (trait, math.floor(step)), (trait, math.floor(step) + 1):
            tau, counted_s = self.counts.get(key, (0, -math.inf))
            since_s = abs(time_s - counted_s)
            if since_s >= 40 or (counted_s < self.began_s and since_s >= apart_s):
                self.counts[key] = min(max(tau - since_s / 90, 0) + 1, 12), time_s

    def weight(self, trait, step, time_s):
        tau, counted_s = self.counts.get((trait, math.floor(step + 0.5)), (0, time_s))
        return np.interp(tau - max(abs(time_s - counted_s) - 40, 0) / 90, (2.2, 2.6), (0, 1))


def new_memory():
    return defaultdict(Block)


def step_of(value, first, per_octave):
    return min(per_octave * math.log2(max(float(value), first) / first), 8.999)


def around(place, reach):
    return tuple(slice(max(at - reach, 0), at + reach + 1) for at in place)


def directions(x, y):
    """Return the two nearest of eight, and the nearer. They are evenly spaced on a square, not a circle."""
    corners = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
    nearest = np.argsort(np.linalg.norm(corners - np.array([x, y]) / max(abs(x), abs(y)), axis=1))
    return nearest[:2].tolist(), int(nearest[0])


def discount_motion(memory, cells, trails, greys, earlier, errors, strange, time_s):
    """Return the discounted `errors`, which are a map of the blocks."""
    extents, energy, known = np.zeros((3, *errors.shape))
    for cell in np.argwhere(abs(greys.astype(int) - earlier) > 0.04 * (greys + 8.0)):
        extents[tuple((cell + 1) // 2)] += 1 / 4
    places = np.moveaxis(np.indices(errors.shape), 0, 2)
    for cell, (x, y, trust) in zip(cells, trails[:, :3].tolist(), strict=True):
        place = tuple(((cell + 1) // 2).tolist())
        traits = {
            "extent": step_of(extents[around(place, 4)].mean(), 1 / 22, 2),
            "shade": step_of(greys[tuple(cell)], 12, 2),
        }
        (both, nearer), speed = directions(x, y), step_of(math.hypot(x, y), 2, 1)
        if trust > 0.1 and strange / 25 <= errors[around(place, 2)].mean() <= errors[place]:
            for near in places[around(place, 4)].reshape(-1, 2).tolist():
                for trait, step in (traits | dict.fromkeys(both, speed)).items():
                    memory[tuple(near)].note(trait, step, time_s, 3)
        weight = min(memory[place].weight(*each, time_s) for each in (traits | {nearer: speed}).items())
        holders = tuple(slice(at // 2, at // 2 + 2) for at in cell)
        energy[holders] += trust**2 * (x * x + y * y)
        known[holders] += trust**2 * (x * x + y * y) * weight
    return errors * (1 - known / np.where(energy, energy, 1)) ** 2


def discount_movement(memory, lasting, greys, time_s, apart_s):
    left = np.zeros(lasting.shape)
    for row, column in np.argwhere(lasting).tolist():
        own, block = greys[2 * row : 2 * row + 2, 2 * column : 2 * column + 2], memory[row, column]
        traits = {"darkest": step_of(own.min(), 12, 2), "lightest": step_of(own.max(), 12, 2)}
        for trait, step in traits.items():
            block.note(trait, step, time_s, apart_s)
        weight = min(block.weight(*each, time_s) for each in traits.items())
        left[row, column] = lasting[row, column] * (1 - weight)
    return left
