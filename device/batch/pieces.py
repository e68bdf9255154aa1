"""What a scan yields: frames, and pieces of clips."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.device.messages import Message, Messages
from oddwatch.device.tabular.tables import as_text, csv_text
from oddwatch.edge.frames import Doubles, Frame
from oddwatch.edge.results import Event, Health, Result
from oddwatch.export.report.album import Album

SCORES_HEADER = b"clip,frame,time,score\n"


class HealthChange(NamedTuple):
    health: Health
    notice: str | None
    time_s: float


Report = Event | HealthChange


class ScannedFrame(NamedTuple):
    """One frame, and what the pipeline made of it."""

    clip: int
    name: str
    number: int
    """The frame's place in its clip, from 0."""
    offset_s: float
    """The stream time at the clip's start."""
    frame: Frame
    result: Result
    incidents: Sequence[Event]
    """Those that are open, each as it stood when its score was last high."""


Labels = Mapping[int, Sequence[tuple[int, int]]]
"""The first and last frame of each labelled interval, by the clip's `number`."""


@dataclass(frozen=True)
class ScannedClip:
    """What happened in a clip or a piece of it. Times are stream times, `offset_s` at the clip's start."""

    name: str
    number: int
    """The clip's place among those given, from 0."""
    first_frame: int
    offset_s: float
    times_s: Doubles
    scores: Doubles
    """NaN where there is none."""
    healthy: NDArray[np.bool_]
    reports: tuple[Report, ...]
    damaged_frames: int
    album: Album | None = None
    """The report's cards, on the last piece of a stretch."""
    recording: int = 0
    """Which recording the clip is part of, from 0. Stream time starts again with each."""
    wall_s: float | None = None
    """Unix time at the clip's start, if it is dated."""
    model: str | None = None
    """The hash of the bundle, where that changes along the way."""

    def messages(self, numbering: Messages) -> Iterator[Message]:
        """The reports, with times from this clip's start. An event from an earlier clip starts below 0."""
        numbering.model_hash = self.model or numbering.model_hash
        for report in (shifted(report, -self.offset_s) for report in self.reports):
            if isinstance(report, HealthChange):
                yield numbering.health(
                    report.health,
                    report.time_s,
                    notice=report.notice,
                    clip=self.name,
                    clip_wall_s=self.wall_s,
                )
            else:
                yield numbering.event(report, clip=self.name, clip_wall_s=self.wall_s)

    def score_rows(self) -> bytes:
        """One CSV row for each frame, to follow `SCORES_HEADER`."""
        name = as_text(self.name)
        text = csv_text(
            (name, frame, f"{time_s - self.offset_s:.3f}", "" if math.isnan(score) else f"{score:.6g}")
            for frame, (time_s, score) in enumerate(
                zip(self.times_s.tolist(), self.scores.tolist(), strict=True), self.first_frame
            )
        )
        return text.encode(errors="backslashreplace")


def shifted(report: Report, by_s: float) -> Report:
    """The report with all its times later by `by_s`."""
    if isinstance(report, HealthChange):
        return report._replace(time_s=report.time_s + by_s)
    end_time = None if report.end_time is None else report.end_time + by_s
    return replace(report, time=report.time + by_s, start_time=report.start_time + by_s, end_time=end_time)
