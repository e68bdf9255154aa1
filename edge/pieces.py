"""The groups of touching cells that go steadily one way in a scene's latest picture."""

import numpy as np

from oddwatch.edge.areas import Flags
from oddwatch.edge.frames import Floats
from oddwatch.kernels.pieces import PIECE_COLUMNS, find_pieces
from oddwatch.kernels.tracking import LEAST_CELLS
from oddwatch.kernels.trails import Cells


class Pieces:
    """Finds the pieces of one frame at a time, in arrays that it reuses."""

    def __init__(self, cells: tuple[int, int]) -> None:
        rows, columns = cells
        self._grid = np.full((rows + 1, columns + 2), -1, np.int32)
        self.owners, self._members = np.zeros((2, rows * columns), np.int32)
        """Each moving cell's piece, or -1."""
        self._room = np.zeros((rows * columns // LEAST_CELLS, PIECE_COLUMNS))
        self.rows = self._room[:0]
        """One for each piece."""

    def find(self, cells: Cells, trails: Floats, count: int, watched: Flags) -> None:
        """Take in the first `count` of a scene's moving cells."""
        found = find_pieces(cells, trails, count, watched, self._grid, self._members, self.owners, self._room)
        self.rows = self._room[:found]
