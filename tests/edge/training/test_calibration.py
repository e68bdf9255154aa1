"""Thresholds, on simulated peaks whose true rate above any level is known."""

import numpy as np
import pytest

from oddwatch.edge.text import DAY_S
from oddwatch.edge.training.calibration import set_alarm
from oddwatch.edge.training.scores import PeakFinder

PEAK_EVERY_S = 60


def simulated(seconds, seed):
    return np.sort(3 + np.random.default_rng(seed).exponential(1, seconds // PEAK_EVERY_S))[::-1]


def true_rate(level):
    return DAY_S / PEAK_EVERY_S * np.exp(3 - level)


@pytest.mark.parametrize("per_day", [1, 5, 50])
@pytest.mark.parametrize(("hours", "spread"), [(1, 8), (48, 2.5)])
def test_the_level_gives_about_the_stated_rate(hours, spread, per_day):
    seconds = hours * 3600
    levels = [set_alarm(simulated(seconds, seed), seconds, per_day, 0.1).level for seed in range(200)]
    middle, high = np.quantile(true_rate(np.array(levels)), [0.5, 0.9]) / per_day
    assert 0.4 < middle < 1.5
    assert high < spread


@pytest.mark.parametrize("oddities", [1, 3, 8])
@pytest.mark.parametrize("hours", [1, 48])
def test_a_few_oddities_do_not_lift_the_level(hours, oddities):
    seconds = hours * 3600
    for seed in range(20):
        peaks = simulated(seconds, seed)
        clean, spoilt = (
            set_alarm(some, seconds, 2, 0.1).level
            for some in (peaks, np.r_[np.linspace(200, 40, oddities), peaks])
        )
        assert spoilt < 1.25 * clean


@pytest.mark.parametrize("count", range(12))
def test_scant_footage_gives_a_level_above_what_it_showed(count):
    peaks = np.linspace(2, 1.5, count)
    assert 2 * bool(count) < set_alarm(peaks, 30, 2, 0.5).level < 15


def test_quiet_peaks_at_the_edges_of_clips_do_not_widen_the_tail():
    peaks = np.array([7, 6.6, 6.3, 6, 5.5, 5.2, 0.3, 0.2, 0.1])
    assert set_alarm(peaks, 25, 2, 0.1).level < 4 * peaks[0]


def test_a_short_lull_does_not_split_an_incident():
    peaks = PeakFinder()
    for number, score in enumerate([1, 5, 0, 4, 0, 0, 0, 0, 2, 0]):
        peaks.add(score, number)
    assert peaks.finish().tolist() == [5, 2]
