import numpy as np
import pytest

from oddwatch.edge.pieces import Pieces
from oddwatch.kernels.pieces import Usual, judge_pieces, tally_pieces
from tests.reference import pieces as twin


@pytest.mark.parametrize("seed", range(6))
def test_pieces_match_their_twins(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(12, 20, 2))
    patches, watched = tuple(-(-np.array(shape) // 4)), rng.random(shape) < 0.98
    maps = (
        rng.normal(0, 0.05, (4, 2)),
        rng.normal(0.5, 0.5, (*patches, 2)),
        rng.uniform(0.1, 1, (*patches, 2)),
    )
    usual = Usual(*(part.astype(np.float32) for part in maps))
    memory, expected_memory = np.zeros((*shape, 4), np.float32), np.zeros((*shape, 4))
    pieces, means = Pieces(shape), np.ones((watched.size, 4))
    for interval_s in rng.uniform(0.05, 0.3, 5):
        cells = np.argwhere(rng.random(shape) < 0.5).astype(np.int32, order="C")
        count = len(cells)
        trails = np.column_stack([rng.normal(10, 10, (count, 2)), rng.random((count, 2))]).astype(np.float32)

        moments = np.zeros((*patches, 6, 6))
        pieces.find(cells, trails, count, watched)
        tally_pieces(pieces.rows, interval_s, moments)
        expected = twin.tally_pieces(cells, trails, watched, interval_s, patches)
        np.testing.assert_allclose(moments, expected, atol=1e-4)

        verdicts = np.zeros((count, 6), np.float32)
        top = judge_pieces(
            cells, count, pieces.owners, pieces.rows, usual, interval_s, memory, means, verdicts
        )
        expected, expected_memory = twin.judge_pieces(
            cells, trails, watched, usual, interval_s, expected_memory
        )
        np.testing.assert_allclose(verdicts[: len(pieces.rows)], expected, atol=1e-4)
        assert top == pytest.approx(verdicts[:, 4].max())
