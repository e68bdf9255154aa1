"""A scan as the commands show it: with a progress bar, and warnings of what went unscored."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import TYPE_CHECKING

from oddwatch.device.cli.arguments import Backend
from oddwatch.device.cli.console import progress_bar
from oddwatch.edge.errors import InputError
from oddwatch.edge.text import listed

if TYPE_CHECKING:
    from oddwatch.device.batch.pieces import Labels, ScannedClip, ScannedFrame
    from oddwatch.device.frames.footage import VideoClip
    from oddwatch.edge import Settings
    from oddwatch.edge.bundle import Bundle
    from oddwatch.export.report.review import Review

log = logging.getLogger(__name__)

_STEPS_PER_CLIP = 1000
_MANY_CLIPS = 100
"""With more, the bar moves a clip at a time, and no file is opened for its length."""
_LOST_VIEWS = {"moved": "another view than the model's", "blocked": "a dark or covered view"}


def scan_with_progress(
    bundle: Bundle,
    clips: Sequence[VideoClip],
    settings: Settings,
    continuous: bool,
    backend: Backend = "numba",
    review: Review | None = None,
    *,
    labels: Labels | None = None,
    on_frame: Callable[[ScannedFrame], None] | None = None,
) -> Iterator[ScannedClip]:
    """Yield the scanned pieces in order, adding each to `review` if there is one."""
    from oddwatch.device.batch.scan import scan
    from oddwatch.device.batch.workers import ClipMap
    from oddwatch.export.backends import choose_backend

    play = partial(
        scan,
        bundle,
        clips,
        settings,
        continuous=continuous,
        backend=choose_backend(backend),
        map=ClipMap(clips),
        on_frame=on_frame,
    )
    return shown(play, clips, review, labels)


def shown(
    play: Callable[..., Iterator[ScannedClip]],
    clips: Sequence[VideoClip],
    review: Review | None,
    labels: Labels | None = None,
) -> Iterator[ScannedClip]:
    """Yield what `play` does. It is given an `album_maker` if there is a `review`."""
    if review:
        from oddwatch.device.batch.cards import CardMaker
        from oddwatch.device.batch.reviewing import reviewed

        pieces = reviewed(play(album_maker=partial(CardMaker, labels)), review, labels or {})
    else:
        pieces = play()
    with progress_bar() as progress:
        yield from _with_warnings(_with_progress(pieces, clips, progress))


def _with_progress(
    pieces: Iterable[ScannedClip], clips: Sequence[VideoClip], progress: Callable[[str, int, int], None]
) -> Iterator[ScannedClip]:
    length_s = lru_cache(1)(lambda number: clips[number].stated_length_s() or math.inf)
    total = _STEPS_PER_CLIP * len(clips)
    progress("Scanning", 0, total)
    for done, (number, parts) in enumerate(groupby(pieces, lambda piece: piece.number)):
        for piece in parts:
            share = 1.0
            if len(clips) <= _MANY_CLIPS and len(piece.times_s):
                share = min((piece.times_s[-1] - piece.offset_s) / length_s(number), 1)
            progress("Scanning", int(_STEPS_PER_CLIP * (done + share)), total)
            yield piece


def _with_warnings(pieces: Iterable[ScannedClip]) -> Iterator[ScannedClip]:
    from oddwatch.device.batch.pieces import HealthChange

    unscored: dict[str, list[str]] = {}
    health, frames, damaged = "starting", 0, 0
    for name, parts in groupby(pieces, lambda piece: piece.name):
        view, scored = None, False
        for piece in parts:
            for report in piece.reports:
                if isinstance(report, HealthChange):
                    health = report.health
                    view = _LOST_VIEWS.get(health, view)
                    if report.notice and health != "learning":
                        log.warning("%s: %s", name, report.notice, extra={"once": True})
            # In a recording the view may have been lost in an earlier clip.
            view = _LOST_VIEWS.get(health, view)
            scored = scored or bool(piece.healthy.any())
            frames += len(piece.times_s)
            damaged += piece.damaged_frames
            yield piece
        if view and not scored:
            unscored.setdefault(view, []).append(name)
    for view, names in unscored.items():
        text = (
            "%s shows %s, so it was not scored."
            if len(names) == 1
            else "%s show %s, so they were not scored."
        )
        log.warning(text, listed(names), view)
    if not frames:
        raise InputError("None of the clips can be read any more: check that the files are still there.")
    if damaged:
        log.warning("%d damaged frames were not scored.", damaged)
