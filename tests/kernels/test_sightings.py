import numpy as np
import pytest

from oddwatch.kernels.sightings import COLUMNS, HOUR, NO_HOUR, count_days, has_alike, measure_movement
from tests.reference import sightings as twin


def near_misses(rng, count):
    """Sightings of which some are alike, and the others differ in one way or several."""
    rows = rng.normal(
        (0, 0.5, 0.3, 0.1, 0.15, 0.2, 0, 0), (0, 0.05, 0.05, 0.015, 0.02, 0.04, 0.04, 2), (count, COLUMNS)
    )
    rows[:, 0] = rng.random(count) < 0.2
    rows[:, HOUR] = np.where(rng.random(count) < 0.2, NO_HOUR, rows[:, HOUR] % 24)
    return rows.astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_likeness_matches_its_twin(seed):
    rng, answers = np.random.default_rng(seed), []
    for _ in range(300):
        sighting, *known = rows = near_misses(rng, rng.integers(1, 5))
        limits = float(rng.choice([1.5, 4, 12])), float(rng.choice([0.4, 1]))
        answers.append(has_alike(rows[1:], sighting, *limits))
        assert answers[-1] == twin.has_alike(known, sighting, *limits)
    assert 0.1 < np.mean(answers) < 0.9


def test_a_sighting_is_like_itself_and_likeness_is_mutual():
    rows = near_misses(np.random.default_rng(0), 30)
    alike = np.array([[has_alike(one[None], other, 12.0, 1.0) for other in rows] for one in rows])
    assert alike.diagonal().all() and (alike == alike.T).all() and not alike.all()


@pytest.mark.parametrize("seed", range(4))
def test_days_match_their_twin(seed):
    rng, days = np.random.default_rng(seed), np.zeros(40, np.int32)
    rows, times_s = near_misses(rng, 40), np.sort(rng.uniform(0, 7 * 86_400, 40))
    count_days(rows, times_s, 1.5, 72_000.0, days)
    assert days.tolist() == twin.count_days(rows, times_s, 1.5, 72_000) and days.min() >= 1 < days.max()


@pytest.mark.parametrize("seed", range(4))
def test_movement_matches_its_twin(seed):
    rng, counts = np.random.default_rng(seed), np.zeros((2, 20), np.int32)
    for _ in range(30):
        cells = np.argwhere(rng.random((12, 20)) < rng.choice([0, 0.05, 0.6])).astype(np.int32, order="C")
        velocities = rng.normal(rng.normal(0, 20, 2), 5, (len(cells), 2))
        trails = np.column_stack([velocities, rng.random((len(cells), 2)) * rng.choice([0, 1, 1, 1])])
        trails, corner = trails.astype(np.float32), rng.uniform(-8, 40, 2)
        box, sighting = np.r_[corner, corner + rng.uniform(4, 60, 2)], np.ones(COLUMNS, np.float32)
        measure_movement(cells, trails, tuple(box.tolist()), 80, counts, sighting)
        np.testing.assert_allclose(sighting[3:7], twin.measure_movement(cells, trails, box, 80), atol=1e-5)
        assert not counts.any() and (sighting[[0, 1, 2, 7]] == 1).all()
