import numpy as np
import pytest

from oddwatch.device.demo.street import Street, walker
from oddwatch.kernels import activity
from oddwatch.kernels.activity import PICTURES, Places
from oddwatch.kernels.flow import build_pyramid, level_top, measure_change
from tests import weather
from tests.reference import activity as twin

WIDTH, HEIGHT, PITCH = 150, 94, 192
CELLS, GRID = (23, 37), (12, 19)


@pytest.fixture(scope="module")
def pictures():
    """A walker and swaying shadows, which reach the edges."""
    street = Street(6.4, (walker([(60, 110), (200, 100)]),), (weather.tree_shadow(3),), fps=2.5)
    return np.array(list(street.pictures()))[:, 70 : 70 + HEIGHT, 30 : 30 + WIDTH]


def new_places():
    cells, reach, lasting = np.zeros((3, *GRID), np.uint8)
    return Places(cells, reach, np.zeros(GRID, np.float32), lasting, np.full(GRID, -np.inf))


@pytest.mark.parametrize(("latest", "gate"), [(0, 48), (5, 48), (12, 90)])
def test_new_looks_match_their_twin(pictures, latest, gate):
    past = np.zeros((PICTURES, HEIGHT, PITCH), np.uint8)
    past[..., :WIDTH] = np.roll(pictures[:PICTURES], latest + 1, axis=0)
    change = np.zeros((CELLS[0], PITCH // 4), np.uint16)
    measure_change(past[latest], past[latest - activity.LAG], change)
    looks = np.random.default_rng(latest).integers(0, 4, CELLS, np.uint8)
    expected = twin.looks(pictures[:PICTURES], gate, looks)
    count = activity.find_new_looks(past, latest, WIDTH, HEIGHT, change, gate, looks)
    np.testing.assert_array_equal(looks, expected)
    assert count == (expected >= twin.NEW).sum() > 3


def test_a_gust_after_a_calm_sways_as_in_the_twin(pictures):
    calm = np.concatenate([pictures[[0] * (PICTURES - 1)], pictures[2:3]])
    past = np.pad(calm, ((0, 0), (0, 0), (0, PITCH - WIDTH)))
    looks, change = np.zeros(CELLS, np.uint8), np.full((CELLS[0], PITCH // 4), 999, np.uint16)
    expected = twin.looks(calm, 48, looks)
    activity.find_new_looks(past, PICTURES - 1, WIDTH, HEIGHT, change, 48, looks)
    np.testing.assert_array_equal(looks, expected)
    assert (looks == twin.SWAYING).sum() > 3


@pytest.mark.parametrize("interval_s", [0.375, 1.5])
def test_counts_ages_visits_and_heat_match_their_twins(interval_s):
    rng, places = np.random.default_rng(0), new_places()
    heat, scratch = np.zeros((2, *GRID), np.float32)
    rarity, visits = rng.random(GRID, np.float32) ** 3, np.zeros(heat.size, np.uint16)
    ages, expected_heat, visited_s = np.zeros(GRID), np.zeros(GRID), np.full(GRID, -np.inf)
    for step in range(20):
        looks = rng.choice(4, CELLS, p=(0.93, 0.03, 0.02, 0.02)).astype(np.uint8)
        cells = np.ascontiguousarray(np.argwhere(rng.random(CELLS) < 0.3), np.int32)
        trails = rng.uniform((-90, -90, 0, 0), (90, 90, 1, 1), (len(cells), 4)).astype(np.float32)
        shaken, time_s = step % 5 == 4, step * interval_s

        activity.count_moving(looks, cells, trails, len(cells), shaken, interval_s, places)
        counts, reach = twin.moving(looks, cells, trails, shaken, interval_s)
        np.testing.assert_array_equal([places.cells, places.reach], [counts, reach])

        blocks, listed = activity.age_movement(places, time_s, interval_s, scratch, visits)
        ages, lasting = twin.ages(counts, reach, ages, interval_s)
        begun = (lasting > 0) & (time_s - visited_s >= 20)
        visited_s[begun] = time_s
        np.testing.assert_allclose([places.age_s, places.lasting], [ages, lasting], atol=1e-5)
        assert (blocks, visits[:listed].tolist()) == (np.count_nonzero(lasting), [*np.flatnonzero(begun)])

        top = activity.warm_places(places, rarity, interval_s, scratch, heat)
        expected_heat = twin.heat(lasting, reach, rarity, expected_heat, interval_s)
        np.testing.assert_allclose(heat, expected_heat, atol=2e-4)
        assert top == heat.max()
    assert top > 0.1


def test_the_light_matches_its_twin(pictures):
    pyramid, light = np.zeros((2 * HEIGHT, PITCH), np.uint8), np.zeros(16, np.float32)
    pyramid[:HEIGHT, :WIDTH] = pictures[0]
    build_pyramid(pyramid, WIDTH, HEIGHT)
    activity.describe_light(pyramid, WIDTH, HEIGHT, light)
    quarter = pyramid[level_top(2, HEIGHT) :][: CELLS[0], : CELLS[1]]
    np.testing.assert_allclose(light, twin.light(quarter), rtol=1e-6)
