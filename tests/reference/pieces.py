"""Slow, plain twins of the kernels that measure and judge size."""

import numpy as np
from scipy.sparse.csgraph import connected_components


def find_pieces(cells, trails, watched):
    """Yield each piece's cells, circumstances, traits, and whether its foot is out of sight."""
    steady = trails[:, 2] >= 0.3
    cells, trails = cells[steady], trails[steady]
    touching = np.abs(cells[:, None] - cells).max(axis=2, initial=0) <= 1
    count, labels = connected_components(touching & (trails[:, :2] @ trails[:, :2].T > 0))
    seen_below = np.vstack([watched[1:], np.zeros_like(watched[0])])
    for members in (labels == label for label in range(count)):
        if members.sum() >= 5:
            rows, columns = cells[members].T
            velocity = trails[members, :2].mean(axis=0)
            speed = np.linalg.norm(velocity)
            foot_trust = np.average(trails[members, 2], weights=rows - rows.min() + 1)
            circumstances = np.array([1, rows.mean(), abs(velocity[0]) / speed, np.log(speed)])
            traits = np.log([1 / (1.1 - foot_trust), members.sum()])
            yield (rows, columns), circumstances, traits, not seen_below[rows, columns].all()


def patch(cells):
    return tuple(int(axis.mean() / 4) for axis in cells)


def tally_pieces(cells, trails, watched, interval_s, shape):
    moments = np.zeros((*shape, 6, 6))
    for members, circumstances, traits, cut in find_pieces(cells, trails, watched):
        row = np.r_[circumstances, traits]
        moments[patch(members)] += (not cut) * interval_s * np.outer(row, row)
    return moments


def judge_pieces(cells, trails, watched, usual, interval_s, memory):
    """Return a row of box, score and size for each piece, and the new memory."""
    verdicts, later = [], memory * np.exp(-interval_s / 0.15)
    for members, circumstances, traits, cut in find_pieces(cells, trails, watched):
        spread = usual.spread[patch(members)]
        excess = traits - circumstances @ usual.slopes - usual.offset[patch(members)]
        now = np.array([0 if cut else excess[0] / spread[0], excess[1] / spread[1], excess[1]])
        *earlier, weight = memory[members].sum(axis=0)
        kept = np.exp(-interval_s / 1.0)
        glide, size, larger = kept * np.array(earlier) / max(weight, 1) + (1 - kept) * now
        later[members] = glide, size, larger, 1
        counted = max(min(size, glide), size - np.log(3) / spread[1])
        rows, columns = members
        score = np.linalg.norm(np.maximum([glide, counted], 0))
        verdicts.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, score, larger])
    return verdicts, later
