"""Slow, plain twins of the kernels that measure and compare sightings."""

import numpy as np


def same_velocity(one, other, share):
    norm = np.linalg.norm
    return norm(one - other) <= share * (0.4 * max(norm(one), norm(other)) + 0.015)


def alike(one, other, share):
    """A row is the state, the centre, the size, the velocity and the hour."""
    greater = np.maximum(one[3:5], other[3:5])
    return (
        one[0] == other[0]
        and (abs(one[1:3] - other[1:3]) <= share * (0.05 + greater / 2)).all()
        and (abs(one[3:5] - other[3:5]) <= share * (0.005 + greater / 4)).all()
        and same_velocity(one[5:7], other[5:7], share)
    )


def hours_apart(known, sighting):
    if known[7] == -1:
        return 0
    if sighting[7] == -1:
        return 12
    return min(abs(known[7] - sighting[7] + day) for day in (-24, 0, 24))


def has_alike(known, sighting, hours, share):
    return any(hours_apart(row, sighting) <= hours and alike(row, sighting, share) for row in known)


def count_days(sightings, times_s, hours, apart_s):
    counts = []
    for one in sightings:
        counted = []
        for other, time_s in zip(sightings, times_s, strict=True):
            if has_alike([one], other, hours, 1) and all(time_s - each >= apart_s for each in counted):
                counted.append(time_s)
        counts.append(len(counted))
    return counts


def measure_movement(cells, trails, box, width):
    """Return the width, the height, and the velocity across and down."""
    centres = 4 * cells[:, ::-1] + 2
    inside = ((box[:2] <= centres) & (centres <= box[2:])).all(axis=1)
    cells, velocities, trusts = cells[inside], trails[inside, :2] / width, trails[inside, 2]
    if not trusts.any():
        return np.zeros(4)
    mean = np.average(velocities, axis=0, weights=trusts**2)
    kept = cells[[same_velocity(mean, own, 0.7) for own in velocities]]
    if not len(kept):
        return np.r_[0, 0, mean]
    sharing = (kept[:, None] == kept).sum(axis=1).mean(axis=0)
    return np.r_[4 * sharing / width, mean]
