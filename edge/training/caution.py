"""Keeps a camera quiet while it meets the things of its first day."""

import math
from collections import Counter
from collections.abc import Iterable

from oddwatch.edge.results import Event

YOUNG_S = 20 * 3600
"""A model is young until it has learned from this much footage."""
_FREE, _STEP, _MOST = 1, 1.7, 5.0
"""Beyond so many recent incidents of a kind, each divides that kind's scores by a step, up to a limit."""
_FADE_S = 6 * 3600


class Caution:
    """Counts the recent incidents of each kind."""

    def __init__(self) -> None:
        self._counts: dict[str, float] = {}
        self._counted_s = 0.0

    def divisors(self, events: Iterable[Event], age_s: float) -> dict[str, float]:
        """Take in events, and return what each kind's scores are to be divided by."""
        kept, self._counted_s = math.exp((self._counted_s - age_s) / _FADE_S), age_s
        new = Counter(event.kind for event in events if event.type == "new")
        self._counts = {kind: kept * self._counts.get(kind, 0) + new[kind] for kind in {*self._counts, *new}}
        return {kind: min(_STEP ** max(count - _FREE, 0), _MOST) for kind, count in self._counts.items()}
