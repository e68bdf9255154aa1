"""What holds for every kind of detector in the list."""

import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.bundle import EVENT_KINDS, KINDS
from oddwatch.edge.hour.model import SLOTS, HourModel
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from tests.eventful import ALERT_ON, with_actions
from tests.staging import usual


def names(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


@pytest.fixture(scope="module")
def pipeline(street_bundle):
    # The street is undated, so every hour is given its visits.
    anytime, alarm = street_bundle.presence.anytime, street_bundle.presence.alarm
    bundle = replace(street_bundle, hour=HourModel(np.array([anytime] * SLOTS), anytime, alarm))
    pipeline = Pipeline(with_actions(bundle), settings=Settings(alert_on=(ALERT_ON,)))
    for frame in usual(8).frames():
        pipeline.step(*frame)
    return pipeline


@names(KINDS)
def test_it_is_quiet_on_ordinary_footage_and_can_say_where_it_looks(kind, pipeline):
    cue, cells = pipeline.cues[kind.name], pipeline.scene.view.cells
    assert 0 <= cue.score < 1
    assert cue.heat(cells).shape == cue.detector.heat(cells).shape == cells
    assert all(len(finding.box) == 4 and finding.reason() for finding in cue.detector.findings(0.0))


@names([kind for kind in KINDS if kind.from_footage])
def test_its_summary_adds_up_and_an_empty_one_gives_a_reason(kind, street_bundle):
    empty = Summary(street_bundle.view)
    assert all(
        isinstance(value, float | np.ndarray | Reservoir) for value in vars(empty.parts[kind.part]).values()
    )
    assert "left out" in kind.training().fit(empty)


def test_the_schema_of_messages_lists_every_kind():
    schema = json.loads(files("oddwatch.device").joinpath("event.schema.json").read_text())
    assert schema["properties"]["kind"]["enum"] == EVENT_KINDS
