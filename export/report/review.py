"""The page that `scan` and `evaluate` write."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.results import Health
from oddwatch.export.report.album import Album, Card, Instant
from oddwatch.export.report.charts import Axis, Chart, png, polyline
from oddwatch.export.report.page import date_and_time, render
from oddwatch.export.report.time_axis import PlacedClip, time_axis
from oddwatch.export.report.timeline import Drawing, Timeline

if TYPE_CHECKING:
    from oddwatch.edge.training.evaluation import Evaluation, Roc

MOST_FAULTS = MOST_GAPS = 100
_MOST_CLOSE_UPS = 36
_CLOSE_UPS_S = 300, 900, 3600
_PURPLE = np.array([150, 60, 255, 140], np.uint8)


class Gap(NamedTuple):
    """A time between two dated clips, of which there is no footage."""

    wall_s: float
    length_s: float


class Fault(NamedTuple):
    """A time in which the camera's picture could not be scored."""

    health: Health
    clip: int
    start_s: float
    """From the clip's start."""
    length_s: float


class Ignored(NamedTuple):
    """The part of the view in which nothing raises an event."""

    cells: NDArray[np.bool_]
    model_share: float
    """Of the view, by the model's mask and a burnt-in clock. The rest is from `--ignore`."""
    size: tuple[int, int]
    backdrop: bytes | None

    @property
    def share(self) -> float:
        return float(self.cells.mean())

    @property
    def overlay(self) -> bytes:
        return png(self.cells[..., None] * _PURPLE)


@dataclass
class Review:
    """What a scan found, with its clips laid along one timeline."""

    model: str
    unread: set[str] = field(default_factory=set)
    """The names of the clips that were given, and have yielded no frame."""
    widest_gap_s: float = math.inf
    """A longer gap is drawn this wide, so that the footage keeps its room."""
    clips: dict[int, PlacedClip] = field(default_factory=dict)
    """By number, in the order of the timeline."""
    length_s: float = 0.0
    """Of the timeline, with its gaps."""
    timeline: Timeline = field(default_factory=Timeline)
    album: Album = field(default_factory=Album)
    frames: int = 0
    healthy_frames: int = 0
    first_scored_clip: int | None = None
    damaged_frames: int = 0
    faults: list[Fault] = field(default_factory=list)
    """The first `MOST_FAULTS`."""
    fault_count: int = 0
    gaps: list[Gap] = field(default_factory=list)
    """The first `MOST_GAPS`."""
    gap_count: int = 0
    shortened_gaps: bool = False
    notices: Counter[str] = field(default_factory=Counter)
    ignored: Ignored | None = None
    taught_model: str | None = None
    """The file that the cards' commands change."""
    learned: bool = False
    """The model changed as the footage played."""

    def cards(self) -> list[Card]:
        """All that are kept, in the order of the times that they show."""
        cards = (card for cards in self.album.cards.values() for card in cards)
        return sorted(cards, key=lambda card: self.place_s(card.shown))

    def place_s(self, instant: Instant) -> float:
        """Where it lies on the timeline."""
        return self.clips[instant.clip].start_s + instant.time_s

    def wall_s(self, instant: Instant) -> float | None:
        """Its Unix time, if its clip is dated."""
        start_s = self.clips[instant.clip].wall_s
        return None if start_s is None else start_s + instant.time_s

    def page(self, figures: Evaluation | None = None, roc: Roc | None = None) -> bytes:
        """The HTML. `figures` and `roc` compare the scan with labels."""
        cards, clips = self.cards(), list(self.clips.values())
        return render(
            "review.html",
            title=_title(clips),
            footage_s=sum(clip.length_s for clip in clips),
            dated=[clip for clip in clips if clip.wall_s is not None],
            review=self,
            counts=self.album.counts,
            overview=self.timeline.draw(time_axis(clips, 0, self.length_s)),
            close_ups=self._close_ups(clips),
            pictured=[card for card in cards if card.shot],
            listed=[card for card in cards if not card.shot],
            left_out=self.album.counts.total() - len(cards),
            figures=figures,
            roc=_roc_chart(roc) if roc else None,
            polyline=polyline,
        )

    def _close_ups(self, clips: list[PlacedClip]) -> list[Drawing]:
        least_s = self.length_s / _MOST_CLOSE_UPS
        step_s = next((s for s in _CLOSE_UPS_S if s >= least_s), math.ceil(least_s / 21600) * 21600)
        if self.length_s < 2 * step_s:
            return []
        starts_s = range(0, int(self.length_s), step_s)
        return [self.timeline.draw(time_axis(clips, start_s, start_s + step_s)) for start_s in starts_s]


def _title(clips: list[PlacedClip]) -> str:
    first, last = clips[0], clips[-1]
    if first is last:
        return first.name
    if first.wall_s is None or last.wall_s is None:
        return f"{first.name} to {last.name}"
    return f"{date_and_time(first.wall_s)} to {date_and_time(last.wall_s + last.length_s)}"


class _RocChart(NamedTuple):
    chart: Chart
    curve: str
    threshold: tuple[float, float]
    """The shares of normal and of labelled frames that score 1 or more."""


def _roc_chart(curve: Roc) -> _RocChart:
    chart = Chart(
        Axis.linear(0, 1, "Normal frames above the threshold", "{:.0%}"),
        Axis.linear(0, 1, "Labelled frames above the threshold", "{:.0%}"),
    )
    return _RocChart(chart, chart.line(curve.false_rate.round(3), curve.hit_rate.round(3)), curve.at(1))
