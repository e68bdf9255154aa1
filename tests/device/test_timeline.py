"""Timestamps are repaired, and true ones are left alone."""

import numpy as np
import pytest

from oddwatch.device.frames.drift import Drift
from oddwatch.device.frames.timeline import Timeline

TICK_S = 1 / 90_000
RATES = pytest.mark.parametrize("fps", [5, 10, 15, 30])


def repaired(stamps_s, fps):
    timeline = Timeline(TICK_S, 1 / fps)
    timed = [each for n, stamp in enumerate(stamps_s) for each in timeline.push(round(stamp / TICK_S), n)]
    times_s, numbers = zip(*timed, *timeline.flush(), strict=True)
    assert list(numbers) == list(range(len(stamps_s))) and times_s[0] == 0 and min(np.diff(times_s)) > 0
    return np.array(times_s)


def speeds(times_s, true_s, fps):
    """How many times too fast things seem, over each half second."""
    span = round(fps / 2)
    return (true_s[span:] - true_s[:-span]) / (times_s[span:] - times_s[:-span])


def even(fps, seconds=60):
    return np.arange(seconds * fps) / fps


@RATES
def test_even_stamps_are_kept_exactly_and_at_once(fps):
    timeline = Timeline(TICK_S, 1 / fps)
    for ticks in range(0, 900_000, 90_000 // fps):
        assert timeline.push(ticks + 12345, "picture") == [(ticks * TICK_S, "picture")]


@RATES
@pytest.mark.parametrize("stated", [None, 25])
@pytest.mark.parametrize(
    "steps",
    [
        np.random.default_rng(0).choice([1, 1, 1, 2, 3], 300),
        [1] * 50 + [700] + [1] * 50 + [30, 1, 30] + [1] * 20,
        [1] * 200 + [2] * 200 + [1] * 200,
        [1] * 200 + [1.4] * 200 + [0.8] * 200,
    ],
    ids=["dropped", "gaps", "halved", "variable"],
)
def test_true_times_stay(fps, stated, steps):
    true_s = np.cumsum([0, *steps]) / fps
    assert repaired(true_s, stated or fps) == pytest.approx(true_s, abs=1e-4)
    assert repaired(true_s.round(3), stated or fps) == pytest.approx(true_s, abs=1e-3)


@RATES
@pytest.mark.parametrize("error_s", [37600, -37600, 3, -0.5])
@pytest.mark.parametrize("where", [slice(13, -3, 20), slice(40, 42), slice(1, 2)])
def test_strays_are_put_back(fps, error_s, where):
    stamps_s = even(fps)
    stamps_s[where] += error_s
    assert repaired(stamps_s, fps) == pytest.approx(even(fps), abs=1e-4)


@pytest.mark.parametrize("error_s", [37600, -37600])
def test_the_first_stamp_may_be_the_stray(error_s):
    assert repaired([error_s, *even(10)[1:]], 10) == pytest.approx(even(10))


@RATES
@pytest.mark.parametrize("period_s", [1, 2.5, 4, 7])
@pytest.mark.parametrize("sign", [1, -1])
def test_pulses_are_evened_out(fps, period_s, sign):
    true_s = even(fps)
    stamps_s = true_s + sign * 0.5 * period_s / (2 * np.pi) * np.sin(2 * np.pi * true_s / period_s)
    times_s = repaired(stamps_s, fps)
    seen = speeds(times_s, true_s, fps)[10 * fps :]
    assert seen.min() > 0.8 and seen.max() < 1.25 and abs(times_s - true_s).max() < 1.5


@RATES
def test_jitter_is_evened_out_while_a_gap_and_a_halved_rate_stay(fps):
    true_s = np.concatenate([even(fps, 20), 25 + even(fps, 20), 45 + 2 * even(fps, 20)])
    times_s = repaired(true_s + np.random.default_rng(0).uniform(-0.3, 0.3, len(true_s)) / fps, fps)
    seen = speeds(times_s, true_s, fps)
    assert np.quantile(abs(seen - 1), 0.95) < 0.15 and abs(times_s - true_s).max() < 0.8


@RATES
@pytest.mark.parametrize("size", [2, 5, 12])
@pytest.mark.parametrize("within_s", [0, 0.001])
@pytest.mark.parametrize("stated", [None, 25])
def test_bursts_are_spread(fps, size, within_s, stated):
    true_s, numbers = even(fps), np.arange(60 * fps)
    times_s = repaired(numbers // size * size / fps + numbers % size * within_s, stated or fps)
    assert speeds(times_s, true_s, fps)[12 * fps : -size] == pytest.approx(1, abs=0.15)


def test_a_first_burst_of_unknown_rate_does_not_look_hasty():
    timeline = Timeline(TICK_S, 1 / 25, by_arrival=True)
    times_s = [time_s for ticks in range(10) for time_s, _ in timeline.push(ticks, None)]
    assert np.diff(times_s) == pytest.approx([0.2] * 9)


def corrected(stamps_s, arrivals_s, waiting=0.9):
    drift, times_s = Drift(), []
    for stamp_s, at, step_s in zip(stamps_s, arrivals_s, np.diff(arrivals_s, prepend=0), strict=True):
        drift.observe(stamp_s, at, waiting * step_s)
        times_s.append(stamp_s + drift.correction_s(stamp_s))
    return np.array(times_s)


@pytest.mark.parametrize("pace", [0.4, 0.8, 1.25, 2.5])
def test_a_wrong_clock_is_corrected(pace):
    arrivals_s = even(10) + np.random.default_rng(0).uniform(0, 0.05, 600)
    assert np.diff(corrected(pace * even(10), arrivals_s))[150:] == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("arrivals_s", "waiting"),
    [
        (np.where((even(10) > 20) & (even(10) < 24), 24, even(10)), 0.9),
        (even(10) // 3 * 3, 0.9),
        (even(10) * 1.5, 0.01),
    ],
    ids=["stall", "segments", "slow reader"],
)
def test_late_delivery_is_no_wrong_clock(arrivals_s, waiting):
    assert list(corrected(even(10), arrivals_s, waiting)) == list(even(10))
