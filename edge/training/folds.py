"""Divides footage into folds, so that each part can be judged by a model that never saw it."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from oddwatch.edge.frames import Clip, Frame

FOLDS = 3
_SHORTEST_S, _LONGEST_S = 4.0, 7200.0


class FoldedClip(NamedTuple):
    """A clip, with its place among those of one training run."""

    clip: Clip
    number: int
    among: int

    def stretches(self) -> Iterator[tuple[int, Iterator[Frame]]]:
        """Yield the fold and the frames of each stretch.

        Long stretches, and runs of neighbouring clips, keep one passer-by or one parked car out of two folds.
        With few clips they must start short, since
        the length of the footage is not known yet, and grow with the time seen so far.
        """
        shortest_s = _LONGEST_S if self.among >= 2 * FOLDS else _SHORTEST_S
        fold, end_s = self.number * min(self.among, 3 * FOLDS) // self.among % FOLDS, shortest_s

        def fold_of(frame: Frame) -> int:
            nonlocal fold, end_s
            if frame.time_s >= end_s:
                fold = (fold + 1) % FOLDS
                end_s = frame.time_s + min(max(frame.time_s / 3, shortest_s), _LONGEST_S)
            return fold

        return groupby(self.clip.frames(), fold_of)
