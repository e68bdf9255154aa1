"""A uniform sample of a stream of any length, in bounded memory."""

import math
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class Sample(Generic[Item]):
    """Keeps the items with the lowest random keys, up to a total size. Samples of parts merge exactly."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._size = capacity, 0
        self._kept: list[tuple[float, int, Item]] = []
        self.cutoff = math.inf
        """An item with a key this high will not be kept, and need not be made."""

    def add(self, key: float, size: int, item: Item) -> None:
        """Offer an item under a key drawn uniformly at random."""
        if key < self.cutoff:
            self._kept.append((key, size, item))
            self._size += size
            if self._size > 1.5 * self._capacity:
                self._trim()

    def merge(self, other: Self) -> None:
        """Take in the sample of another stream."""
        self.cutoff = min(self.cutoff, other.cutoff)
        for entry in other._kept:
            self.add(*entry)

    def items(self) -> list[Item]:
        """Return the sample, in random order."""
        self._trim()
        return [item for _, _, item in self._kept]

    def _trim(self) -> None:
        self._kept.sort(key=lambda entry: entry[0])
        while self._kept and (self._size > self._capacity or self._kept[-1][0] >= self.cutoff):
            key, size, _ = self._kept.pop()
            self._size, self.cutoff = self._size - size, min(self.cutoff, key)
