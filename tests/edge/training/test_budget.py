"""Levels follow the budget and the length of footage, without jumps, on seeded peaks of several shapes."""

from dataclasses import replace

import numpy as np
import pytest

from oddwatch.edge.text import DAY_S
from oddwatch.edge.training.budget import Evidence, shared_alarms, within_budget
from oddwatch.edge.training.calibration import set_alarm


def drawn_peaks(seed):
    """A few or many peaks with a light or heavy tail, some of them oddities and some of them equal."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([3, 7, 25, 60, 400, 2000]))
    peaks = [rng.exponential(1, count), rng.lognormal(0, 1, count), rng.pareto(2, count)][seed % 3] + 0.1
    peaks[: rng.integers(10)] *= rng.uniform(1, 8)
    return np.sort(peaks.round(rng.choice([1, 5])))[::-1].astype(np.float32)


def level(peaks, seconds, per_day):
    return set_alarm(peaks, seconds, per_day, 0.05).level


def assert_continuous(function, low, high):
    """Narrow down on the steepest step: a jump keeps its height, and a slope does not."""
    for count in (40, 6, 6, 6, 6, 6, 6, 6):
        places = np.geomspace(low, high, count)
        steps = np.abs(np.diff(np.log([function(place) for place in places])))
        low, high = places[steps.argmax() :][:2]
    assert steps.max() < 1e-3, low


@pytest.mark.parametrize("seed", range(24))
def test_more_false_alarms_never_raise_the_level(seed):
    peaks, seconds = drawn_peaks(seed), (30, 700, 4000, 2 * DAY_S)[seed % 4]
    levels = np.array([level(peaks, seconds, per_day) for per_day in np.geomspace(0.01, 10_000, 80)])
    assert (np.diff(levels) <= 1e-12).all()
    assert levels[-1] < levels[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_level_has_no_jump(seed):
    peaks = drawn_peaks(seed)
    assert_continuous(lambda seconds: level(peaks, seconds, 20), 10, 7 * DAY_S)
    assert_continuous(lambda per_day: level(peaks, 700, per_day), 0.1, 10_000)
    # The highest peak goes from ordinary to odd.
    assert_continuous(lambda times: level(np.r_[times * peaks[0], peaks], 700, 5), 1, 30)


BUSY = Evidence(np.sort(np.random.default_rng(0).exponential(1, 1000))[::-1], DAY_S, 0.1)


def shared_levels(cues, per_day):
    return np.array([alarm.level for alarm in shared_alarms(dict(enumerate(cues)), per_day).values()])


def test_cues_with_like_evidence_share_equally_whatever_their_units():
    tenfold = Evidence(10 * BUSY.peaks, DAY_S, 1.0)
    alone = level(BUSY.peaks, DAY_S, 3)
    assert shared_levels([BUSY, tenfold], 6) == pytest.approx([alone, 10 * alone])


def test_a_cue_without_peaks_or_at_its_least_level_leaves_its_share_to_the_others():
    silent, floored = Evidence(BUSY.peaks[:0], DAY_S, 1.0), BUSY._replace(least_level=50.0)
    assert shared_levels([BUSY, silent, floored], 6) == pytest.approx([level(BUSY.peaks, DAY_S, 6), 1, 50])


def test_a_cue_that_can_use_part_of_its_share_leaves_the_rest():
    one_a_day = BUSY._replace(least_level=level(BUSY.peaks, DAY_S, 1))
    busy, floored = shared_levels([BUSY, one_a_day], 10)
    assert floored == one_a_day.least_level
    assert level(BUSY.peaks, DAY_S, 9.01) <= busy < level(BUSY.peaks, DAY_S, 8)


def test_a_cue_with_little_footage_claims_little():
    brief = Evidence(BUSY.peaks[::9], DAY_S / 9, 0.1)
    expected = [level(BUSY.peaks, DAY_S, 9), level(brief.peaks, brief.seconds, 1)]
    assert shared_levels([BUSY, brief], 10) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_shared_levels_never_rise_with_the_budget_and_have_no_jump(seed):
    cues = [
        Evidence(peaks := drawn_peaks(3 * seed + each), seconds, level(peaks, seconds, usable))
        for each, (seconds, usable) in enumerate([(DAY_S, 2000), (DAY_S, 1), (4000, 10)])
    ]
    levels = np.array([shared_levels(cues, per_day) for per_day in np.geomspace(0.01, 10_000, 30)])
    assert (np.diff(levels, axis=0) <= 1e-12).all()
    assert_continuous(lambda per_day: shared_levels(cues, per_day).prod(), 0.1, 1000)
    # One cue's least level rises until it gives up its share.
    assert_continuous(
        lambda least: shared_levels([cues[0], cues[1]._replace(least_level=least)], 5)[0], 0.1, 1000
    )


def levels_at(bundle, *budgets):
    for per_day in budgets:
        bundle = within_budget(replace(bundle, false_alarms_per_day=per_day))
    return [part.alarm.level for part in (bundle.motion, bundle.change, bundle.tracks)]


def test_each_level_depends_on_the_latest_budget_alone(street_bundle):
    assert levels_at(street_bundle, 0.1, 50.0) == levels_at(street_bundle, 50.0)
    assert within_budget(street_bundle).hash == street_bundle.hash


def test_the_trajectory_level_follows_the_budget_both_ways(street_bundle):
    strict, loose = (levels_at(street_bundle, per_day)[2] for per_day in (0.1, 500.0))
    assert strict > street_bundle.tracks.alarm.level > loose >= street_bundle.tracks.least_level
