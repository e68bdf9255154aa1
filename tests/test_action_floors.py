"""Action figures on the public sets that may not get worse. They need ODDWATCH_DATA."""

from tests import data
from tests.benchmarks.action_accuracy import each_person, tally, unknown, utd

__test__ = data.DATA is not None


def test_weizmann():
    assert tally(each_person())[0] >= 89


def test_utd():
    assert tally(utd())[0] + tally(utd("even"))[0] >= 150


def test_an_action_left_out_is_unknown():
    found, cost = unknown()
    assert found >= 0.5
    assert cost <= 0.05
