"""Counting the rows of CSV text, many times faster than they can be read."""

import numpy as np
from numpy.typing import NDArray

from oddwatch.kernels.jit import lean_kernel

Words = NDArray[np.uint64]

STATE = 4
"""The length of the state that carries a row from one piece of text to the next. It starts as zeros."""
_CELL_START, _PLAIN, _QUOTED, _AFTER_QUOTE = range(4)
_BLANK, _NUMBER, _OTHER = range(3)
_QUOTE, _SPACE, _FEED, _RETURN, _ZERO, _NINE = b'" \n\r09'
_MIX = np.uint64(0x9E3779B97F4A7C15)


@lean_kernel
def hash_rows(
    text: NDArray[np.uint8], delimiter: int, number_column: int, name_column: int, state: Words, out: Words
) -> int:
    """Find the rows that end in `text` and whose cell in `number_column` starts with a digit.

    Each writes a hash of its cell in `name_column`, less spaces and quotes, to `out`, which is as long as
    `text`. Returns how many there are. Cells are split as by `csv.reader` with `skipinitialspace`.
    """
    place, column, number, name = int(state[0]), int(state[1]), int(state[2]), state[3]
    rows = 0
    for at in range(len(text)):
        byte = text[at]
        if byte == _QUOTE:
            if place != _PLAIN:
                place = _AFTER_QUOTE if place == _QUOTED else _QUOTED
        elif byte == _SPACE and place == _CELL_START:
            pass
        elif byte == delimiter and place != _QUOTED:
            place, column = _CELL_START, column + 1
        elif byte in (_FEED, _RETURN) and place != _QUOTED:
            if number == _NUMBER:
                out[rows] = name
                rows += 1
            place, column, number, name = _CELL_START, 0, _BLANK, np.uint64(0)
        else:
            place = _QUOTED if place == _QUOTED else _PLAIN
            if column == name_column and byte > _SPACE:
                name = (name + np.uint64(byte)) * _MIX
            if column == number_column and number == _BLANK and byte > _SPACE:
                number = _NUMBER if _ZERO <= byte <= _NINE else _OTHER
    state[0], state[1], state[2], state[3] = place, column, number, name
    return rows
