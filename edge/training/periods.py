"""A camera's past as a row of periods, each with the summary of its footage.

Periods are placed by the camera's *age*: the seconds that it has watched, and those for which a clock that
was set says it was away. So a clock that starts at 1970, or is put back, never reorders them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.examples import no_sightings
from oddwatch.edge.flatten import Arrays
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.text import DAY_S
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View

HOUR_S = 3600
MEMORY_S = 14 * DAY_S
"""What is older is forgotten."""
_SAMPLE_BYTES = 5_000_000


def cutoffs_for_storing(summary: Summary) -> dict[str, float]:
    """Return the cutoffs under which each of its samples is small enough for an SD card."""
    return {path: sample.cutoff_for(_SAMPLE_BYTES) for path, sample in summary.samples().items()}


class Span(NamedTuple):
    """Where a period lies."""

    start_s: int
    end_s: int
    """Both by the camera's age."""
    footage_s: int
    wall_s: int
    """Unix time at its end, or 0 if that was not known."""

    def holds(self, wall_s: float | None) -> bool:
        """Whether that Unix time lies in it."""
        return bool(self.wall_s and wall_s and -1 <= self.wall_s - wall_s <= self.end_s - self.start_s + 1)


def joined(spans: Sequence[Span]) -> Span:
    """Return the span of periods that follow each other."""
    return Span(spans[0].start_s, spans[-1].end_s, sum(span.footage_s for span in spans), spans[-1].wall_s)


def runs(spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    """Divide a history into the runs of periods that are to become one each.

    A period may be half as long as it is old, up to a day. That leaves about 30 of them, and the latest
    hours can still be left out one by one.
    """
    first = 0
    for index, span in enumerate(spans):
        longest_s = min(max((spans[-1].end_s - span.end_s) / 2, HOUR_S), DAY_S) + 60
        if index and span.end_s - spans[first].start_s > longest_s:
            yield spans[first:index]
            first = index
    if spans:
        yield spans[first:]


@dataclass
class Period:
    """A summary, and the strange things that were sighted meanwhile."""

    span: Span
    summary: Summary
    sightings: Floats
    sighted_s: Doubles
    """The camera's age at about the time of each."""

    @classmethod
    def empty(cls, span: Span, view: View) -> Self:
        return cls(span, Summary(view), no_sightings(), np.zeros(0))

    def merge(self, later: "Period") -> None:
        """Take in the contents of a later period. The span stays."""
        self.summary.merge(later.summary)
        self.sightings = np.vstack([self.sightings, later.sightings])
        self.sighted_s = np.concatenate([self.sighted_s, later.sighted_s])

    def arrays(self) -> Arrays:
        """Return all but the span and the view."""
        return self.summary.arrays() | {"sightings": self.sightings, "sighted_s": self.sighted_s}

    @classmethod
    def from_arrays(cls, span: Span, view: View, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(span, Summary.from_arrays(view, arrays), arrays["sightings"], arrays["sighted_s"])
