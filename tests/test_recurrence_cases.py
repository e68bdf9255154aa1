"""A towel and headlights drawn over real footage. It needs ODDWATCH_DATA, with `cases` beside it."""

import pytest

from oddwatch.export import load
from tests import data, test_timing_cases
from tests.learned_cases import CROSSINGS, caught_after, crossing, frames_of, looped

__test__ = test_timing_cases.__test__
model = test_timing_cases.model


@pytest.mark.parametrize("name", ["towel", "headlights"])
def test_it_grows_quiet_and_the_rest_is_still_caught(model, name):
    pipeline, count, last_s = looped(load(model), name)
    assert count <= 3 and last_s < 300
    for clip in "Test019", "Test001", "Test003":
        assert caught_after(pipeline, frames_of(data.DATA / f"video/ped1/test/{clip}.mp4"))
    if name == "towel":
        assert all(caught_after(pipeline, crossing(way, 6)) for way in CROSSINGS)
