"""Reading tracks from CSV and MOTChallenge text."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.device.tabular.table_numbers import Decimals, whole_numbers
from oddwatch.device.tabular.table_size import is_over
from oddwatch.device.tabular.tables import Block, Layout, find_layout, read_blocks, split
from oddwatch.device.tabular.track_rows import TrackRows
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.view import View

COLUMNS = ("track_id", "frame", "x", "y")
SOURCE_COLUMNS = ("frame_width", "frame_height", "fps")
MOST_ROWS = 10_000_000
MOST_TRACKS = 1_000_000
MOST_ID_CHARACTERS = 1000

_SOURCE_AXES = 1, 2, 0
_SHORTEST_ROW = len("1,1,1,1\n")
_MARGIN = 0.05  # A centre may lie outside the frame by this share of it.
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

    def in_units(self, units: Units | None, *, copy: bool = True) -> Tracks:
        """The tracks as if from video of that width, height and rate, as far as both sides state them.

        Without `copy`, the file's own points are changed.
        """
        if not (units and self.stated):
            return self.tracks
        starts, points = self.tracks.starts, self.tracks.points.copy() if copy else self.tracks.points
        for column, axis, unit in zip(SOURCE_COLUMNS, _SOURCE_AXES, units, strict=True):
            if unit and column in self.stated:
                points[:, axis] *= np.repeat(unit / self.stated[column], np.diff(starts))
        return Tracks(starts, points)

    def in_view(
        self, view: View, size: tuple[int, int] | None, fps: float | None, *, copy: bool = True
    ) -> Tracks:
        """The tracks in seconds and working pixels. The file's columns stand in for `size` and `fps`.

        Without `copy`, the file's own points are changed.
        """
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
        starts, points = self.tracks.starts, self.tracks.points.copy() if copy else self.tracks.points
        largest = points[:, 1:].max()
        for axis, values in zip(_SOURCE_AXES, source.T, strict=True):
            points[:, axis] /= np.repeat(values, np.diff(starts))
        x, y = points.T[1:]
        outside = ((x < -_MARGIN) | (x > 1 + _MARGIN) | (y < -_MARGIN) | (y > 1 + _MARGIN)).mean()
        if outside > 0.1:
            raise InputError(
                f"{outside:.0%} of the points in {self.path} lie outside the frame; "
                "give the frame size that x and y were measured in"
            )
        if source[:, :2].min() > 2 >= largest:
            raise InputError(
                f"x and y in {self.path} look like fractions of the frame; give --frame-size 1x1"
            )
        points *= (1, view.width, view.height)
        return Tracks(starts, points)


def read_tracks(path: Path, *, labelled: bool = True) -> TrackFile:
    """Read a file, with the same result for any order of rows. Without `labelled`, labels are not read."""
    optional = (*SOURCE_COLUMNS, "anomalous") if labelled else SOURCE_COLUMNS
    rows, decimals, total = TrackRows(path, MOST_TRACKS), Decimals(), 0
    for block in read_blocks(path, partial(_checked_layout, path, optional)):
        owners = _owners(block, rows)
        total += len(owners)
        if total > MOST_ROWS or rows.track_count > MOST_TRACKS:
            raise _too_large(path)
        lines, columns = np.array(block.lines), _parse(block, decimals)
        if "confidence" in columns:
            kept = columns.pop("confidence") != 0
            lines, owners, columns = lines[kept], owners[kept], {n: v[kept] for n, v in columns.items()}
        rows.add(lines, owners, columns)
    decimals.finish()
    if rows.is_empty:
        cause = ", as rows with confidence 0 are ignored" if total else ""
        raise InputError(f"{path} holds no tracks{cause}; give a file with a row for each point")
    return TrackFile(path, *rows.finish())


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} has over {MOST_ROWS:,} rows or {MOST_TRACKS:,} tracks; split it into smaller files"
    )


def _checked_layout(path: Path, optional: Sequence[str], head: Sequence[str]) -> Layout:
    """A file with room to pass a limit is counted first. A pipe, which can be read only once, is not."""
    layout = _layout(path, optional, head)
    is_long = path.is_file() and path.stat().st_size >= _SHORTEST_ROW * min(MOST_ROWS, MOST_TRACKS)
    if is_long and is_over(path, layout, "frame", _id_column(layout.wanted), MOST_ROWS, MOST_TRACKS):
        raise _too_large(path)
    return layout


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


def _id_column(columns: Collection[str]) -> str:
    return "id" if "id" in columns else "track_id"


def _owners(block: Block, rows: TrackRows) -> NDArray[np.int32]:
    """The number of each row's track."""
    column = _id_column(block.cells)
    ids = list(map(str.strip, block.cells[column]))
    owners, new = rows.number(ids)
    for name in new:
        if not 0 < len(name) <= MOST_ID_CHARACTERS:
            remedy = f"give each row its track's id, of up to {MOST_ID_CHARACTERS} characters"
            raise block.row(ids.index(name)).refusal(column, remedy)
        if column == "id" and name == "-1":
            raise block.row(ids.index(name)).refusal(column, "these are detections, so run a tracker first")
    return owners


def _parse(block: Block, decimals: Decimals) -> Columns:
    rows: Columns = {"frame": whole_numbers(block, "frame")}
    if "confidence" in block.cells:
        left, top, width, height, confidence = (decimals.read(block, name) for name in _MOT_COLUMNS[2:])
        return rows | {"x": left + width / 2, "y": top + height / 2, "confidence": confidence}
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
