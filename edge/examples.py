"""Examples: strange things that were seen before, with what they turned out to be."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from oddwatch.edge.frames import Floats
from oddwatch.edge.verdicts import Verdict as Verdict
from oddwatch.kernels.sightings import COLUMNS, has_alike

MOST_SIGHTINGS = 50_000
"""Of each sort in a bundle."""
_REPEATS = 0.4
"""A sighting adds nothing to one that differs by less than this share of what alike ones may."""


def no_sightings() -> Floats:
    return np.zeros((0, COLUMNS), np.float32)


class SightingList:
    """Collects up to `most` sightings, leaving out those that repeat an earlier one."""

    def __init__(self, most: int) -> None:
        self._rows, self._count = np.zeros((most, COLUMNS), np.float32), 0
        self._repeats = _REPEATS

    @property
    def rows(self) -> Floats:
        """(n, COLUMNS) as `oddwatch.kernels.sightings` describes them."""
        return self._rows[: self._count]

    def add(self, sightings: Iterable[Floats]) -> None:
        for sighting in sightings:
            if self._count == len(self._rows):
                self._thin()
            if not has_alike(self.rows, sighting, self._repeats, self._repeats):
                self._rows[self._count] = sighting
                self._count += 1

    def _thin(self) -> None:
        """Make room by taking more for a repeat, so that the end of a long incident is not lost."""
        earlier, self._count, self._repeats = self.rows[:-1].copy(), 0, 1.2 * self._repeats
        self.add(earlier)


class Trace(NamedTuple):
    """What an incident was about. It holds no picture."""

    sightings: Floats
    route: Floats
    """(n, 3) seconds, and x and y in working pixels, of the thing's track. Empty if it had none."""

    def to_bytes(self) -> bytes:
        """Return what `from_bytes` needs: at most about 2 KB."""
        return np.concatenate([[len(self.route)], *map(np.ravel, self)]).astype("<f2").tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        numbers = np.frombuffer(content, "<f2").astype(np.float32)
        sightings, route = np.split(numbers[1:], [len(numbers) - 1 - 3 * int(numbers[0])])
        return cls(sightings.reshape(-1, COLUMNS), route.reshape(-1, 3))


class Example(NamedTuple):
    """An incident with its owner's verdict."""

    verdict: Verdict
    trace: Trace
    wall_s: float | None = None
    """When it began."""


def sightings_of(examples: Iterable[Example], verdict: Verdict) -> Floats:
    """Return the sightings of all the examples with one verdict."""
    return np.vstack(
        [no_sightings(), *(each.trace.sightings for each in examples if each.verdict == verdict)]
    )


def routes_of(examples: Iterable[Example], verdict: Verdict) -> list[Floats]:
    """Return the routes of those that have one."""
    return [each.trace.route for each in examples if each.verdict == verdict and len(each.trace.route)]


@dataclass(frozen=True, eq=False)
class Excused:
    """The part of a bundle that holds sightings whose like raises no event."""

    harmless: Floats = field(default_factory=no_sightings)
    """Taught by the owner."""
    routines: Floats = field(default_factory=no_sightings)
    """Seen on several days at about the same hour."""

    def __post_init__(self) -> None:
        for sightings in self.harmless, self.routines:
            if sightings.shape[1:] != (COLUMNS,) or len(sightings) > MOST_SIGHTINGS:
                raise ValueError(f"expected up to {MOST_SIGHTINGS} sightings of {COLUMNS} numbers")
