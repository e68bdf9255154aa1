"""CSV as people save it, and CSV that is safe to open in a spreadsheet."""

import _csv
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from oddwatch.edge.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_MAX_LINE_CHARACTERS = 100_000
_BLOCK_CELLS = 20_000
_NUMBER_STARTS = frozenset("-0123456789")
_WHOLE, _WHOLE_AMONG_COMMAS = (
    re.compile(rf"\+?(\d{{1,15}}|\d{{1,3}}(?:[\s'\u2019{comma}]\d{{3}}){{1,4}})(?:[.,](?:00?|0{{4,}}))?")
    for comma in ("", ",")
)
# With fewer decimals, a spreadsheet may have rounded the number.
_EXPONENT = re.compile(r"\d[.,]\d{6,}[eE]\+0\d")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class Layout(NamedTuple):
    """Where a table's header is, and what it says."""

    header_line: int
    """Counted from 1. For a table with no header, the line before its first row."""
    delimiter: str
    names: list[str]
    """Every column's name, reduced to lower-case letters and digits."""
    wanted: Sequence[str]
    """The columns to read. Reading is quickest if the last one holds numbers."""

    def place(self, column: str) -> int:
        """The index of a wanted column."""
        return self.names.index(_key(column))


@dataclass(frozen=True)
class Row:
    """The wanted cells of one row, trimmed."""

    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    delimiter: str

    def whole_number(self, column: str) -> int:
        """A count from 0. `1.234` is refused, since its meaning depends on the country."""
        if (number := whole_number(self.cells[column], self.delimiter)) is None:
            raise self.refusal(column, "write a whole number from 0 up, in digits only")
        return number

    def refusal(self, column: str, remedy: str) -> InputError:
        """The error for a cell that cannot be used."""
        return InputError(f"{self.where}: {column} is {self.cells[column][:40]!r}; {remedy}")


class Block(NamedTuple):
    """Some thousands of rows, column by column. The cells may end in spaces."""

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]
    delimiter: str

    def row(self, index: int) -> Row:
        cells = {column: cells[index].strip() for column, cells in self.cells.items()}
        return Row(f"{self.path}, line {self.lines[index]}", cells, self.delimiter)


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """Yield `columns` of each row."""
    for block in read_blocks(path, lambda head: find_layout(path, head, columns)):
        yield from map(block.row, range(len(block.lines)))


def read_blocks(path: Path, choose: Callable[[Sequence[str]], Layout]) -> Iterator[Block]:
    """Yield the rows, passing over titles, empty rows, comments and repeated headers.

    `choose` is given the file's first lines.
    """
    with opened(path) as file:
        lines = _bounded_lines(file)
        head = list(islice(lines, _HEADER_WITHIN_LINES))
        header_line, delimiter, names, wanted = layout = choose(head)
        places = {column: layout.place(column) for column in wanted}
        width, probe, last = len(names), places[wanted[-1]], max(places.values())
        reader = _reader(chain(head[header_line:], lines), delimiter)

        def holds_data(cells: list[str]) -> bool:
            if not "".join(cells).strip() or (cells[0].startswith("#") and not "".join(cells[1:]).strip()):
                return False
            if "".join(cells[width:]).strip() or len(cells) <= last:
                raise InputError(
                    f"{path}, line {header_line + reader.line_num}: {len(cells)} values under {width} "
                    f"headings; give one for each, separated by {delimiter!r}"
                )
            cells[:] = (cells + [""] * width)[:width]
            return not all(_key(cells[place]) == names[place] for place in places.values())

        while True:
            flat: list[str] = []
            numbers, before = [], reader.line_num
            for cells in islice(reader, max(_BLOCK_CELLS // width, 1)):
                if (len(cells) == width and cells[probe][:1] in _NUMBER_STARTS) or holds_data(cells):
                    flat += cells
                    numbers.append(header_line + reader.line_num)
            if reader.line_num == before:
                return
            if numbers:
                yield Block(path, numbers, {name: flat[at::width] for name, at in places.items()}, delimiter)


def find_layout(
    path: Path, head: Sequence[str], columns: Sequence[str], optional: Sequence[str] = ()
) -> Layout:
    """Find the first line of `head` that names all of `columns`, in any order, case and spacing."""
    nearest, missing = 0, list(columns)
    for number, line in enumerate(head, 1):
        for delimiter in _DELIMITERS:
            names = [_key(cell) for cell in split(line, delimiter)]
            absent = [column for column in columns if _key(column) not in names]
            if not absent:
                wanted = [column for column in (*optional, *columns) if _key(column) in names]
                for column in wanted:
                    if names.count(_key(column)) > 1:
                        raise InputError(f"{path}, line {number}: two columns are named {column}; keep one")
                return Layout(number, delimiter, names, wanted)
            if len(absent) < len(missing):
                nearest, missing = number, absent
    if nearest:
        raise InputError(
            f"{path}, line {nearest}: no column is named {' or '.join(missing)}; "
            f"give a header with the columns {','.join(columns)}"
        )
    raise InputError(f"{path} has no header with the columns {','.join(columns)}; add it as the first line")


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line that may not be CSV at all."""
    return next(_reader(iter([line]), delimiter, strict=False), [])


def whole_number(cell: str, delimiter: str) -> int | None:
    """A count from 0, or None if `cell` is not plainly one."""
    if match := (_WHOLE_AMONG_COMMAS if delimiter == "," else _WHOLE).fullmatch(cell):
        return int("".join(filter(str.isdigit, match[1])))
    if _EXPONENT.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer():
        return int(number)
    return None


def as_text(value: str) -> str:
    """A cell that a spreadsheet shows rather than runs."""
    return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """The rows as lines of CSV."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _reader(lines: Iterator[str], delimiter: str, strict: bool = True) -> _csv.Reader:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _bounded_lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_MAX_LINE_CHARACTERS):
        if len(line) == _MAX_LINE_CHARACTERS:
            raise csv.Error(f"a line is over {_MAX_LINE_CHARACTERS:,} characters long")
        yield line


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    """Open a table, and turn whatever goes wrong in reading it into an InputError."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}; check its quotes, or save it again") from error
