"""Playing recorded clips through the pipeline, as fast as they decode."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Protocol

import numpy as np

from oddwatch.device.batch.pieces import HealthChange, Report, ScannedClip, ScannedFrame
from oddwatch.device.batch.stitching import ScannedStretch, stitched
from oddwatch.device.batch.stretches import Cut, Stretch, stretches
from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import Recording, join
from oddwatch.device.messages import Messages
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Frame
from oddwatch.edge.results import Event, Health
from oddwatch.export.report.album import Album

if TYPE_CHECKING:
    from oddwatch.device.learning.learner import Learner

_PIECE_FRAMES = 500


class AlbumMaker(Protocol):
    """Makes a report's cards from the frames of one stretch, which ends with `hand_over` or `finish`."""

    def add(self, scanned: ScannedFrame) -> None: ...

    def end_run_up(self) -> None: ...

    def hand_over(self) -> Album: ...

    def finish(self, last_events: Sequence[Event]) -> Album: ...


ScanMap = Callable[[Callable[[Stretch], ScannedStretch], Iterable[Stretch]], Iterator[ScannedStretch]]


def scan(
    bundle: Bundle,
    clips: Sequence[VideoClip],
    settings: Settings,
    *,
    continuous: bool = False,
    backend: Backend | None = None,
    map: ScanMap = map,
    album_maker: Callable[[], AlbumMaker] | None = None,
    on_frame: Callable[[ScannedFrame], None] | None = None,
) -> Iterator[ScannedClip]:
    """Yield the outcome in order. Dated clips that follow each other are one recording.

    A long one is scanned in stretches, each by its own pipeline with its own `album_maker`. With
    `continuous`, one pipeline sees all the clips. If there is only one pipeline, each piece ends as soon as
    there is a report. `on_frame` is called in this process, so `map` is then not used.
    """
    numbers = {clip.name: number for number, clip in enumerate(clips)}
    plan = []
    for recording in join(clips, continuous=continuous):
        whole = Stretch(recording, [numbers[clip.name] for clip in recording.clips])
        plan.append([whole] if continuous else stretches(whole))
    new_scanner = partial(_Scanner, bundle, settings, backend, album_maker, on_frame)
    jobs, work = list(chain.from_iterable(plan)), partial(_scan_stretch, new_scanner)
    if len(jobs) == 1:
        yield from new_scanner(jobs[0]).pieces()
        return
    scanned = (work(job) for job in jobs) if on_frame else map(work, jobs)
    for number, parts in enumerate(plan):
        for piece in stitched(islice(scanned, len(parts))):
            yield replace(piece, recording=number) if number else piece
    next(scanned, None)  # This lets the workers go.


def replay(
    learner: "Learner",
    clips: Sequence[VideoClip],
    settings: Settings,
    *,
    album_maker: Callable[[], AlbumMaker] | None = None,
) -> Iterator[ScannedClip]:
    """Yield the outcome of playing the clips, in the order of their dates, to a camera that learns."""
    numbers, recordings = {clip.name: number for number, clip in enumerate(clips)}, join(clips)
    whole = Recording([clip for recording in recordings for clip in recording.clips])
    stretch = Stretch(whole, [numbers[clip.name] for clip in whole.clips])
    scanner = _Scanner(learner.bundle, settings, None, album_maker, None, stretch)
    scanner.learner, scanner.breaks = learner, {recording.name for recording in recordings[1:]}
    return scanner.pieces()


