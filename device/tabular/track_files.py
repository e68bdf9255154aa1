"""Reading tracks from CSV and MOTChallenge text."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.device.tabular.table_numbers import Decimals, whole_numbers
from oddwatch.device.tabular.tables import Block, Layout, find_layout, read_blocks, split
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.text import natural_key
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.view import View

log = logging.getLogger(__name__)

COLUMNS = ("track_id", "frame", "x", "y")
SOURCE_COLUMNS = ("frame_width", "frame_height", "fps")
MOST_ROWS = 10_000_000
MOST_TRACKS = 1_000_000
MOST_ID_CHARACTERS = 1000

_MOT_COLUMNS = ("frame", "id", "left", "top", "width", "height", "confidence")
_NUMBER = re.compile(r"[-+\u2212]?\d[\d.,]*([eE][-+]?\d+)?")
_NORMAL, _ANOMALOUS = ("0", "false", "no", "n", ""), ("1", "true", "yes", "y")

Units = tuple[float, float, float]
Columns = dict[str, NDArray[Any]]


class TrackFile(NamedTuple):
    """A file's tracks in the natural order of their ids, with time in frames and the file's own places."""

    path: Path
    ids: list[str]
    tracks: Tracks
    anomalous: NDArray[np.bool_] | None
    stated: dict[str, Doubles]
    """Each track's value in those of `SOURCE_COLUMNS` that the file has."""

    def usual_units(self) -> Units | None:
        """The frame width, height and rate of most tracks, where the file states them, and otherwise 0."""
        width, height, fps = (float(np.median(self.stated.get(column, 0))) for column in SOURCE_COLUMNS)
        return (width, height, fps) if self.stated else None

    def in_units(self, units: Units | None) -> Tracks:
        """The tracks as if from video of that width, height and rate, as far as both sides state them."""
        if not (units and self.stated):
            return self.tracks
        starts, points = self.tracks.starts, self.tracks.points.copy()
        for column, axis, unit in zip(SOURCE_COLUMNS, (1, 2, 0), units, strict=True):
            if unit and column in self.stated:
                points[:, axis] *= np.repeat(unit / self.stated[column], np.diff(starts))
        return Tracks(starts, points)

    def in_view(self, view: View, size: tuple[int, int] | None, fps: float | None) -> Tracks:
        """The tracks in seconds and working pixels. The file's columns stand in for `size` and `fps`."""
        source = np.empty((len(self.ids), 3))
        for place, given in enumerate((*(size or (None, None)), fps)):
            column = SOURCE_COLUMNS[place]
            stated = self.stated.get(column)
            if stated is None and given is None:
                raise InputError(
                    f"a camera's model needs the frame size and rate of the video behind {self.path}; "
                    "give them as in --frame-size 640x360 --fps 10"
                )
            if stated is not None and given and (differs := np.abs(stated / given - 1) > 0.05).any():
                raise InputError(
                    f"{self.path} has {column} {stated[differs][0]:g}, not {given:g}; "
                    "leave out the option, or correct the column"
                )
            source[:, place] = given if stated is None else stated
        starts, points = self.tracks
        points = points / np.repeat(source[:, [2, 0, 1]], np.diff(starts), axis=0)
        if (outside := (np.abs(points[:, 1:] - 0.5) > 0.55).any(axis=1).mean()) > 0.1:
            raise InputError(
                f"{outside:.0%} of the points in {self.path} lie outside the frame; "
                "give the frame size that x and y were measured in"
            )
        if source[:, :2].min() > 2 >= self.tracks.points[:, 1:].max():
            raise InputError(
                f"x and y in {self.path} look like fractions of the frame; give --frame-size 1x1"
            )
        points *= (1, view.width, view.height)
        return Tracks(starts, points)


def read_tracks(path: Path, *, labelled: bool = True) -> TrackFile:
    """Read a file, with the same result for any order of rows. Without `labelled`, labels are not read."""
    optional = (*SOURCE_COLUMNS, "anomalous") if labelled else SOURCE_COLUMNS
    codes: dict[str, int] = defaultdict(count().__next__)
    decimals, parts, total = Decimals(), [], 0
    for block in read_blocks(path, partial(_layout, path, optional)):
        parts.append(_parse(block, codes, decimals))
        total += len(block.lines)
        if total > MOST_ROWS or len(codes) > MOST_TRACKS:
            raise InputError(
                f"{path} has over {MOST_ROWS:,} rows or {MOST_TRACKS:,} tracks; split it into smaller files"
            )
    decimals.finish()
    if not any(len(part["line"]) for part in parts):
        cause = ", as rows with confidence 0 are ignored" if parts else ""
        raise InputError(f"{path} holds no tracks{cause}; give a file with a row for each point")
    rows = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}

    spellings = [name.strip() for name in codes]
    used = np.flatnonzero(np.bincount(rows["track"])).tolist()
    ids = sorted({spellings[code] for code in used}, key=natural_key)
    ranks = {name: rank for rank, name in enumerate(ids)}
    rows["track"] = np.array([ranks.get(name, -1) for name in spellings])[rows["track"]]
    order = np.lexsort((rows["frame"], rows["track"]))
    rows = {name: rows.pop(name)[order] for name in list(rows)}

    firsts = np.searchsorted(rows["track"], np.arange(len(ids)))
    stated = {name: _each_track(path, rows, firsts, name) for name in SOURCE_COLUMNS if name in rows}
    anomalous = np.logical_or.reduceat(rows["anomalous"], firsts) if "anomalous" in rows else None
    return TrackFile(path, ids, _one_point_a_frame(path, ids, rows), anomalous, stated)


