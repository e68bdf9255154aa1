"""Playing recorded clips through the pipeline, as fast as they decode."""

from __future__ import annotations

import csv
import hashlib
import io
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.device.messages import Message, Messages
from oddwatch.device.tabular.tables import as_text
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Clip, Doubles, Frame
from oddwatch.edge.results import Event, Health, Result

if TYPE_CHECKING:
    from oddwatch.device.batch.gallery import Photographer
    from oddwatch.export.report.album import Album

SCORES_HEADER = b"clip,frame,time,score\n"
_PIECE_FRAMES = 500


class HealthChange(NamedTuple):
    health: Health
    notice: str | None
    time_s: float


class Moment(NamedTuple):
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
"""The first and last frame of each labelled interval, by the clip's place in the scan."""


@dataclass(frozen=True)
class ScannedClip:
    """What happened in a clip or a piece of it. Times are stream times, `offset_s` at the clip's start."""

    name: str
    number: int
    """The clip's place in the scan, from 0."""
    first_frame: int
    offset_s: float
    times_s: Doubles
    scores: Doubles
    """NaN where there is none."""
    healthy: NDArray[np.bool_]
    reports: tuple[Event | HealthChange, ...]
    damaged_frames: int
    album: Album | None = None
    """The photographer's, on the last piece of a recording."""

    def messages(self, numbering: Messages) -> Iterator[Message]:
        """The reports, with times from this clip's start. An event from an earlier clip starts below 0."""
        for report in self.reports:
            if isinstance(report, HealthChange):
                time_s = report.time_s - self.offset_s
                yield numbering.health(report.health, time_s, notice=report.notice, clip=self.name)
            else:
                event = replace(
                    report,
                    time=report.time - self.offset_s,
                    start_time=report.start_time - self.offset_s,
                    end_time=None if report.end_time is None else report.end_time - self.offset_s,
                )
                yield numbering.event(event, clip=self.name)

    def score_rows(self) -> bytes:
        """One CSV row for each frame, to follow `SCORES_HEADER`."""
        text = io.StringIO()
        name = as_text(self.name)
        csv.writer(text, lineterminator="\n").writerows(
            (name, frame, f"{time_s - self.offset_s:.3f}", "" if math.isnan(score) else f"{score:.6g}")
            for frame, (time_s, score) in enumerate(
                zip(self.times_s, self.scores, strict=True), self.first_frame
            )
        )
        return text.getvalue().encode(errors="backslashreplace")


Numbered = tuple[int, Clip]
ScanMap = Callable[[Callable[[Numbered], ScannedClip], Iterable[Numbered]], Iterator[ScannedClip]]


def scan(
    bundle: Bundle,
    clips: Sequence[Clip],
    settings: Settings,
    *,
    continuous: bool = False,
    backend: Backend | None = None,
    map: ScanMap = map,
    photographer: Callable[[], Photographer] | None = None,
    onlooker: Callable[[Moment], None] | None = None,
) -> Iterator[ScannedClip]:
    """Yield the outcome in order. With `continuous`, one pipeline sees the clips end to end.

    One recording comes in pieces, each ending as soon as there is a report. Separate clips come whole.
    Each pipeline gets its own `photographer`. An `onlooker` sees every frame, so `map` is then not used.
    """
    numbered = list(enumerate(clips))
    play = partial(_scan_recording, bundle, settings, backend, photographer, onlooker)
    if continuous or len(clips) == 1:
        return play(numbered)
    if onlooker:
        return (piece for clip in numbered for piece in play([clip]))
    return map(partial(_scan_alone, play), numbered)


def whole_clips(pieces: Iterable[ScannedClip]) -> Iterator[ScannedClip]:
    """Join each clip's pieces."""
    for _, group in groupby(pieces, lambda piece: piece.number):
        parts = list(group)
        yield replace(
            parts[0],
            times_s=np.concatenate([part.times_s for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            healthy=np.concatenate([part.healthy for part in parts]),
            reports=tuple(report for part in parts for report in part.reports),
            damaged_frames=sum(part.damaged_frames for part in parts),
            album=parts[-1].album,
        )


def repeatable_numbering(bundle: Bundle, clips: Sequence[Clip]) -> Messages:
    """Numbering under which the same scan gives the same ids."""
    epoch = hashlib.sha256(ascii([bundle.hash, *(clip.name for clip in clips)]).encode()).hexdigest()[:8]
    return Messages(bundle.hash, epoch=epoch)


def _scan_alone(play: Callable[[Sequence[Numbered]], Iterator[ScannedClip]], clip: Numbered) -> ScannedClip:
    return next(whole_clips(play([clip])))


def _scan_recording(
    bundle: Bundle,
    settings: Settings,
    backend: Backend | None,
    new_photographer: Callable[[], Photographer] | None,
    onlooker: Callable[[Moment], None] | None,
    clips: Sequence[Numbered],
) -> Iterator[ScannedClip]:
    pipeline = Pipeline(bundle, backend=backend, settings=settings)
    photographer = new_photographer() if new_photographer else None
    onlookers = list(filter(None, [onlooker, photographer.see if photographer else None]))
    status: tuple[Health, str | None] | None = None
    offset_s, interval_s = 0.0, 0.1
    rows: list[tuple[float, float, bool]] = []
    reports: list[Event | HealthChange] = []
    damaged_before = 0

    def piece(number: int, name: str, frames: int) -> ScannedClip:
        nonlocal damaged_before
        times_s, scores, healthy = np.array(rows, np.float64).reshape(-1, 3).T
        damaged = pipeline.damaged_frames - damaged_before
        done = ScannedClip(
            name, number, frames - len(rows), offset_s, times_s, scores, healthy > 0, tuple(reports), damaged
        )
        damaged_before += damaged
        rows.clear()
        reports.clear()
        return done

    for number, clip in clips:
        latest_s: deque[float] = deque(maxlen=_PIECE_FRAMES)
        frames = 0
        for frames, frame in enumerate(clip.frames(), 1):
            if offset_s:
                frame = frame._replace(time_s=frame.time_s + offset_s)
            result = pipeline.step(*frame)
            for see in onlookers:
                incidents = pipeline.open_incidents
                see(Moment(number, clip.name, frames - 1, offset_s, frame, result, incidents))
            latest_s.append(frame.time_s)
            rows.append(
                (frame.time_s, math.nan if result.score is None else result.score, result.health == "ok")
            )
            if (result.health, result.notice) != status:
                status = result.health, result.notice
                reports.append(HealthChange(*status, frame.time_s))
            reports += result.events
            if reports or len(rows) == _PIECE_FRAMES:
                yield piece(number, clip.name, frames)
        album = None
        if number == clips[-1][0]:
            last_events = pipeline.interrupt("end").events
            reports += last_events
            album = photographer.finish(last_events) if photographer else None
        yield replace(piece(number, clip.name, frames), album=album)
        if len(latest_s) > 1:
            interval_s = float(np.median(np.diff(latest_s)))
        if latest_s:
            offset_s = latest_s[-1] + interval_s
