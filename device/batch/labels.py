"""Labels: which frames of which clips are anomalous."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from oddwatch.device.batch.pieces import ScannedClip
from oddwatch.device.tabular.tables import read_rows
from oddwatch.edge.errors import InputError
from oddwatch.edge.results import Event
from oddwatch.edge.training.evaluation import Passage


class Label(NamedTuple):
    """One anomalous interval. Frames count from 0, and both ends are included."""

    first_frame: int
    last_frame: int
    where: str


def read_labels(path: Path, clip_names: Sequence[str]) -> list[list[Label]]:
    """Each clip's labels, in the order of `clip_names`. A repeated row counts once."""
    clips: dict[tuple[int, str], list[int]] = defaultdict(list)
    for index, name in enumerate(clip_names):
        loose = _loose(name)
        for spelling in enumerate((name, loose, loose.removesuffix(PurePosixPath(loose).suffix))):
            clips[spelling].append(index)

    @cache
    def named(name: str) -> list[int]:
        return clips[0, name] or clips[1, _loose(name)] or clips[2, _loose(name)]

    labels: list[dict[tuple[int, int], Label]] = [{} for _ in clip_names]
    for row in read_rows(path, ("clip", "first_frame", "last_frame")):
        name = row.cells["clip"]
        first, last = row.whole_number("first_frame"), row.whole_number("last_frame")
        if last < first:
            raise InputError(f"{row.where}: last_frame {last} is before first_frame {first}; swap them")
        matches = named(name)
        if not matches:
            raise InputError(
                f"{row.where}: no clip is named {name[:200]!r}; "
                f"use the path within the folder given, such as {clip_names[0]!r}"
            )
        if len(matches) > 1:
            raise InputError(
                f"{row.where}: {name!r} could be any of {len(matches)} clips; "
                "give one folder that holds them all, and use each clip's whole path within it"
            )
        labels[matches[0]].setdefault((first, last), Label(first, last, row.where))
    return [sorted(found.values()) for found in labels]


def passages(parts: Iterable[tuple[ScannedClip, Sequence[Label]]]) -> Iterator[Passage]:
    """Take whole clips with their labels, and join only those that an incident spans."""
    waiting: list[tuple[ScannedClip, Sequence[Label]]] = []
    latest_s: dict[int, float] = {}
    open_incidents = 0
    for clip, labels in parts:
        waiting.append((clip, labels))
        types = [report.type for report in clip.reports if isinstance(report, Event)]
        open_incidents += types.count("new") - types.count("end")
        if not open_incidents:
            passage, waiting = _passage(waiting, latest_s.get(clip.recording)), []
            if len(passage.times_s):
                latest_s = {clip.recording: float(passage.times_s[-1])}
                yield passage


def _passage(parts: Iterable[tuple[ScannedClip, Sequence[Label]]], follows_s: float | None) -> Passage:
    """A label is cut at its clip's end."""
    clips, intervals, earlier_frames = [], [], 0
    for clip, labels in parts:
        frames = len(clip.times_s)
        for first, last, where in labels:
            if first >= frames:
                raise InputError(
                    f"{where}: first_frame is {first}, but {clip.name!r} ends at frame {frames - 1}; "
                    "count frames from 0 within each clip"
                )
            intervals.append((earlier_frames + first, earlier_frames + min(last, frames - 1)))
        clips.append(clip)
        earlier_frames += frames
    events = (report for clip in clips for report in clip.reports if isinstance(report, Event))
    return Passage(
        np.concatenate([clip.times_s for clip in clips]),
        np.concatenate([clip.scores for clip in clips]),
        np.concatenate([clip.healthy for clip in clips]),
        [(event.start_time, event.end_time) for event in events if event.end_time is not None],
        intervals,
        follows_s,
    )


def _loose(name: str) -> str:
    """A name without what Windows, macOS and spreadsheets change in it."""
    path = PurePosixPath(name.removeprefix("'").replace("\\", "/"))
    return unicodedata.normalize("NFC", str(path)).casefold()
