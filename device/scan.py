"""Playing recorded clips through the pipeline, as fast as they decode."""

import csv
import hashlib
import io
import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.device.messages import Message, Messages
from oddwatch.device.tables import as_text
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Clip, Doubles
from oddwatch.edge.results import Event, Health

SCORES_HEADER = b"clip,frame,time,score\n"


class HealthChange(NamedTuple):
    health: Health
    time_s: float


@dataclass(frozen=True)
class ScannedClip:
    """What happened in one clip. Times are stream times, which are `offset_s` at the clip's first frame."""

    name: str
    offset_s: float
    times_s: Doubles
    scores: Doubles
    """NaN where there is none."""
    healthy: NDArray[np.bool_]
    reports: tuple[Event | HealthChange, ...]

    def messages(self, numbering: Messages) -> Iterator[Message]:
        """The reports, with times from this clip's start. An event from an earlier clip starts below 0."""
        for report in self.reports:
            if isinstance(report, HealthChange):
                yield numbering.health(report.health, report.time_s - self.offset_s, clip=self.name)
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
            for frame, (time_s, score) in enumerate(zip(self.times_s, self.scores, strict=True))
        )
        return text.getvalue().encode(errors="backslashreplace")


ScanMap = Callable[[Callable[[Clip], ScannedClip], Iterable[Clip]], Iterator[ScannedClip]]


def scan(
    bundle: Bundle, clips: Sequence[Clip], settings: Settings, *, continuous: bool = False, map: ScanMap = map
) -> Iterator[ScannedClip]:
    """Yield each clip's outcome in order. With `continuous`, one pipeline sees the clips end to end."""
    if continuous:
        return _scan_recording(bundle, settings, clips)
    return map(partial(_scan_alone, bundle, settings), clips)


def repeatable_numbering(bundle: Bundle, clips: Sequence[Clip]) -> Messages:
    """Numbering under which the same scan gives the same ids."""
    epoch = hashlib.sha256(ascii([bundle.hash, *(clip.name for clip in clips)]).encode()).hexdigest()[:8]
    return Messages(bundle.hash, epoch=epoch)


def _scan_alone(bundle: Bundle, settings: Settings, clip: Clip) -> ScannedClip:
    return next(_scan_recording(bundle, settings, [clip]))


def _scan_recording(bundle: Bundle, settings: Settings, clips: Sequence[Clip]) -> Iterator[ScannedClip]:
    pipeline = Pipeline(bundle, settings=settings)
    health: Health | None = None
    offset_s, interval_s = 0.0, 0.1
    for number, clip in enumerate(clips, 1):
        times_s, scores, healthy = array("d"), array("d"), array("b")
        reports: list[Event | HealthChange] = []
        for frame in clip.frames():
            frame = frame._replace(time_s=frame.time_s + offset_s)
            result = pipeline.step(*frame)
            times_s.append(frame.time_s)
            scores.append(math.nan if result.score is None else result.score)
            healthy.append(result.health == "ok")
            if result.health != health:
                health = result.health
                reports.append(HealthChange(health, frame.time_s))
            reports += result.events
        if number == len(clips):
            reports += pipeline.interrupt("end").events
        yield ScannedClip(
            clip.name,
            offset_s,
            np.array(times_s),
            np.array(scores),
            np.array(healthy, np.bool_),
            tuple(reports),
        )
        if len(times_s) > 1:
            interval_s = float(np.median(np.diff(times_s)))
        offset_s = times_s[-1] + interval_s
