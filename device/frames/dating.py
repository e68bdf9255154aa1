"""Start times that one path does not settle, and that take a clip's neighbours or its length."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

from oddwatch.device.frames.dates import Dated

if TYPE_CHECKING:
    from oddwatch.device.frames.footage import VideoClip

_WRITTEN_WITHIN_S = 120.0
"""A file that was last changed this near its clip's end has not been copied since."""
_OVERLAP_S = 1.5
"""More than the rounding of names explains."""


def settled(clips: Sequence[VideoClip], dates: Sequence[Dated | None]) -> list[Dated | None]:
    """Undate the clips whose numbers only count them, and place those of the hour that repeats."""
    series = defaultdict(list)
    for number, dated in enumerate(dates):
        if dated:
            series[dated.series].append((dated, number))
    result = list(dates)
    for members in series.values():
        members.sort(key=lambda member: member[0].start_s)
        if _are_counted([dated.start_s for dated, _ in members if dated.bare_number]):
            for dated, number in members:
                if dated.bare_number:
                    result[number] = None
        elif any(dated.or_later_s for dated, _ in members):
            starts_s = _through_repeated_hour([(dated, clips[number]) for dated, number in members])
            for (dated, number), start_s in zip(members, starts_s, strict=True):
                result[number] = dated._replace(start_s=start_s)
    return result


def _are_counted(starts_s: list[float]) -> bool:
    """No recorder starts most of its files a second apart."""
    steps_s = [later - earlier for earlier, later in pairwise(starts_s)]
    return 2 * sum(step_s <= 1 for step_s in steps_s) > len(steps_s)


def _through_repeated_hour(members: list[tuple[Dated, VideoClip]]) -> Iterator[float]:
    """Yield each start. Sorted by name, the clips of the hour's two passes are mixed."""
    before: tuple[Dated, VideoClip] | None = None
    first_end_s, second_end_s = -math.inf, None
    for dated, clip in members:
        if dated.or_later_s is None:
            before = dated, clip
            yield dated.start_s
            continue
        if before:
            first_end_s, second_end_s = before[0].start_s + before[1].length_s(), None
            before = None
        length_s = clip.length_s()
        if _was_written_at(clip, dated.start_s + length_s):
            is_second = False
        elif _was_written_at(clip, dated.or_later_s + length_s):
            is_second = True
        else:
            is_second = dated.start_s < first_end_s - _OVERLAP_S or (
                second_end_s is not None
                and abs(dated.or_later_s - second_end_s) < abs(dated.start_s - first_end_s) <= _OVERLAP_S
            )
        if is_second:
            second_end_s = dated.or_later_s + length_s
        else:
            first_end_s = dated.start_s + length_s
        yield dated.or_later_s if is_second else dated.start_s


def _was_written_at(clip: VideoClip, end_s: float) -> bool:
    with suppress(OSError):
        return abs(clip.path.stat().st_mtime - end_s) < _WRITTEN_WITHIN_S
    return False
