"""The page that `scan` and `evaluate` write."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from oddwatch.edge.results import Health
from oddwatch.export.report.album import Album
from oddwatch.export.report.charts import Axis, Chart, polyline
from oddwatch.export.report.page import render
from oddwatch.export.report.timeline import Drawing, Timeline

if TYPE_CHECKING:
    from oddwatch.edge.training.evaluation import Evaluation, Recording

MOST_FAULTS = 100
_MOST_CLOSE_UPS = 36
_CLOSE_UPS_S = 300, 900, 3600


class Stretch(NamedTuple):
    """A clip's place on the timeline."""

    name: str
    start_s: float


class Fault(NamedTuple):
    """A time in which the camera's picture could not be scored."""

    health: Health
    clip: int
    start_s: float
    """From the clip's start."""
    length_s: float


@dataclass
class Review:
    """What a scan found, with its clips laid end to end."""

    model: str
    unread: set[str] = field(default_factory=set)
    """The names of the clips that were given, and have yielded no frame."""
    clips: dict[int, Stretch] = field(default_factory=dict)
    length_s: float = 0.0
    timeline: Timeline = field(default_factory=Timeline)
    album: Album = field(default_factory=Album)
    frames: int = 0
    healthy_frames: int = 0
    damaged_frames: int = 0
    faults: list[Fault] = field(default_factory=list)
    """The first `MOST_FAULTS`."""
    fault_count: int = 0
    notices: Counter[str] = field(default_factory=Counter)

    def page(self, figures: Evaluation | None = None, recordings: Sequence[Recording] = ()) -> bytes:
        """The HTML. `figures` are those of `recordings`."""
        cards = [card for cards in self.album.cards.values() for card in cards]
        cards.sort(key=lambda card: (card.clip, card.start_s))
        names = [clip.name for clip in self.clips.values()]
        return render(
            "review.html",
            title=names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}",
            review=self,
            counts=self.album.counts,
            overview=self.timeline.draw(0, self.length_s),
            close_ups=self._close_ups(),
            pictured=[card for card in cards if card.shot],
            listed=[card for card in cards if not card.shot],
            left_out=self.album.counts.total() - len(cards),
            figures=figures,
            roc=_roc_chart(recordings) if figures else None,
            polyline=polyline,
        )

    def _close_ups(self) -> list[Drawing]:
        least_s = self.length_s / _MOST_CLOSE_UPS
        step_s = next((s for s in _CLOSE_UPS_S if s >= least_s), math.ceil(least_s / 21600) * 21600)
        if self.length_s < 2 * step_s:
            return []
        starts_s = range(0, int(self.length_s), step_s)
        return [self.timeline.draw(start_s, start_s + step_s) for start_s in starts_s]


class _RocChart(NamedTuple):
    chart: Chart
    curve: str
    threshold: tuple[float, float]
    """The shares of normal and of labelled frames that score 1 or more."""


def _roc_chart(recordings: Sequence[Recording]) -> _RocChart | None:
    from oddwatch.edge.training.evaluation import roc  # `scan` does without scikit-learn.

    if (curve := roc(recordings)) is None:
        return None
    chart = Chart(
        Axis.linear(0, 1, "Normal frames above the threshold", "{:.0%}"),
        Axis.linear(0, 1, "Labelled frames above the threshold", "{:.0%}"),
    )
    return _RocChart(chart, chart.line(curve.false_rate.round(3), curve.hit_rate.round(3)), curve.at(1))
