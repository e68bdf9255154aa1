"""CSV as people save it, and CSV that is safe to open in a spreadsheet."""

import _csv
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from oddwatch.edge.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_MAX_LINE_CHARACTERS = 100_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class Layout(NamedTuple):
    """Where a table's header is, and what it says."""

    header_line: int
    """Counted from 1."""
    delimiter: str
    names: list[str]
    """Every column's name, reduced to lower-case letters and digits."""


@dataclass(frozen=True)
class Row:
    """The wanted cells of one row, trimmed."""

    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    delimiter: str

    def whole_number(self, column: str) -> int:
        """A count from 0. `1.234` is refused, since its meaning depends on the country."""
        grouping = r"\s'\u2019" + ("," if self.delimiter == "," else "")
        pattern = rf"\+?(\d{{1,15}}|\d{{1,3}}(?:[{grouping}]\d{{3}}){{1,4}})(?:[.,]00?)?"
        if not (match := re.fullmatch(pattern, self.cells[column])):
            raise InputError(
                f"{self.where}: {column} is {self.cells[column][:40]!r}; "
                "write a whole number from 0 up, in digits only"
            )
        return int(re.sub(r"\D", "", match[1]))


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """Yield `columns` of each row, passing over titles, empty rows, comments and repeated headers."""
    with _lines(path) as lines:
        head = list(islice(lines, _HEADER_WITHIN_LINES))
        layout = find_layout(path, head, columns)
        places = {column: layout.names.index(_key(column)) for column in columns}
        reader = _reader(chain(head[layout.header_line :], lines), layout.delimiter)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                continue
            where = f"{path}, line {layout.header_line + reader.line_num}"
            if any(cells[len(layout.names) :]) or len(cells) <= max(places.values()):
                raise InputError(
                    f"{where}: {len(cells)} values under {len(layout.names)} headings; "
                    f"give one for each, separated by {layout.delimiter!r}"
                )
            if not all(_key(cells[place]) == layout.names[place] for place in places.values()):
                yield Row(where, {column: cells[place] for column, place in places.items()}, layout.delimiter)


def find_layout(path: Path, head: Sequence[str], columns: Sequence[str]) -> Layout:
    """Find the first line of `head` that names all of `columns`, in any order, case and spacing."""
    for number, line in enumerate(head, 1):
        for delimiter in _DELIMITERS:
            names = [_key(cell) for cell in next(_reader(iter([line]), delimiter, strict=False), [])]
            if all(_key(column) in names for column in columns):
                for column in columns:
                    if names.count(_key(column)) > 1:
                        raise InputError(f"{path}, line {number}: two columns are named {column}; keep one")
                return Layout(number, delimiter, names)
    raise InputError(f"{path} has no header with the columns {','.join(columns)}; add it as the first line")


def as_text(value: str) -> str:
    """A cell that a spreadsheet shows rather than runs."""
    return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _reader(lines: Iterator[str], delimiter: str, strict: bool = True) -> _csv.Reader:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[str]]:
    def bounded() -> Iterator[str]:
        while line := file.readline(_MAX_LINE_CHARACTERS):
            if len(line) == _MAX_LINE_CHARACTERS:
                raise csv.Error(f"a line is over {_MAX_LINE_CHARACTERS:,} characters long")
            yield line

    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield bounded()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}; check its quotes, or save it again") from error
