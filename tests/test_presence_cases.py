"""Walkers drawn over the unused lawn of real footage. It needs ODDWATCH_DATA, with `cases` beside it."""

import pytest

from oddwatch.device.frames.video_file import VideoFile
from oddwatch.export import load
from tests import test_timing_cases
from tests.staging import incidents, play
from tests.test_timing_cases import CASES

__test__ = test_timing_cases.__test__
model = test_timing_cases.model


def events(model, name):
    return incidents(play(load(model), VideoFile(CASES / name, 10).frames()))


def test_ordinary_walkers_raise_nothing(model):
    assert not events(model, "control.mp4")


@pytest.mark.parametrize("name", ["lawn-slow.mp4", "lawn-small.mp4"])
def test_a_walker_on_the_lawn_is_an_event_there(model, name):
    (event,) = (event for event in events(model, name) if event.kind == "presence")
    assert 6 < event.start_time < 14 and event.box[0] > 140 and event.box[1] > 80
