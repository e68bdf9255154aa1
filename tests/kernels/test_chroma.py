import numpy as np
import pytest

from oddwatch.kernels.chroma import sample_cells


def literal(plane, width, height, x, y):
    def at(row, column):
        place = (row + y) * (len(plane) / height), (column + x) * (plane.shape[1] / width)
        return float(plane[tuple(np.clip(place, 0, np.subtract(plane.shape, 1)).astype(int))])

    def cell(top, left):
        return np.mean([at(top + i, left + j) for i in (1, 3) for j in (1, 3)]) - 128

    return [[cell(top, left) for left in range(0, width, 4)] for top in range(0, height, 4)]


@pytest.mark.parametrize(("turns", "offset"), [(0, (0, 0)), (1, (5, -3)), (2, (-40, 40))])
def test_cells_match_their_twin(turns, offset):
    plane = np.rot90(np.random.default_rng(turns).integers(0, 256, (37, 53), np.uint8), turns)
    out = np.empty((6, 8), np.float32)
    sample_cells(plane, 32, 24, *offset, out)
    np.testing.assert_array_equal(out, literal(plane, 32, 24, *offset))
