"""Gathering a file's rows into tracks, in little more memory than their points take."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, count, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.text import natural_key
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.kernels.paths import Indices

log = logging.getLogger(__name__)

Flags = NDArray[np.bool_]


class TrackRows:
    """The rows so far. Tracks are numbered as they first appear, and there may be `most_tracks`."""

    def __init__(self, path: Path, most_tracks: int) -> None:
        self._path = path
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        # A bytearray grows in place, where joining arrays would hold everything twice.
        self._points, self._owners = bytearray(), bytearray()
        self._lines: list[Sequence[int] | NDArray[Any]] = []
        self._used, self._marked = np.zeros((2, most_tracks), np.bool_)
        self._stated: dict[str, Doubles] = defaultdict(lambda: np.zeros(most_tracks))
        self._labelled = False

    @property
    def track_count(self) -> int:
        return len(self._numbers)

    @property
    def is_empty(self) -> bool:
        return not self._points

    def number(self, ids: Sequence[str]) -> tuple[NDArray[np.int32], list[str]]:
        """Each id's number, and the ids that are new, in order."""
        known = len(self._numbers)
        owners = np.fromiter(map(self._numbers.__getitem__, ids), np.int32, len(ids))
        return owners, list(islice(reversed(self._numbers), len(self._numbers) - known))[::-1]

    def add(self, lines: Indices, owners: NDArray[np.int32], columns: Mapping[str, NDArray[Any]]) -> None:
        """Add rows with `frame`, `x`, `y` and perhaps `anomalous`. Other columns hold one value a track."""
        columns = dict(columns)
        self._points += np.column_stack([columns.pop(name) for name in ("frame", "x", "y")]).tobytes()
        self._owners += owners.tobytes()
        unbroken = len(lines) and lines[-1] - lines[0] == len(lines) - 1
        compact = np.min_scalar_type(lines.max(initial=0))
        self._lines.append(range(lines[0], lines[-1] + 1) if unbroken else lines.astype(compact))
        if (anomalous := columns.pop("anomalous", None)) is not None:
            self._marked[owners[anomalous]], self._labelled = True, True
        for name, values in columns.items():
            new = np.flatnonzero(~self._used[owners])
            firsts = new[np.unique(owners[new], return_index=True)[1]]
            self._stated[name][owners[firsts]] = values[firsts]
            if (differs := values != self._stated[name][owners]).any():
                raise InputError(
                    f"{self._path}, line {lines[differs.argmax()]}: {name} changes within a track; "
                    "give each video's tracks their own ids"
                )
        self._used[owners] = True

    def finish(self) -> tuple[list[str], Tracks, Flags | None, dict[str, Doubles]]:
        """The ids in natural order, with their tracks, labels and other columns. This uses up the rows."""
        ids = list(compress(self._numbers, self._used))
        _sort_naturally(ids)
        numbers = np.fromiter(map(self._numbers.get, ids), np.int64, len(ids))
        ranks = np.zeros(len(self._numbers), np.int64)
        self._numbers.clear()
        ranks[numbers] = np.arange(len(ids))

        points = np.frombuffer(self._points).reshape(-1, 3)
        keys = ranks[np.frombuffer(self._owners, np.int32)]
        self._owners = bytearray()
        starts = np.append(0, np.bincount(keys).cumsum())
        _add_frames(keys, points[:, 0], len(ids))
        order = None
        if (keys[1:] < keys[:-1]).any():
            order = keys.argsort(kind="stable").astype(np.int32)
            keys.sort()
        repeated = np.append(False, keys[1:] == keys[:-1])
        del keys
        if order is not None:
            for column in points.T:
                column[:] = column[order]
        tracks = Tracks(starts, points)
        if repeated.any():
            tracks = self._one_point_a_frame(ids, tracks, repeated, order)
        stated = {name: values[numbers] for name, values in self._stated.items()}
        return ids, tracks, self._marked[numbers] if self._labelled else None, stated

    def _one_point_a_frame(
        self, ids: Sequence[str], tracks: Tracks, repeated: Flags, order: NDArray[np.int32] | None
    ) -> Tracks:
        """Count a repeated row once, and take the middle where a track has several places in a frame."""
        starts, points = tracks
        involved = repeated | np.roll(repeated, -1)
        firsts, groups = np.flatnonzero(involved & ~repeated), np.flatnonzero(~repeated[involved])
        torn = np.zeros(len(firsts), np.bool_)
        for column in points.T[1:]:
            low, high = (extreme.reduceat(column[involved], groups) for extreme in (np.minimum, np.maximum))
            column[firsts] = (low + high) / 2
            torn |= low != high
        kept = starts - np.searchsorted(np.flatnonzero(repeated), starts)
        torn_rows = firsts[torn]
        owners = np.searchsorted(starts, torn_rows, "right") - 1

        def describe(at: int) -> str:
            row = int(torn_rows[at])
            first, second = map(self._line, (row, row + 1) if order is None else order[row : row + 2])
            return (
                f"{self._path}, line {second}: track {ids[owners[at]][:40]!r} is in another "
                f"place in frame {points[row, 0]:.0f} than on line {first}"
            )

        shared = np.bincount(owners, minlength=len(ids)) > np.maximum(np.diff(kept) / 3, 2)
        if shared.any():
            first = describe(int(shared[owners].argmax()))
            raise InputError(f"{first}, as in many of its frames; give each object its own id")
        if torn.any():
            log.warning("%s. Took the middle there, and in %d more such frames.", describe(0), torn.sum() - 1)
        for column in points.T:
            column[: kept[-1]] = column[~repeated]
        return Tracks(kept, points[: kept[-1]])

    def _line(self, row: int) -> int:
        """The line of a row, counted as rows were added."""
        for lines in self._lines:
            if row < len(lines):
                break
            row -= len(lines)
        return int(lines[row])


def _sort_naturally(ids: list[str]) -> None:
    """Sort as by `natural_key`, without a pair of keys for each of a million ids."""
    ids.sort()
    are_numbers = all(map(str.isascii, ids)) and all(map(str.isdigit, ids))
    ids.sort(key=int if are_numbers else lambda name: natural_key(name)[0])


def _add_frames(ranks: Indices, frames: Doubles, tracks: int) -> None:
    """Turn each row's track, in place, into one number that sorts by track and then by frame."""
    if (int(frames.max()) + 1) * tracks >= 2**63:  # Such as microseconds since 1970.
        frames = np.searchsorted(np.unique(frames), frames).astype(np.float64)
    ranks *= int(frames.max()) + 1
    np.add(ranks, frames, out=ranks, dtype=np.int64, casting="unsafe")
