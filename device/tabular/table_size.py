"""Telling that a table is too large without reading its cells."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from oddwatch.device.tabular.tables import Layout, opened
from oddwatch.kernels.rows import STATE, Words, hash_rows

_PIECE_CHARACTERS = 2**18


def is_over(path: Path, layout: Layout, number: str, name: str, most_rows: int, most_names: int) -> bool:
    """Whether a file surely has more rows, or more different cells in the column `name`.

    Only a row whose column `number` starts with a digit counts, so no header, comment or empty row does.
    """
    names, rows = np.empty(most_rows, np.uint64), 0
    for found in _hashes(path, layout, layout.place(number), layout.place(name)):
        if rows + len(found) > most_rows:
            return True
        names[rows : rows + len(found)] = found
        rows += len(found)
    names = names[:rows]
    names.sort()
    return bool(np.count_nonzero(names[1:] != names[:-1]) + 1 > most_names)


def _hashes(path: Path, layout: Layout, number: int, name: int) -> Iterator[Words]:
    state = np.zeros(STATE, np.uint64)
    with opened(path) as file:
        list(islice(file, layout.header_line))
        for piece in chain(iter(lambda: file.read(_PIECE_CHARACTERS), ""), "\n"):
            text = np.frombuffer(piece.encode(), np.uint8)
            out = np.empty(len(text), np.uint64)
            yield out[: hash_rows(text, ord(layout.delimiter), number, name, state, out)]