def whole_clips(pieces: Iterable[ScannedClip]) -> Iterator[ScannedClip]:
    """Join each clip's pieces."""
    for _, group in groupby(pieces, lambda piece: piece.number):
        parts = list(group)
        if len(parts) == 1:
            yield parts[0]
            continue
        yield replace(
            parts[0],
            times_s=np.concatenate([part.times_s for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            healthy=np.concatenate([part.healthy for part in parts]),
            reports=tuple(report for part in parts for report in part.reports),
            damaged_frames=sum(part.damaged_frames for part in parts),
            album=parts[-1].album,
        )


def repeatable_numbering(bundle: Bundle, clips: Sequence[VideoClip]) -> Messages:
    """Numbering under which the same scan gives the same ids."""
    epoch = hashlib.sha256(ascii([bundle.hash, *(clip.name for clip in clips)]).encode()).hexdigest()[:8]
    return Messages(bundle.hash, epoch=epoch)


class _Scanner:
    """Plays one stretch through one pipeline."""

    def __init__(
        self,
        bundle: Bundle,
        settings: Settings,
        backend: Backend | None,
        album_maker: Callable[[], AlbumMaker] | None,
        on_frame: Callable[[ScannedFrame], None] | None,
        stretch: Stretch,
    ) -> None:
        self._stretch, self._on_frame = stretch, on_frame
        self._pipeline = Pipeline(bundle, backend=backend, settings=settings)
        self._album_maker = album_maker() if album_maker else None
        self._running_up = stretch.first is not None
        self.learner: Learner | None = None
        self.breaks: set[str] = set()
        """The clips that do not follow the one before."""
        self.open_before: Sequence[Event] = ()
        self.open_after: Sequence[Event] = ()
        self._status: tuple[Health, str | None] | None = None
        # The clip that is being played.
        self._name, self._number, self._offset_s, self._latest_s = "", 0, 0.0, 0.0
        self._wall_s: float | None = None
        # What goes into the next piece.
        self._first_frame = self._damaged_before = 0
        self._rows: list[tuple[float, float, bool]] = []
        self._reports: list[Report] = []

    def pieces(self) -> Iterator[ScannedClip]:
        """Yield at least one for each clip from that of the first cut on."""
        footage, numbers, first, last = self._stretch
        for index, (clip, frames) in enumerate(footage.segments()):
            self._name, self._number, self._first_frame = clip.name, numbers[index], 0
            self._offset_s, self._wall_s = self._latest_s, clip.start_s
            yield from self._play(frames, _time_of(first, index, -math.inf), _time_of(last, index, math.inf))
            if first and index < first.clip:
                continue
            if self._running_up:  # The cut lies after its clip's last frame.
                self._end_run_up()
            if index + 1 < len(numbers) and footage.clips[index + 1].name in self.breaks:
                self._reports += self._pipeline.interrupt("the clip ended").events
            yield self._take_piece(self._finish() if index == len(numbers) - 1 else None)

    def _play(self, frames: Iterator[Frame], from_s: float, until_s: float) -> Iterator[ScannedClip]:
        """The times count from the clip's start."""
        for number, frame in enumerate(frames):
            if number == 0:
                self._offset_s, self._wall_s = frame.time_s, frame.wall_s
            if frame.time_s - self._offset_s >= until_s:
                return
            if self._running_up and frame.time_s - self._offset_s >= from_s:
                self._end_run_up()
            self._step(number, frame)
            if self._reports or len(self._rows) == _PIECE_FRAMES:
                yield self._take_piece()

    def _step(self, number: int, frame: Frame) -> None:
        learner, pipeline = self.learner, self._pipeline
        if learner and learner.bundle is not pipeline.bundle:
            self._reports += pipeline.swap(learner.bundle)
        result, self._latest_s = pipeline.step(*frame), frame.time_s
        if learner:
            result = learner.step(pipeline, frame, result)
        if self._on_frame or self._album_maker:
            incidents = self._pipeline.open_incidents
            scanned = ScannedFrame(self._number, self._name, number, self._offset_s, frame, result, incidents)
            if self._on_frame and not self._running_up:
                self._on_frame(scanned)
            if self._album_maker:
                self._album_maker.add(scanned)
        if self._running_up:
            self._first_frame += 1
            return
        score = math.nan if result.score is None else result.score
        self._rows.append((frame.time_s, score, result.health == "ok"))
        if (result.health, result.notice) != self._status:
            self._status = result.health, result.notice
            self._reports.append(HealthChange(*self._status, frame.time_s))
        self._reports += result.events

    def _end_run_up(self) -> None:
        self._running_up, self.open_before = False, self._pipeline.open_incidents
        self._damaged_before = self._pipeline.damaged_frames
        if self._album_maker:
            self._album_maker.end_run_up()

    def _finish(self) -> Album | None:
        if self._stretch.last:
            self.open_after = self._pipeline.open_incidents
            return self._album_maker.hand_over() if self._album_maker else None
        last_events = self._pipeline.interrupt("end").events
        self._reports += last_events
        return self._album_maker.finish(last_events) if self._album_maker else None

    def _take_piece(self, album: Album | None = None) -> ScannedClip:
        times_s, scores, healthy = np.array(self._rows, np.float64).reshape(-1, 3).T
        piece = ScannedClip(
            self._name,
            self._number,
            self._first_frame,
            self._offset_s,
            times_s,
            scores,
            healthy > 0,
            tuple(self._reports),
            self._pipeline.damaged_frames - self._damaged_before,
            album,
            wall_s=self._wall_s,
            model=self._pipeline.bundle.hash if self.learner else None,
        )
        self._first_frame += len(times_s)
        self._damaged_before += piece.damaged_frames
        self._rows, self._reports = [], []
        return piece


def _time_of(cut: Cut | None, clip: int, without_s: float) -> float:
    """When the cut comes, counted from the start of a clip that is no later than its own."""
    if cut is None:
        return without_s
    return cut.time_s if clip == cut.clip else math.inf


def _scan_stretch(new_scanner: Callable[[Stretch], _Scanner], stretch: Stretch) -> ScannedStretch:
    scanner = new_scanner(stretch)
    pieces = list(whole_clips(scanner.pieces()))
    return ScannedStretch(pieces, scanner.open_before, scanner.open_after)
