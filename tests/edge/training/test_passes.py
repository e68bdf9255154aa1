from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage

from oddwatch.device.demo.street import Street
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.landmarks import MATCH, Landmarks
from oddwatch.edge.training import passes
from oddwatch.edge.training.passes import choose_view
from oddwatch.edge.training.reference import fit_reference
from oddwatch.edge.training.summary import Summary
from tests import weather
from tests.edge.training.test_correction import elsewhere
from tests.staging import play, usual


@pytest.mark.parametrize("strangers", [(0, 1), (5, 6)])
def test_other_views_are_found_among_more_clips_than_are_kept(monkeypatch, strangers):
    monkeypatch.setattr(passes, "_KEPT_LOOKS", 3)
    clips = [usual(7, seed, size=(160, 90)) for seed in range(7)]
    for number in strangers:
        clips[number] = replace(elsewhere(clips[number]), name=f"other{number}")
    kept, _, notes = passes.Passes(map, None).summarise(choose_view, clips)
    assert kept == [clip for at, clip in enumerate(clips) if at not in strangers]
    assert notes == ["Left out for showing another view: other{}, other{}.".format(*strangers)]


def camera(seed, seconds=7, size=(128, 64)):
    """Views that are all busy on the left and plain on the right, so that their edges correlate."""
    rng = np.random.default_rng(seed)
    detail = ndimage.gaussian_filter(rng.normal(size=size[::-1]), 1.5)
    scenery = 120 + 40 * detail / detail.std() * np.linspace(1, 0, size[0]) ** 2
    return Street(seconds, effects=(lambda *_: scenery.astype(np.float32),), size=size, name=f"camera{seed}")


def summarise(clips):
    return passes.Passes(map, None).summarise(choose_view, clips)


@pytest.mark.parametrize("seconds", [2, 7], ids=["too short to settle", "longer"])
@pytest.mark.parametrize("size", [(128, 64), (320, 180)])
def test_two_cameras_that_are_busy_in_the_same_parts_are_refused(size, seconds):
    for clips in permutations([camera(0), camera(1, seconds, size)]):
        with pytest.raises(InputError, match="another view is shown by camera"):
            summarise(clips)


def test_a_stranger_that_comes_first_does_not_set_the_working_size():
    kept, folds, _ = summarise([camera(0), *(usual(7, seed, size=(160, 90)) for seed in range(2))])
    assert (len(kept), folds[0].view.width, folds[0].view.height) == (2, 160, 90)


def test_day_dusk_night_and_a_nudge_are_one_view_but_a_turned_camera_is_not():
    effects = [weather.infrared, weather.night, lambda picture, _: 0.4 * picture, weather.knocked(3, 1)]
    clips = [usual(7), *(usual(7).adding(effect) for effect in effects)]
    turned = replace(usual(7).adding(weather.knocked(20, 5)), name="turned")
    assert summarise([*clips, turned]).notes == ["Left out for showing another view: turned."]


def test_a_live_view_that_is_only_busy_in_the_same_parts_is_moved():
    whole = Summary.merged(choose_view(camera(0)), summarise([camera(0)]).folds)
    bundle = Bundle(whole.view, outlook=fit_reference(whole.pictures, whole.view))
    assert [play(bundle, camera(seed))[-2].health for seed in range(8)] == ["ok", *["moved"] * 7]
    landmarks = Landmarks(bundle.outlook.edges, np.ones(whole.view.cells, bool))
    for seed in range(1, 8):
        (picture, *_) = Summary.merged(whole.view, summarise([camera(seed)]).folds).pictures.settled.items()
        assert landmarks.locate(picture).match < MATCH
