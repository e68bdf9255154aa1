import numpy as np
import pytest

from oddwatch.edge.motion.features import Blocks
from oddwatch.edge.motion.model import Habits
from oddwatch.kernels.blocks import tally, warm
from oddwatch.kernels.regions import find_regions
from oddwatch.kernels.trails import follow
from tests.reference import motion


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


def some_cells(rng, shape):
    return np.argwhere(rng.random(shape) < 0.3).astype(np.int32, order="C")


def some_trails(rng, count):
    return np.column_stack([rng.normal(0, 15, (count, 2)), rng.random((count, 2))]).astype(np.float32)


def test_trails_match_their_twin(rng):
    rows, columns = rng.integers(12, 20, 2)
    memory, expected_memory = np.zeros((rows + 1, columns + 1, 4), np.float32), np.zeros((rows, columns, 4))
    for interval_s in rng.uniform(0.05, 0.3, 5):
        cells = some_cells(rng, (rows, columns))
        shift, trails = (
            rng.normal(0, 4, (len(cells), 2)).astype(np.float32),
            np.zeros((len(cells), 4), np.float32),
        )
        follow(cells, shift, len(cells), interval_s, memory, trails)
        expected, expected_memory = motion.follow(cells, shift, interval_s, expected_memory)
        np.testing.assert_allclose(trails[:, :3], expected, atol=1e-3)


@pytest.mark.parametrize("squared", [None, True])
def test_tally_and_features_match_their_twins(rng, squared):
    shape = tuple(rng.integers(12, 16, 2))
    cells = some_cells(rng, shape)
    trails, seconds = some_trails(rng, len(cells)), np.zeros((*shape, 48), np.float32)
    tally(cells, trails, len(cells), 0.1, seconds)
    np.testing.assert_allclose(seconds, motion.tally(cells, trails, 0.1, shape), atol=1e-6)

    maps = [
        part.astype(np.float32)
        for part in (rng.uniform(5, 40, shape), rng.random((*shape, 8)), rng.random(shape))
    ]
    habits = Habits(*maps, seconds, squared)
    blocks = Blocks(habits)
    count = blocks.describe(cells, trails, len(cells))
    expected = motion.describe(cells, trails, *maps, habits.place.weight, squared)
    assert [divmod(index, blocks.shape[1]) for index in blocks.index[:count]] == list(expected)
    np.testing.assert_allclose(blocks.X[:count], list(expected.values()), atol=1e-4)


@pytest.mark.parametrize("squared", [False, True])
def test_heat_and_its_box_match_their_twins(rng, squared):
    heat = (rng.random((9, 13)) ** 4).astype(np.float32)
    blocks, errors = rng.permutation(heat.size)[:20].astype(np.int32), rng.random(20, np.float32)
    expected, norm = motion.warm(heat, blocks, errors, 0.4, squared)
    X, causes = rng.random((20, 64), np.float32), np.zeros((heat.size, 64), np.float32)
    raised = (expected >= heat).ravel()[blocks]
    assert warm(heat, causes, blocks, X, errors, 0.4, squared) == pytest.approx(norm, rel=1e-5)
    np.testing.assert_array_equal(causes[blocks], X * raised[:, None])
    np.testing.assert_allclose(heat, expected, atol=2e-6)
    for least in 0.0, 0.4:
        found = np.zeros((8, 7), np.float32)
        count = find_regions(heat, 3.0, least, found)
        np.testing.assert_allclose(found[:count], motion.regions(heat, 3, least)[:8], rtol=1e-5)
