"""Figures on the public sets that may not get worse. They are collected only when ODDWATCH_DATA is set."""

import operator
from functools import cache

import pytest

from tests import data

FLOORS = [
    ("ped1", "frame_auc", ">=", 0.90),
    ("ped1", "events_caught", ">=", 17),
    ("ped1", "false_events", "<=", 2),
    ("ped1", "time_in_alarm", "<=", 0.15),
    ("ped1", "mask_overlap", ">=", 0.90),
    ("umn-lawn", "frame_auc", ">=", 0.98),
    ("umn-plaza", "frame_auc", ">=", 0.97),
    ("office", "frame_auc", ">=", 0.80),
    ("office", "events_caught", ">=", 2),
    ("office", "time_in_alarm", "<=", 0.15),
]
"""Each lies a little under its measured figure, since rounding differs between processors."""

__test__ = data.DATA is not None


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    @cache
    def measure(name):
        model = tmp_path_factory.mktemp(name) / "model.npz"
        data.oddwatch("train", data.training_footage(name, model.parent), "-o", model)
        return data.evaluate(model, name) | (
            {"mask_overlap": data.mask_overlap(model)} if name == "ped1" else {}
        )

    return measure


@pytest.mark.parametrize(("name", "figure", "relation", "bound"), FLOORS)
def test_floor(figures, name, figure, relation, bound):
    value = figures(name)[figure]
    assert {">=": operator.ge, "<=": operator.le}[relation](value, bound), f"{name} {figure} is {value}"
