"""Gathers the pictures for the report on a training run."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from oddwatch.device.frames.pictures import to_jpeg, to_rgb
from oddwatch.device.frames.recordings import Recording
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Clip, Frame
from oddwatch.edge.training.correction import with_oddities
from oddwatch.edge.training.fitting import Trained
from oddwatch.edge.training.passes import Passes
from oddwatch.edge.training.scores import KEPT_ODDITIES
from oddwatch.export.report.training import OddityCard, training_page

log = logging.getLogger(__name__)

_SIDE, _JPEG_BYTES = 720, 50_000
_BACKDROPS = 6


class _Still(NamedTuple):
    contrast: float
    jpeg: bytes
    place: tuple[str, float]
    """The name of its file, and its time there."""


def training_report(name: str, trained: Trained, passes: Passes, extended: Bundle | None = None) -> bytes:
    """The page for what was learned, afresh or on top of the `extended` bundle."""
    if extended:
        trained = with_oddities(trained, extended, passes)
    clips, thresholds = trained.clips, trained.bundle.alarms()
    scored = [(m.score / thresholds[m.kind].level, m) for m in trained.oddities if m.kind in thresholds]
    strangest = sorted(scored, key=lambda pair: -pair[0])[:KEPT_ODDITIES]

    # Round the clock, some clips start in the dark, so the clearest of several is the backdrop.
    openings = range(0, len(clips), len(clips) // _BACKDROPS + 1)
    wanted = defaultdict(set, {number: {0.0} for number in openings})
    for _, oddity in strangest:
        wanted[oddity.clip].add(oddity.time_s)
    jobs = [(clips[number], sorted(times_s)) for number, times_s in wanted.items()]
    stills = dict(zip(wanted, passes.each("Taking pictures", _stills, jobs), strict=True))

    cards = []
    for score, (_, kind, number, time_s, box, reason) in strangest:
        still = stills[number].get(time_s)
        picture = still.jpeg if still else None
        place = still.place if still else (clips[number].name, time_s)
        cards.append(OddityCard(*place, kind, score, reason, box, picture))
    # In a strange moment something is in the way, so it must be much clearer to serve.
    candidates = [
        (still.contrast / (2 if time_s else 1), still.jpeg)
        for found in stills.values()
        for time_s, still in found.items()
    ]
    backdrop = max(candidates)[1] if candidates else None
    return training_page(name, trained.bundle, trained.notes, backdrop, cards, extended=bool(extended))


def _stills(job: tuple[Clip, list[float]]) -> dict[float, _Still]:
    """Read a clip as far as the last of some rising times. A recorder may have deleted it by now."""
    clip, times_s = job
    stills: dict[float, _Still] = {}
    try:
        for frame, place in _placed_frames(clip):
            if frame.time_s >= times_s[len(stills)]:
                rgb = to_rgb(frame, _SIDE)
                stills[times_s[len(stills)]] = _Still(float(rgb.std()), to_jpeg(rgb, _JPEG_BYTES), place)
                if len(stills) == len(times_s):
                    break
    except InputError as error:
        log.warning("The report lacks a picture: %s", error)
    return stills


def _placed_frames(clip: Clip) -> Iterator[tuple[Frame, tuple[str, float]]]:
    if not isinstance(clip, Recording):
        yield from ((frame, (clip.name, frame.time_s)) for frame in clip.frames())
        return
    for file, frames in clip.segments():
        start_s = None
        for frame in frames:
            start_s = frame.time_s - file.from_s if start_s is None else start_s
            yield frame, (file.name, frame.time_s - start_s)
