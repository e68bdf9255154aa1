"""Finds the times that `--at` names in some footage, and the stretches to read around them."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import accumulate
from typing import NamedTuple

from oddwatch.device.batch.stretches import RUN_UP_S
from oddwatch.device.frames.footage import IMAGE_FPS, VideoClip, readable
from oddwatch.device.frames.recordings import JITTER_S, Recording
from oddwatch.edge.errors import InputError
from oddwatch.edge.text import duration
from oddwatch.edge.training.correction import EXAMPLE_S, Mark

RUN_OUT_S = 60.0
"""For how long after a time its incidents are followed."""
_FIRST_WALL_S = 1e8
"""A number from this on is a Unix time. As an offset it would be three years."""
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_COLONS = re.compile(r"([0-9]{1,4}:)?[0-9]{1,4}:[0-5][0-9](\.[0-9]+)?")
_DATE_AND_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(?P<seconds>:[0-9]{2})?")


class _Span(NamedTuple):
    """In Unix time if the footage is dated, and otherwise in seconds from its start."""

    from_s: float
    until_s: float


class Excerpts(NamedTuple):
    """The stretches to read, and a mark in them for each time that was asked for."""

    parts: list[Recording]
    marks: list[Mark]
    origins_s: list[float]
    """What turns each part's stream times into offsets in undated footage."""


def clock_time(wall_s: float) -> str:
    """Return a Unix time as `--at` takes it."""
    return datetime.fromtimestamp(wall_s).isoformat(timespec="seconds")


