"""What is learned of a place, and what is said of it, on tallies and samples."""

import numpy as np
import pytest

from oddwatch.edge.motion.features import USUAL_REASON, reason
from oddwatch.edge.motion.training import learn_habits
from oddwatch.kernels.blocks import DIRECTIONS, FEATURES, OCTAVE_BINS, SLOWEST, SPEED_BINS

WESTWARD = 4


def against_westward(passers, speed):
    seconds = np.zeros((12, 12, DIRECTIONS + SPEED_BINS), np.float32)
    seconds[..., [0, DIRECTIONS + int(OCTAVE_BINS * np.log2(speed / SLOWEST))]] = passers * 12 / speed
    return learn_habits(seconds).against[6, 6, WESTWARD]


@pytest.mark.parametrize("speed", [4, 16, 128])
def test_a_way_becomes_usual_by_the_number_who_took_it_and_not_by_their_slowness(speed):
    assert against_westward(1, speed) == 0
    assert against_westward(50, speed) == pytest.approx(1.55, abs=0.05)


@pytest.mark.parametrize(("bands", "expected"), [((1, 3), USUAL_REASON), ((2, 4), "faster than usual here")])
def test_faster_is_said_only_of_what_is_faster(bands, expected):
    sample = np.zeros(FEATURES, np.float32)
    sample[DIRECTIONS * np.array(bands)] = 1, 1.1
    assert reason(sample, sample) == expected
