import numpy as np
import pytest

from oddwatch.kernels.recurrence import (
    MOTION_CHANNELS,
    MOVEMENT_CHANNELS,
    SCRATCH_PLANES,
    discount_motion,
    discount_movement,
    mark_errors,
)
from tests.reference import recurrence as twin


def times_s(rng, count):
    """Frames, lulls and long pauses, on a clock that is now and then set back."""
    steps_s = rng.choice([0.5, 2, 5, 45, 200, -20], count, p=[0.25, 0.15, 0.4, 0.12, 0.04, 0.04])
    return (rng.choice([1000, 1.8e9]) + np.cumsum(steps_s)).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_the_discount_of_motion_matches_its_twin(seed):
    rng, shape, grid = np.random.default_rng(seed), (7, 16), (5, 9)
    memory, expected_memory = np.zeros((*grid, MOTION_CHANNELS, 2)), twin.new_memory()
    scratch, velocity, shares = np.ones((SCRATCH_PLANES, *grid), np.float32), rng.normal(0, 20, 2), []
    for time_s in times_s(rng, 30):
        cells = np.argwhere(rng.random(shape) < 0.12).astype(np.int32, order="C")
        trails = np.column_stack([rng.normal(velocity, 12, (len(cells), 2)), rng.random((len(cells), 2))])
        trails, greys = trails.astype(np.float32), rng.integers(30, 140, shape, np.uint8)
        earlier = np.where(rng.random(shape) < rng.uniform(0.1, 0.6), greys // 2, greys)
        given = (rng.random(grid) * (rng.random(grid) < 0.7)).astype(np.float32)
        blocks = np.flatnonzero(given).astype(np.int32)
        errors = given.flat[blocks]
        notes = np.ones((*grid, 2)), np.full((*grid, 2), 255, np.uint64)
        discount_motion(memory, cells, trails, greys, earlier, blocks, errors, 7.0, time_s, scratch, *notes)
        expected = twin.discount_motion(expected_memory, cells, trails, greys, earlier, given, 7, time_s)
        np.testing.assert_allclose(errors, expected.flat[blocks], atol=1e-5)
        marks = np.zeros((*grid, 1, 2))
        mark_errors(scratch, 0.5, time_s, marks)
        assert (marks == time_s * (given > 0.5)[..., None, None]).all()
        shares.append(errors.sum() / given.sum())
    assert shares[0] == pytest.approx(1) and min(shares) < 0.8


@pytest.mark.parametrize("seed", range(4))
def test_the_discount_of_movement_matches_its_twin(seed):
    rng, grid, shares = np.random.default_rng(seed), (4, 5), []
    memory, expected_memory = np.zeros((*grid, MOVEMENT_CHANNELS, 2)), twin.new_memory()
    for time_s in times_s(rng, 80):
        lasting, greys = rng.integers(0, 5, grid, np.uint8), rng.integers(0, 256, (7, 10), np.uint8)
        left = np.ones(grid, np.uint8)
        discount_movement(memory, lasting, greys, time_s, 10.0, left)
        expected = twin.discount_movement(expected_memory, lasting, greys, time_s, 10)
        np.testing.assert_allclose(left, expected, atol=0.501)
        shares.append(left.sum() / lasting.sum())
    assert shares[0] == 1 and min(shares) < 0.8


def left_of(memory, time_s, grey=100):
    left = np.zeros((1, 1), np.uint8)
    discount_movement(memory, left + 4, np.full((2, 2), grey, np.uint8), float(time_s), 10.0, left)
    return left.item()


@pytest.mark.parametrize("start_s", [0, 1.8e9])
def test_what_recurs_is_discounted_until_it_stops_and_another_shade_is_not(start_s):
    memory = np.zeros((1, 1, MOVEMENT_CHANNELS, 2))
    lefts = [left_of(memory, start_s + time_s) for time_s in range(0, 3600, 15)]
    assert lefts[:2] == [4, 4] and not any(lefts[3:])
    assert left_of(memory, start_s + 3600, grey=20) == 4
    assert left_of(memory, start_s + 3600 + 17 * 60) == 4


def test_what_comes_seldom_is_never_discounted():
    memory = np.zeros((1, 1, MOVEMENT_CHANNELS, 2))
    assert {left_of(memory, time_s) for time_s in range(0, 86_400, 90)} == {4}