def minutes_and_seconds(offset_s: float) -> str:
    """Return an offset as `--at` takes it."""
    minutes, seconds = divmod(int(round(offset_s, 3)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def find_excerpts(clips: Sequence[VideoClip], times: Sequence[str], continuous: bool) -> Excerpts:
    """Open only the files around the `times`, unless the footage is undated."""
    footage = _Footage(clips, continuous)
    spans = [footage.span(text) for text in times]
    stretches: list[_Span] = []
    for from_s, until_s in sorted(spans):
        from_s, until_s = max(from_s - RUN_UP_S, footage.starts_s[0]), until_s + RUN_OUT_S
        if stretches and from_s <= stretches[-1].until_s:
            earlier = stretches.pop()
            from_s, until_s = earlier.from_s, max(until_s, earlier.until_s)
        stretches.append(_Span(from_s, until_s))
    origins_s = [0.0 if footage.is_dated else stretch.from_s for stretch in stretches]
    marks = []
    for span in spans:
        number = sum(stretch.from_s <= span.from_s for stretch in stretches[1:])
        marks.append(Mark(number, span.from_s - origins_s[number], span.until_s - origins_s[number]))
    return Excerpts([footage.cut(stretch) for stretch in stretches], marks, origins_s)


class _Footage:
    """Clips on one time line, which is that of a `_Span`."""

    def __init__(self, clips: Sequence[VideoClip], continuous: bool) -> None:
        self.is_dated = all(clip.start_s is not None for clip in clips)
        if self.is_dated:
            self._clips = sorted(clips, key=lambda clip: clip.start_s or 0.0)
            self.starts_s = [clip.start_s or 0.0 for clip in self._clips]
        elif continuous or len(clips) == 1:
            self._clips = [replace(clip, start_s=None) for clip in clips]
            self.starts_s = [0.0, *accumulate(clip.length_s() for clip in clips[:-1])]
        else:
            raise InputError(
                f"--at cannot tell which of {len(clips)} clips is meant, as not all are dated: "
                "give one clip, or add --continuous or --start."
            )
        self._end_s = self._end_of(len(clips) - 1)
        if len(clips) == 1 and self._end_s == self.starts_s[0]:
            next(clips[0].frames())  # This raises the error that says why it has no length.

    def _end_of(self, number: int) -> float:
        return self.starts_s[number] + self._clips[number].length_s()

    def span(self, text: str) -> _Span:
        """Return the one stretch of the footage that a time or a range can mean."""
        readings = list(self._range_readings(text) if ".." in text else self._readings(text, text))
        if not readings:
            raise InputError(f"--at {text} is no range: give its start and then its end, in the same form.")
        shown = [(form, span) for form, span in readings if self._shows(span)]
        if len(self._clips) > 1:
            # Nobody counts an offset through a folder of files.
            shown = [(form, span) for form, span in shown if form == "clock"] or shown
        if not (found := sorted({span for _, span in shown})):
            raise self._missing(text, [span for _, span in readings])
        if len(found) > 1:
            choices = " or ".join(clock_time(span.from_s) for span in found[:2])
            raise InputError(f"--at {text} could mean {choices}: give the date and time in that form.")
        if found[0].until_s - found[0].from_s > EXAMPLE_S:
            raise InputError(f"--at {text} is longer than {duration(EXAMPLE_S)}: give a shorter range.")
        return found[0]

    def _missing(self, text: str, spans: Sequence[_Span]) -> InputError:
        show = clock_time if self.is_dated else minutes_and_seconds
        is_gap = any(self.starts_s[0] < span.from_s < self._end_s for span in spans)
        return InputError(
            f"--at {text} is {'in a gap in' if is_gap else 'outside'} the footage, which runs "
            f"from {show(self.starts_s[0])} to {show(self._end_s)}: check the time."
        )

    def _range_readings(self, text: str) -> Iterator[tuple[str, _Span]]:
        first, _, last = text.partition("..")
        ends = list(self._readings(last, text))
        for form, start in self._readings(first, text):
            if later_s := [end.until_s for own, end in ends if own == form and end.until_s >= start.from_s]:
                yield form, _Span(start.from_s, min(later_s))

    def _shows(self, span: _Span) -> bool:
        number = bisect_right(self.starts_s, span.until_s) - 1
        slack_s = JITTER_S if self.is_dated else 0.0
        return number >= 0 and span.from_s <= self._end_of(number) + slack_s

    def _readings(self, text: str, whole: str) -> Iterator[tuple[str, _Span]]:
        """Yield each form that a time may be in, and what it then means. 09:30 is all of that minute."""
        if _COLONS.fullmatch(text) or (_SECONDS.fullmatch(text) and float(text) < _FIRST_WALL_S):
            numbers = [float(part) for part in text.split(":")]
            time_s = self.starts_s[0] + sum(part * 60**power for power, part in enumerate(numbers[::-1]))
            yield "offset", _Span(time_s, time_s)
            if self.is_dated and len(numbers) > 1 and numbers[0] < 24:
                yield from (("clock", span) for span in self._on_each_day(*numbers))
            return
        if not (span := _dated_span(text)):
            raise InputError(
                f"--at {whole} is not a time: give an offset such as 754 or 12:34, a time such as "
                "2026-03-14T09:30:15, an event's wall_time, or a range such as 12:30..12:50."
            )
        if not self.is_dated:
            raise InputError(f"--at {whole} needs dated footage: give an offset, or date it with --start.")
        yield "clock", span

    def _on_each_day(self, hours: float, minutes: float, seconds: float | None = None) -> Iterator[_Span]:
        since_midnight = timedelta(hours=hours, minutes=minutes, seconds=seconds or 0)
        for day in {date.fromtimestamp(time_s) for time_s in (*self.starts_s, self._end_s)}:
            moment = datetime.combine(day, time()) + since_midnight
            # An hour comes twice when the clocks go back.
            for time_s in {moment.replace(fold=fold).timestamp() for fold in (0, 1)}:
                yield _Span(time_s, time_s + (60 if seconds is None else 0))

    def cut(self, stretch: _Span) -> Recording:
        """Return just this much of the footage."""
        first = bisect_right(self.starts_s, stretch.from_s) - 1
        if self._end_of(first) <= stretch.from_s and first + 1 < len(self._clips):
            first += 1
        clips = [
            _part_of(self._clips[number], *(edge_s - self.starts_s[number] for edge_s in stretch))
            for number in range(first, bisect_right(self.starts_s, stretch.until_s))
        ]
        return Recording(readable(clips, each_counts=False))


def _dated_span(text: str) -> _Span | None:
    if _SECONDS.fullmatch(text):
        return _Span(float(text), float(text))
    if not (match := _DATE_AND_TIME.match(text)):
        return None
    try:
        time_s = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return None
    return _Span(time_s, time_s + (0 if match["seconds"] else 60))


def _part_of(clip: VideoClip, from_s: float, until_s: float) -> VideoClip:
    from_s = max(from_s, 0.0)
    if not clip.images:
        return replace(clip, from_s=from_s, until_s=until_s)
    fps = clip.fps or IMAGE_FPS
    first = math.floor(from_s * fps)
    start_s = None if clip.start_s is None else clip.start_s + first / fps
    return replace(clip, images=clip.images[first : math.floor(until_s * fps) + 1], start_s=start_s)
