from dataclasses import replace

import numpy as np

from oddwatch.device.demo.street import Street, passers_by, walker
from tests.weather import LightChange


def pictures(street):
    return np.array(list(street.pictures()), float)


def test_the_seed_fixes_the_pictures():
    street = Street(0.3, passers_by(1))
    np.testing.assert_array_equal(pictures(street), pictures(street))
    assert (pictures(street) != pictures(replace(street, seed=1))).any()


def test_every_size_and_rate_shows_the_same_view():
    street = Street(0.5, passers_by(1), noise=0)
    large = pictures(replace(street, size=(640, 360), fps=20))[::2]
    assert np.abs(large.reshape(5, 180, 2, 320, 2).mean((2, 4)) - pictures(street)).mean() < 1


def test_a_walker_keeps_to_its_path_speed_and_wait():
    empty = Street(7, fps=1, noise=0)
    person = walker([(100, 90), (140, 90), (100, 90)], speed=20, wait_s=2)
    changed = np.abs(pictures(empty.adding(person)) - pictures(empty)).sum(1)
    centres = changed @ np.arange(320) / changed.sum(1)
    np.testing.assert_allclose(centres, [100, 120, 140, 140, 140, 120, 100], atol=1.5)


def test_light_changes_on_part_of_the_view():
    before, after = pictures(Street(2, fps=1, noise=0).adding(LightChange(0.5, 0.4, share=0.5)))
    np.testing.assert_allclose(after, before * np.repeat([0.4, 1], 160), atol=1)