def _layout(path: Path, optional: Sequence[str], head: Sequence[str]) -> Layout:
    try:
        return find_layout(path, head, COLUMNS, optional)
    except InputError:
        if layout := _mot_layout(head):
            return layout
        raise


def _mot_layout(head: Sequence[str]) -> Layout | None:
    """MOTChallenge text has no header, and nine or ten numbers in a row."""
    for delimiter in ";\t|, ":
        rows = [[cell.strip() for cell in split(line, delimiter)] for line in head]
        numbers = [sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) for cells in rows]
        if (width := max(numbers, default=0)) in (9, 10):
            # A first row with a bad number must not pass for a title, nor a faulty header for one.
            first = next(line for line, found in enumerate(numbers) if found >= 3)
            if any({"x", "y"} & {cell.lower() for cell in cells[:6]} for cells in rows[:first]):
                return None
            return Layout(first, delimiter, [*_MOT_COLUMNS, *[""] * (width - 7)], _MOT_COLUMNS)
    return None


def _parse(block: Block, codes: dict[str, int], decimals: Decimals) -> Columns:
    is_mot = "confidence" in block.cells
    id_column = "id" if is_mot else "track_id"
    ids = block.cells[id_column]
    for name in dict.fromkeys(ids):
        if not 0 < len(name.strip()) <= MOST_ID_CHARACTERS:
            remedy = f"give each row its track's id, of up to {MOST_ID_CHARACTERS} characters"
            raise block.row(ids.index(name)).refusal(id_column, remedy)
        if is_mot and name == "-1":
            raise block.row(ids.index(name)).refusal(
                id_column, "these are detections, so run a tracker first"
            )
    rows: Columns = {
        "line": np.array(block.lines),
        "track": np.fromiter(map(codes.__getitem__, ids), np.int64, len(ids)),
        "frame": whole_numbers(block, "frame"),
    }
    if is_mot:
        left, top, width, height, confidence = (decimals.read(block, name) for name in _MOT_COLUMNS[2:])
        rows |= {"x": left + width / 2, "y": top + height / 2}
        return {name: values[confidence != 0] for name, values in rows.items()}
    for name in "x", "y", *SOURCE_COLUMNS:
        if name in block.cells:
            rows[name] = decimals.read(block, name)
            if name in SOURCE_COLUMNS and rows[name].min() < 0.001:
                raise block.row(int(rows[name].argmin())).refusal(name, "write a number above 0")
    if "anomalous" in block.cells:
        rows["anomalous"] = _labels(block)
    return rows


def _labels(block: Block) -> NDArray[np.bool_]:
    cells, meanings = block.cells["anomalous"], {}
    for cell in dict.fromkeys(cells):
        word = re.sub(r"[.,]0+$", "", cell.strip().casefold())
        if word not in _NORMAL + _ANOMALOUS:
            raise block.row(cells.index(cell)).refusal("anomalous", "write 1 or 0")
        meanings[cell] = word in _ANOMALOUS
    return np.fromiter(map(meanings.get, cells), np.bool_, len(cells))


def _each_track(path: Path, rows: Columns, firsts: NDArray[np.intp], column: str) -> Doubles:
    values: Doubles = rows[column][firsts]
    if (differs := rows[column] != values[rows["track"]]).any():
        raise InputError(
            f"{path}, line {rows['line'][differs.argmax()]}: {column} changes within a track; "
            "give each video's tracks their own ids"
        )
    return values


def _one_point_a_frame(path: Path, ids: Sequence[str], rows: Columns) -> Tracks:
    """Count a repeated row once, and take the middle where a track has several places in a frame."""
    track, points = rows["track"], np.column_stack([rows["frame"], rows["x"], rows["y"]])
    firsts = np.flatnonzero(np.append(True, (np.diff(track) != 0) | (np.diff(rows["frame"]) != 0)))
    if len(firsts) < len(track):
        low, high = np.minimum.reduceat(points, firsts), np.maximum.reduceat(points, firsts)
        track, points, torn = track[firsts], (low + high) / 2, (low != high).any(axis=1)

        def first_of(chosen: NDArray[np.bool_]) -> str:
            at = chosen.argmax()
            return (
                f"{path}, line {rows['line'][firsts[at] + 1]}: track {ids[track[at]][:40]!r} is in another "
                f"place in frame {points[at, 0]:.0f} than on line {rows['line'][firsts[at]]}"
            )

        shared = np.bincount(track, torn) > np.maximum(np.bincount(track) / 3, 2)
        if shared.any():
            raise InputError(
                f"{first_of(torn & shared[track])}, as in many of its frames; give each object its own id"
            )
        if torn.any():
            log.warning(
                "%s. Took the middle there, and in %d more such frames.", first_of(torn), torn.sum() - 1
            )
    return Tracks(np.searchsorted(track, np.arange(len(ids) + 1)).astype(np.int64), points)
