"""Trajectory figures on the public sets that may not get worse. They need ODDWATCH_DATA."""

import pytest

from tests import data
from tests.benchmarks.track_accuracy import casia, table_g_mean

TABLE_FLOORS = {"yeast3": 0.90, "yeast4": 0.81, "glass4": 0.87, "ecoli3": 0.86}
"""For one shuffle of the folds. Each lies under its measured figure by about one rare sample."""

__test__ = data.DATA is not None


@pytest.mark.parametrize("labelled", [True, False])
def test_casia(labelled):
    area, _, flagged, _ = casia(labelled=labelled)
    assert area >= 0.93
    assert flagged <= 0.02


@pytest.mark.parametrize("name", TABLE_FLOORS)
def test_table(name):
    assert table_g_mean(name, shuffles=1, activation="sigmoid") >= TABLE_FLOORS[name]
