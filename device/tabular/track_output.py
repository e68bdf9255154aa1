"""The CSV that `tracks extract` and `tracks score` write."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from oddwatch.device.tabular.tables import as_text, csv_text
from oddwatch.device.tabular.track_files import COLUMNS, SOURCE_COLUMNS
from oddwatch.edge.frames import Doubles, Floats, Frame

if TYPE_CHECKING:
    from oddwatch.device.frames.recordings import Recording

TRACKS_HEADER = ",".join((*COLUMNS, *SOURCE_COLUMNS, "clip")) + "\n"
_PIECE_ROWS = 10_000


@dataclass
class _NotedRecording:
    """Notes each frame's time and size, and the number of each clip's first frame, while it is read."""

    recording: Recording
    name: str
    noted: list[tuple[float, int, int]] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)

    def frames(self) -> Iterator[Frame]:
        self.noted.clear()
        self.firsts.clear()
        for _, frames in self.recording.segments():
            self.firsts.append(len(self.noted))
            for frame in frames:
                self.noted.append((frame.time_s, frame.luma.shape[1], frame.luma.shape[0]))
                yield frame


def recording_tracks(recording: Recording) -> list[tuple[Doubles, tuple[int, int, float], str]]:
    """Each reliable track as rows of frame, x and y, with its values for `SOURCE_COLUMNS` and its clip.

    That is the clip in which it starts, from whose first frame its frames count.
    The rate is the mean over the track, since many cameras do not keep theirs.
    """
    from oddwatch.edge.training.extraction import extract_tracks

    noting, found = _NotedRecording(recording, recording.name), []
    for points in list(extract_tracks(noting)):
        first, last = int(points[0, 0]), int(points[-1, 0])
        start_s, width, height = noting.noted[first]
        if (length_s := noting.noted[last][0] - start_s) > 0:
            number = bisect_right(noting.firsts, first) - 1
            points[:, 0] -= noting.firsts[number]
            found.append((points, (width, height, (last - first) / length_s), recording.clips[number].name))
    return found


def track_rows(track_id: int, points: Doubles, source: tuple[int, int, float], clip_name: str) -> str:
    """One track's rows, to follow `TRACKS_HEADER`."""
    shared = (*source[:2], f"{source[2]:.4f}", as_text(clip_name))
    return csv_text(
        (track_id, int(frame), f"{x:.2f}", f"{y:.2f}", *shared) for frame, x, y in points.tolist()
    )


def score_table(ids: Sequence[str], scores: Floats) -> Iterator[str]:
    """The header, and a row for each track, in pieces. A score of NaN means that the track is too short."""
    rows = (
        (as_text(name), *(("", "too short") if math.isnan(score) else (f"{score:.6g}", int(score >= 1))))
        for name, score in zip(ids, scores.tolist(), strict=True)
    )
    yield "track_id,score,anomalous\n"
    while text := csv_text(islice(rows, _PIECE_ROWS)):
        yield text
