"""Playing recorded clips through the pipeline, as fast as they decode."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from oddwatch.device.messages import Message, Messages
from oddwatch.device.tabular.tables import as_text, csv_text
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Clip, Doubles, Frame
from oddwatch.edge.results import Event, Health, Result
from oddwatch.export.report.album import Album

SCORES_HEADER = b"clip,frame,time,score\n"
_PIECE_FRAMES = 500


class HealthChange(NamedTuple):
    health: Health
    notice: str | None
    time_s: float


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
    """The report's cards, on the last piece of a recording."""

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
        name = as_text(self.name)
        text = csv_text(
            (name, frame, f"{time_s - self.offset_s:.3f}", "" if math.isnan(score) else f"{score:.6g}")
            for frame, (time_s, score) in enumerate(
                zip(self.times_s, self.scores, strict=True), self.first_frame
            )
        )
        return text.encode(errors="backslashreplace")


class AlbumMaker(Protocol):
    """Makes a report's cards from the frames of one recording."""

    def add(self, scanned: ScannedFrame) -> None: ...

    def finish(self, last_events: Sequence[Event]) -> Album: ...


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
    album_maker: Callable[[], AlbumMaker] | None = None,
    on_frame: Callable[[ScannedFrame], None] | None = None,
) -> Iterator[ScannedClip]:
    """Yield the outcome in order. With `continuous`, one pipeline sees the clips end to end.

    One recording comes in pieces, each ending as soon as there is a report. Separate clips come whole.
    Each pipeline gets its own `album_maker`. `on_frame` is called in this process, so `map` is then not used.
    """
    numbered = list(enumerate(clips))
    new_scanner = partial(_Scanner, bundle, settings, backend, album_maker, on_frame)
    if continuous or len(clips) == 1:
        return new_scanner().scan(numbered)
    if on_frame:
        return (piece for clip in numbered for piece in new_scanner().scan([clip]))
    return map(partial(_scan_alone, new_scanner), numbered)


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


class _Scanner:
    """Plays the clips of one recording through one pipeline."""

    def __init__(
        self,
        bundle: Bundle,
        settings: Settings,
        backend: Backend | None,
        album_maker: Callable[[], AlbumMaker] | None,
        on_frame: Callable[[ScannedFrame], None] | None,
    ) -> None:
        self._pipeline = Pipeline(bundle, backend=backend, settings=settings)
        self._album_maker = album_maker() if album_maker else None
        self._on_frame = on_frame
        self._status: tuple[Health, str | None] | None = None
        self._offset_s, self._interval_s = 0.0, 0.1
        # What goes into the next piece.
        self._first_frame = self._damaged_before = 0
        self._rows: list[tuple[float, float, bool]] = []
        self._reports: list[Event | HealthChange] = []

    def scan(self, clips: Sequence[Numbered]) -> Iterator[ScannedClip]:
        for number, clip in clips:
            self._first_frame = 0
            latest_s: deque[float] = deque(maxlen=_PIECE_FRAMES)
            for frame in clip.frames():
                if self._offset_s:
                    frame = frame._replace(time_s=frame.time_s + self._offset_s)
                self._step(number, clip.name, frame)
                latest_s.append(frame.time_s)
                if self._reports or len(self._rows) == _PIECE_FRAMES:
                    yield self._take_piece(number, clip.name)
            album = self._finish() if number == clips[-1][0] else None
            yield self._take_piece(number, clip.name, album)
            if len(latest_s) > 1:
                self._interval_s = float(np.median(np.diff(latest_s)))
            if latest_s:
                self._offset_s = latest_s[-1] + self._interval_s

    def _step(self, clip: int, name: str, frame: Frame) -> None:
        result = self._pipeline.step(*frame)
        if self._on_frame or self._album_maker:
            number, incidents = self._first_frame + len(self._rows), self._pipeline.open_incidents
            scanned = ScannedFrame(clip, name, number, self._offset_s, frame, result, incidents)
            if self._on_frame:
                self._on_frame(scanned)
            if self._album_maker:
                self._album_maker.add(scanned)
        score = math.nan if result.score is None else result.score
        self._rows.append((frame.time_s, score, result.health == "ok"))
        if (result.health, result.notice) != self._status:
            self._status = result.health, result.notice
            self._reports.append(HealthChange(*self._status, frame.time_s))
        self._reports += result.events

    def _finish(self) -> Album | None:
        last_events = self._pipeline.interrupt("end").events
        self._reports += last_events
        return self._album_maker.finish(last_events) if self._album_maker else None

    def _take_piece(self, clip: int, name: str, album: Album | None = None) -> ScannedClip:
        times_s, scores, healthy = np.array(self._rows, np.float64).reshape(-1, 3).T
        first, reports = self._first_frame, tuple(self._reports)
        damaged = self._pipeline.damaged_frames - self._damaged_before
        self._first_frame += len(times_s)
        self._damaged_before += damaged
        self._rows, self._reports = [], []
        return ScannedClip(
            name, clip, first, self._offset_s, times_s, scores, healthy > 0, reports, damaged, album
        )


def _scan_alone(new_scanner: Callable[[], _Scanner], clip: Numbered) -> ScannedClip:
    return next(whole_clips(new_scanner().scan([clip])))
