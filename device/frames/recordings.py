"""Clips that follow each other, played as one recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oddwatch.device.frames.footage import VideoClip
from oddwatch.edge.frames import Frame
from oddwatch.edge.pacing import GAP_S

JITTER_S = 2.0
"""A clip that is named this near the end of the one before follows it. Names have whole seconds, and a
recorder writes them when a keyframe reaches it."""
LONGEST_GAP_S = 90.0
"""A longer gap ends a recording. Clips that start closer together are thus joined without being opened."""
_NAME_STEP_S = 1.0
_SLEW = 0.2
"""The wall clock is corrected by at most this share of the time that passes, so it never runs backwards."""
_USUAL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class Recording:
    """Clips in order, on one timeline. It can be pickled, and any run of its clips is a recording too."""

    clips: Sequence[VideoClip]

    @property
    def name(self) -> str:
        """That of the first clip."""
        return self.clips[0].name

    def frames(self) -> Iterator[Frame]:
        """Yield every frame, with times counted from the first."""
        for _, frames in self.segments():
            yield from frames

    def segments(self) -> Iterator[tuple[VideoClip, Iterator[Frame]]]:
        """Yield each clip with its frames, which must be used up before the next clip is taken.

        `time_s` runs on evenly from clip to clip, and jumps where footage is missing or repeated.
        `wall_s` is set in dated clips.
        """
        splicer = Splicer()
        for clip in self.clips:
            yield clip, splicer.place(clip.frames(), clip.start_s)


class Splicer:
    """Gives the frames of one clip after another their stream time and wall time."""

    def __init__(self) -> None:
        self._latest_s: float | None = None
        self._interval_s = _USUAL_INTERVAL_S
        self._wall_offset_s: float | None = None
        """Wall time less stream time."""

    def place(self, frames: Iterator[Frame], start_s: float | None) -> Iterator[Frame]:
        """Yield the frames of the next clip, which is dated `start_s`."""
        base_s = owed_s = first_s = before_s = 0.0
        first, count = True, 0
        for luma, own_s, limited, damaged, _, colour, still, sleep in frames:
            if first:
                first, first_s = False, own_s
                base_s, owed_s = self._begin(None if start_s is None else start_s + own_s)
                base_s -= own_s
            else:
                count += 1
                self._interval_s = min((own_s - first_s) / count, GAP_S)
            self._latest_s = base_s + own_s
            # Rounded, so that a frame has the very same time wherever the files end.
            time_s = round(self._latest_s, 6)
            wall_s = None
            if self._wall_offset_s is not None:
                if owed_s and count:
                    most_s = _SLEW * (own_s - before_s)
                    paid_s = min(max(owed_s, -most_s), most_s)
                    self._wall_offset_s += paid_s
                    owed_s -= paid_s
                wall_s = time_s + self._wall_offset_s
            before_s = own_s
            yield Frame(luma, time_s, limited, damaged, wall_s, colour, still, sleep)

    def _begin(self, start_s: float | None) -> tuple[float, float]:
        """Return the stream time of a clip's first frame, and how far the wall clock is then behind."""
        time_s = 0.0 if self._latest_s is None else self._latest_s + self._interval_s
        if start_s is not None and self._wall_offset_s is not None:
            late_s = start_s - (time_s + self._wall_offset_s)
            if -JITTER_S - _NAME_STEP_S <= late_s <= JITTER_S:
                # A name is rounded down, so the clock may be up to a second past it.
                return time_s, max(late_s, min(late_s + _NAME_STEP_S, 0.0))
            # Footage that overlaps is kept too, after a break, so that no frame is lost.
            time_s += late_s if late_s > 0 else GAP_S + 3 * self._interval_s
        self._wall_offset_s = None if start_s is None else start_s - time_s
        return time_s, 0.0


def join(clips: Sequence[VideoClip], *, continuous: bool = False) -> list[Recording]:
    """Join the dated clips of a camera that follow each other. Each undated clip stands alone.

    `continuous` makes one recording of them all, in the order given.
    """
    if continuous:
        return [Recording(tuple(clips))] if clips else []
    runs: list[list[int]] = []
    latest: dict[str, list[int]] = {}
    for number in sorted(range(len(clips)), key=lambda number: clips[number].start_s or 0.0):
        clip = clips[number]
        run = latest.get(clip.series)
        if run and _follows(clips[run[-1]], clip):
            run.append(number)
        else:
            runs.append([number])
            latest[clip.series] = runs[-1]
    return [Recording(tuple(clips[number] for number in run)) for run in sorted(runs, key=min)]


def _follows(before: VideoClip, clip: VideoClip) -> bool:
    if before.start_s is None or clip.start_s is None:
        return False
    step_s = clip.start_s - before.start_s
    return step_s <= LONGEST_GAP_S or step_s - before.length_s() <= LONGEST_GAP_S
