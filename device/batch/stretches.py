"""Cutting a long recording into stretches, which can be scanned side by side."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import Recording
from oddwatch.kernels.appearance import ABSORB_S

RUN_UP_S = 2 * ABSORB_S + 60
"""How much a pipeline must see to know what one that saw everything knows. A thing takes `ABSORB_S` to
become part of the scene, and as long again before it would be missed."""

_HOUR_S = 3600
_MOST_HOURS = 4
"""Longer stretches waste less on run-ups, but hold results back for longer."""
_ENOUGH_STRETCHES = 16
"""Stretches grow beyond an hour only while there are this many to share among the cores."""
_SLACK_S = 2.0
"""A clip that starts this much before the hour counts as on it."""
_BETWEEN_FRAMES_S = 0.000377
"""No frame falls on so odd a time, so rounding cannot put one on both sides of a cut."""


class Cut(NamedTuple):
    """A place in a stretch, between two frames."""

    clip: int
    time_s: float
    """From that clip's start."""


class Stretch(NamedTuple):
    """One pipeline's share of a recording. What comes before `first` is its run-up."""

    footage: Recording
    numbers: Sequence[int]
    """Each clip's place among those given."""
    first: Cut | None = None
    last: Cut | None = None


def stretches(whole: Stretch) -> list[Stretch]:
    """Cut dated footage by its time alone.

    Files are read only from their starts. So a run-up begins with the first file of its hour, counted from
    the recording's start, and the cut comes `RUN_UP_S` later, wherever in a file that is.
    """
    clips, numbers = whole.footage.clips, whole.numbers
    starts_s = [clip.start_s for clip in clips if clip.start_s is not None]
    if len(clips) == 1 or len(starts_s) < len(clips):
        return [whole]
    found, begin, first = [], 0, None
    for run_up in _run_ups(starts_s, clips[-1]):
        cut_s = starts_s[run_up] + RUN_UP_S
        clip = bisect_right(starts_s, cut_s) - 1
        last = Cut(clip - begin, cut_s - starts_s[clip] - _BETWEEN_FRAMES_S)
        found.append(Stretch(Recording(clips[begin : clip + 1]), numbers[begin : clip + 1], first, last))
        begin, first = run_up, last._replace(clip=clip - run_up)
    return [*found, Stretch(Recording(clips[begin:]), numbers[begin:], first)]


def _run_ups(starts_s: Sequence[float], last: VideoClip) -> list[int]:
    """The clips with which run-ups begin. A stretch that would be shorter than its run-up is not made."""
    if starts_s[-1] - starts_s[0] < _HOUR_S - _SLACK_S:
        return []
    end_s = starts_s[-1] + last.stated_length_s()
    hours = (end_s - starts_s[0]) / _HOUR_S
    step = min(max(round(hours) // _ENOUGH_STRETCHES, 1), _MOST_HOURS)
    marks_s = (starts_s[0] + hour * _HOUR_S - _SLACK_S for hour in range(step, math.ceil(hours), step))
    clips = sorted({bisect_left(starts_s, mark_s) for mark_s in marks_s} - {len(starts_s)})
    return [clip for clip in clips if starts_s[clip] + 2 * RUN_UP_S <= end_s]
