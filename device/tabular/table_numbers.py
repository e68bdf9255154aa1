"""Columns of numbers, read in bulk, with a decimal point or a decimal comma."""

import re
from contextlib import suppress

import numpy as np

from oddwatch.device.tabular.tables import Block, Row, whole_number
from oddwatch.edge.frames import Doubles

_LARGEST = 1e9
_GROUPING = re.compile(r"(?<=\d)(?:[\s'\u2019](?=\d{3}(?!\d))|,(?=[\d,]{3,}\.)|\.(?=[\d.]{3,},))")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}\s*")


def whole_numbers(block: Block, column: str) -> Doubles:
    """A column of counts from 0."""
    cells = block.cells[column]
    if "".join(cells).isdecimal() and all(cells) and max(map(len, cells)) <= 15:
        return _floats(cells)
    numbers = {cell: whole_number(cell.strip(), block.delimiter) for cell in dict.fromkeys(cells)}
    for cell, number in numbers.items():
        if number is None:
            block.row(cells.index(cell)).whole_number(column)
    return np.fromiter(map(numbers.get, cells), np.float64, len(cells))


class Decimals:
    """Reads one file's real numbers, which must agree on the decimal mark. Call `finish` after the last."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Row, str]] = {}
        self._mark_is_decimal = False
        self._largest = 0.0

    def read(self, block: Block, column: str) -> Doubles:
        """A column of finite numbers."""
        cells = block.cells[column]
        text = "\0".join(cells)
        try:
            numbers = _floats(text.replace(",", ".").split("\0") if "," in text else cells)
        except ValueError:
            cells = [_GROUPING.sub("", cell).replace("\u2212", "-") for cell in cells]
            text, numbers = "".join(cells), np.full(len(cells), np.nan)
            with suppress(ValueError):
                for index, cell in enumerate(cells):
                    numbers[index] = float(cell.replace(",", "."))
        if len(numbers) != len(cells) or "_" in text:
            numbers = np.array([np.nan if {"_", "\0"} & set(cell) else 0 for cell in cells])
        if not (usable := np.abs(numbers) <= _LARGEST).all():
            row = block.row(int(usable.argmin()))
            raise row.refusal(column, f"write a number such as 12.5, no larger than {_LARGEST:,.0f}")
        self._largest = max(self._largest, np.abs(numbers).max())
        for mark in ".,":
            if mark in text:
                self._note(mark, block, column, cells)
        return numbers

    def finish(self) -> None:
        """Refuse a file with `987` and `1,024`, where nothing shows that the mark is a decimal one."""
        if self._first and not self._mark_is_decimal and self._largest >= 100:
            ((row, column),) = self._first.values()
            raise row.refusal(column, "that may mean thousands, so save numbers with no thousands separator")

    def _note(self, mark: str, block: Block, column: str, cells: list[str]) -> None:
        if mark not in self._first:
            self._first[mark] = block.row(next(i for i, cell in enumerate(cells) if mark in cell)), column
        if len(self._first) > 1:
            (other, name), (row, column) = self._first.values()
            raise row.refusal(
                column,
                f"{other.where} has {other.cells[name][:40]!r}, so use one decimal mark throughout "
                "and no thousands separator",
            )
        if not self._mark_is_decimal:
            self._mark_is_decimal = any(mark in c and not _MAYBE_THOUSANDS.fullmatch(c) for c in cells)


def _floats(cells: list[str]) -> Doubles:
    return np.fromiter(map(float, cells), np.float64, len(cells))
