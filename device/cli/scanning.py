"""A scan as the commands show it: with a progress bar, and warnings of what went unscored."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from oddwatch.device.cli.arguments import Backend
from oddwatch.device.cli.console import progress_bar
from oddwatch.edge.errors import InputError

if TYPE_CHECKING:
    from oddwatch.device.batch.scan import Labels, ScannedClip, ScannedFrame
    from oddwatch.device.frames.footage import VideoClip
    from oddwatch.edge import Settings
    from oddwatch.edge.bundle import Bundle
    from oddwatch.export.report.review import Review

log = logging.getLogger(__name__)

_STEPS_PER_CLIP = 1000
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
    length_s = cache(lambda number: clips[number].stated_length_s())
    total = _STEPS_PER_CLIP * len(clips)
    progress("Scanning", 0, total)
    for piece in pieces:
        if len(piece.times_s):
            share = min((piece.times_s[-1] - piece.offset_s) / (length_s(piece.number) or math.inf), 1)
            progress("Scanning", int(_STEPS_PER_CLIP * (piece.number + share)), total)
        yield piece


def _with_warnings(pieces: Iterable[ScannedClip]) -> Iterator[ScannedClip]:
    from oddwatch.device.batch.scan import HealthChange

    lost: dict[str, str] = {}
    scored: set[str] = set()
    frames = damaged = 0
    for piece in pieces:
        for report in piece.reports:
            if isinstance(report, HealthChange) and report.notice:
                log.warning("%s: %s", piece.name, report.notice, extra={"once": True})
            if isinstance(report, HealthChange) and report.health in _LOST_VIEWS:
                lost[piece.name] = _LOST_VIEWS[report.health]
        if piece.healthy.any():
            scored.add(piece.name)
        frames += len(piece.times_s)
        damaged += piece.damaged_frames
        yield piece
    for name, view in lost.items():
        if name not in scored:
            log.warning("%s shows %s, so it was not scored.", name, view)
    if not frames:
        raise InputError("None of the clips can be read any more: check that the files are still there.")
    if damaged:
        log.warning("%d damaged frames were not scored.", damaged)
