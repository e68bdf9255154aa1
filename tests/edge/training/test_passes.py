from dataclasses import replace

import pytest

from oddwatch.edge.training import passes
from oddwatch.edge.training.survey import choose_view
from tests.edge.training.test_correction import elsewhere
from tests.staging import usual


@pytest.mark.parametrize("strangers", [(0, 1), (5, 6)])
def test_other_views_are_found_among_more_clips_than_are_kept(monkeypatch, strangers):
    monkeypatch.setattr(passes, "_KEPT_LOOKS", 3)
    clips = [usual(7, seed, size=(160, 90)) for seed in range(7)]
    for number in strangers:
        clips[number] = replace(elsewhere(clips[number]), name=f"other{number}")
    parts, _, notes = passes.Passes(map, None).survey(choose_view(clips[0]), clips)
    assert [part.clip for part in parts] == [clip for at, clip in enumerate(clips) if at not in strangers]
    assert notes == ["Left out for showing another view: other{}, other{}.".format(*strangers)]
