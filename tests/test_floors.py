"""Figures on the public sets that may not get worse. They are collected only when ODDWATCH_DATA is set."""

import operator
from functools import cache

import pytest

from tests import data
from tests.van import teach_van

FLOORS = [
    ("ped1", "frame_auc", ">=", 0.93),
    ("ped1", "events_caught", ">=", 18),
    ("ped1", "false_events", "<=", 2),
    ("ped1", "time_in_alarm", "<=", 0.15),
    ("ped1", "mask_overlap", ">=", 0.90),
    ("ped1", "events_of_taught_van", "<=", 0),
    ("ped1", "others_caught_before_van", ">=", 16),
    ("ped1", "others_lost_to_van", "<=", 0),
    ("ped2", "frame_auc", ">=", 0.94),
    ("umn-lawn", "frame_auc", ">=", 0.99),
    ("umn-plaza", "frame_auc", ">=", 0.985),
    ("empty-office", "frame_auc", ">=", 0.98),
    ("empty-office", "events_caught", ">=", 1),
    ("left-bag", "frame_auc", ">=", 0.99),
    ("left-bag", "events_caught", ">=", 1),
    ("waving-tree", "frame_auc", ">=", 0.87),
    ("waving-tree", "events_caught", ">=", 1),
    ("office", "frame_auc", ">=", 0.88),
    ("office", "events_caught", ">=", 9),
    ("office", "time_in_alarm", "<=", 0.15),
    ("office", "fewest_events_at_night", ">=", 1),
]
"""Each lies a little under its measured figure, since rounding differs between processors."""

__test__ = data.DATA is not None


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    @cache
    def measure(name):
        model = tmp_path_factory.mktemp(name) / "model.npz"
        data.oddwatch("train", data.training_footage(name, model.parent), "-o", model)
        found = data.evaluate(model, name)
        if name == "ped1":
            found["mask_overlap"] = data.mask_overlap(model)
            found |= teach_van(model)
        if name == "office":
            found["fewest_events_at_night"] = min(data.events_at_night(model))
        return found

    return measure


@pytest.mark.parametrize(("name", "figure", "relation", "bound"), FLOORS)
def test_floor(figures, name, figure, relation, bound):
    value = figures(name)[figure]
    assert {">=": operator.ge, "<=": operator.le}[relation](value, bound), f"{name} {figure} is {value}"
