"""Cutting recordings into parts for the cores, at times that do not depend on where their files end."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import JITTER_S, LONGEST_GAP_S, Recording
from oddwatch.edge.text import duration

_PARTS_S = 3600, 1800, 1200, 600
"""Each part starts with an empty memory, so the longest that gives enough parts is taken."""
_ENOUGH_PARTS = 6
"""Two for each of training's folds."""
_MOST_PARTS_OF_A_FILE = 8
"""Each part reads the packets before it, though it does not decode them."""
_INDEXED = ".m4v", ".mkv", ".mov", ".mp4"
"""Other kinds of file state a length that is only a guess."""


class _Part(Recording):
    @property
    def name(self) -> str:
        """Says which footage this is, so that a note about it does not seem to cover more or less."""
        first, last = self.clips[0], self.clips[-1]
        start = f"{first.name} from {duration(first.from_s)}" if first.from_s else first.name
        end = [last.name] if len(self.clips) > 1 else []
        if last.until_s < math.inf:
            end.append(duration(last.until_s))
        return f"{start} until {' at '.join(end)}" if end else start


def split(recordings: Sequence[Recording], *, within_files: bool = True) -> list[Recording]:
    """Return parts of ten minutes to an hour, which hold each frame once."""
    edges = [_edges_s(recording.clips) for recording in recordings]
    total_s = sum(edges_s[-1] for edges_s in edges)
    part_s = next((each for each in _PARTS_S if round(total_s / each) >= _ENOUGH_PARTS), _PARTS_S[-1])
    parts: list[Recording] = []
    for recording, edges_s in zip(recordings, edges, strict=True):
        cuts = sorted({(0, 0.0), *_cuts(recording.clips, edges_s, part_s, within_files)})
        for (first, from_s), (last, until_s) in pairwise([*cuts, (len(recording.clips), 0.0)]):
            clips = list(recording.clips[first : last + bool(until_s)])
            clips[0] = replace(clips[0], from_s=from_s)
            clips[-1] = replace(clips[-1], until_s=until_s or math.inf)
            parts.append(_Part(tuple(clips)))
    return parts


def _edges_s(clips: Sequence[VideoClip]) -> list[float]:
    """When each clip starts, counted from the first, and when the last one ends."""
    lengths_s = []
    for clip, following in pairwise(clips):
        if clip.start_s is None or following.start_s is None:
            lengths_s.append(clip.stated_length_s())
        elif 0 <= (step_s := following.start_s - clip.start_s) <= LONGEST_GAP_S:
            lengths_s.append(step_s)
        else:
            length_s = clip.stated_length_s()
            lengths_s.append(step_s if abs(step_s - length_s) <= LONGEST_GAP_S else length_s)
    return [0.0, *accumulate([*lengths_s, clips[-1].stated_length_s()])]


def _cuts(
    clips: Sequence[VideoClip], edges_s: list[float], part_s: int, within_files: bool
) -> Iterator[tuple[int, float]]:
    """Yield the number of a clip, and a time within it."""
    longest_s = max(end_s - start_s for start_s, end_s in pairwise(edges_s))
    part_s *= max(1, math.ceil(longest_s / _MOST_PARTS_OF_A_FILE / part_s))
    for count in range(1, round(edges_s[-1] / part_s)):
        number = bisect_right(edges_s, count * part_s + JITTER_S) - 1
        into_s = count * part_s - edges_s[number]
        can_cut = within_files and not clips[number].images and clips[number].path.suffix.lower() in _INDEXED
        yield number, into_s if can_cut and into_s > JITTER_S else 0.0
