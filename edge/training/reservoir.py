"""A uniform sample of a stream of any length, in bounded memory."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.flatten import Arrays


class Reservoir:
    """Keeps the arrays with the lowest keys, up to a total of rows. A stream's parts merge exactly."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows, self._rows = most_rows, 0
        self._kept: list[tuple[float, NDArray[Any]]] = []
        self.cutoff = math.inf
        """An array with a key this high will not be kept, and need not be made."""

    def add(self, key: float, item: NDArray[Any]) -> None:
        """Offer an array. For a uniform sample, draw its key at random."""
        if key < self.cutoff:
            self._kept.append((key, item))
            self._rows += len(item)
            if self._rows > 1.5 * self._most_rows:
                self._trim()

    def __iadd__(self, other: Self) -> Self:
        self.cutoff = min(self.cutoff, other.cutoff)
        for key, item in other._kept:
            self.add(key, item)
        return self

    def items(self) -> list[NDArray[Any]]:
        """Return the arrays in the order of their keys."""
        self._trim()
        return [item for _, item in self._kept]

    def cutoff_for(self, size: int) -> float:
        """Return the cutoff under which the arrays take at most so many bytes."""
        sizes = np.cumsum([item.nbytes for item in self.items()])
        first_over = int(np.searchsorted(sizes, size, "right"))
        return self._kept[first_over][0] if first_over < len(sizes) else self.cutoff

    def arrays(self, name: str) -> Arrays:
        """Return what `restore` needs, under names that start with `name`."""
        items = self.items()
        return {
            f"{name}/keys": np.array([*(key for key, _ in self._kept), self.cutoff]),
            f"{name}/ends": np.cumsum([len(item) for item in items], dtype=np.int64),
            f"{name}/rows": np.concatenate(items) if items else np.zeros(0),
        }

    def restore(self, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Fill an empty reservoir."""
        *keys, self.cutoff = arrays[f"{name}/keys"].tolist()
        for key, item in zip(
            keys, np.split(arrays[f"{name}/rows"], arrays[f"{name}/ends"])[:-1], strict=True
        ):
            self.add(key, item)

    def _trim(self) -> None:
        self._kept.sort(key=lambda entry: entry[0])
        while self._kept and (self._rows > self._most_rows or self._kept[-1][0] >= self.cutoff):
            key, item = self._kept.pop()
            self._rows, self.cutoff = self._rows - len(item), min(self.cutoff, key)
