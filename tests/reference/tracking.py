"""Slow, plain twins of the tracker's kernels."""

from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import connected_components


def find_blobs(cells, trails):
    """Rows of x, y, vx, vy, left, top, right, bottom and cell count."""
    touching = np.abs(cells[:, None] - cells).max(axis=2, initial=0) <= 1
    count, labels = connected_components(touching & (trails[:, :2] @ trails[:, :2].T > 0))
    corners = 4.0 * cells[:, ::-1]
    singles = np.column_stack([corners + 2, trails[:, :2], corners, corners + 4, np.ones(len(cells))])
    return [union(singles[labels == label]) for label in range(count) if (labels == label).sum() >= 5]


def union(blobs):
    blobs = np.array(blobs)
    means = np.average(blobs[:, :4], axis=0, weights=blobs[:, 8])
    return np.r_[means, blobs[:, 4:6].min(axis=0), blobs[:, 6:8].max(axis=0), blobs[:, 8].sum()]


@dataclass(eq=False)
class Track:
    state: np.ndarray
    mixed: bool
    path: list = field(default_factory=list)
    crossed_s: float = -np.inf


def shared(a, b):
    """Width and height of the intersection; negative across a gap."""
    return np.minimum(a[6:8], b[6:8]) - np.maximum(a[4:6], b[4:6])


def girth(box):
    return shared(box, box).sum()


def track_blobs(tracks, blobs, time_s, interval_s):
    """Return the tracks that are under way after one more frame."""
    for track in tracks:
        track.state[[0, 1, 4, 5, 6, 7]] += np.tile(track.state[2:4], 3) * interval_s
    for one, other in permutations([track for track in tracks if len(track.path) > 3], 2):
        if shared(one.state, other.state).min() > 0:
            one.crossed_s = time_s
    claims, ended, born = {track: [] for track in tracks}, set(), []
    for blob in blobs:
        ranks = {}
        for track in tracks:
            areas = [shared(box, box).prod() for box in (blob, track.state)]
            overlap = shared(blob, track.state).clip(0).prod() / min(areas)
            if overlap > 0.3:
                ranks[track] = (len(track.path) > 3, blob[2:4] @ track.state[2:4] > 0, overlap)
        rivals = [track for track, rank in ranks.items() if all(rank)]
        if len(rivals) > 1:
            ended.update(rivals)
        if len(rivals) > 1 or not ranks:
            born.append(Track(blob.copy(), bool(rivals)))
        else:
            claims[max(ranks, key=ranks.get)].append(blob)
    for track, parts in claims.items():
        if any(shared(union(parts[:i]), parts[i]).min() < -8 for i in range(1, len(parts))):
            ended.add(track)
        if not parts or track in ended:
            continue
        blob, size = union(parts), girth(track.state)
        slack = 0.3 * size + 4
        if len(track.path) > 10 and girth(blob) > size + slack + 4:
            ended.add(track)
            born.append(Track(blob, True))
        elif time_s - track.crossed_s < 1 and (track.state[:2] - track.path[-10:][0][1:]) @ blob[2:4] < 0:
            ended.add(track)
        elif np.linalg.norm(blob[:2] - track.state[:2]) <= slack and girth(blob) > 0.6 * size:
            track.state += (1 - np.exp(-interval_s / 0.2)) * (blob - track.state)
            track.state[2:4] = blob[2:4]
            track.path.append((time_s, *track.state[:2]))
    for track in born:
        track.path.append((time_s, *track.state[:2]))
    return [track for track in tracks + born if track not in ended and time_s - track.path[-1][0] <= 1]
