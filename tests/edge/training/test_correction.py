from dataclasses import replace

import numpy as np
import pytest

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import EAST_Y, ROAD_Y, WEST_Y, box, car, cyclist, eastward, walker, westward
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.training import correction
from oddwatch.edge.training.camera import train
from oddwatch.edge.training.correction import Mark, extend, teach
from oddwatch.export import load, save
from tests import weather
from tests.staging import incidents, play, usual

SIGHTS = {
    "cyclist": lambda seed: cyclist(westward(WEST_Y + seed, margin=18), 4, 65 + seed, seed),
    "wrong way": lambda seed: walker(westward(EAST_Y + seed), 1, 20 + seed / 2, seed=seed),
    "on the road": lambda seed: walker(eastward(ROAD_Y + seed), 1, 20 + seed / 2, seed=seed),
    "box": lambda seed: box((160, 100), 6),
}


def showing(name, seed):
    return usual(22, 500 + seed).adding(SIGHTS[name](seed))


@pytest.mark.parametrize("name", SIGHTS)
def test_a_false_alarm_stops_and_the_others_are_still_caught(street_bundle, tmp_path, name):
    assert incidents(play(street_bundle, showing(name, 1)))
    trained = extend(street_bundle, [showing(name, 0)])
    assert trained.before and trained.taught and not trained.now
    for part in "motion", "size", "presence":
        assert getattr(trained.bundle, part) is getattr(street_bundle, part)
    save(trained.bundle, tmp_path / "more.npz")
    bundle = load(tmp_path / "more.npz")
    assert not incidents(play(bundle, showing(name, 1)))
    for other in SIGHTS.keys() - {name}:
        assert incidents(play(bundle, showing(other, 1))), other
    assert incidents(play(bundle, usual(7).adding(car(eastward(ROAD_Y, margin=38), 1))))


def test_night_footage_mends_an_unfamiliar_night(street_bundle):
    def night(seed):
        return usual(25, seed).adding(lambda picture, time_s: 0.25 * weather.infrared(picture, time_s))

    assert play(street_bundle, night(1))[-2].notice
    results = play(extend(street_bundle, [night(2)]).bundle, night(1))
    assert not incidents(results) and not any(result.notice for result in results)


def test_long_footage_is_learned_like_the_first_and_its_oddity_stays_odd(street_bundle, monkeypatch):
    monkeypatch.setattr(correction, "EXAMPLE_S", 10)
    corrected = extend(street_bundle, [usual(14).adding(car(eastward(ROAD_Y, margin=38), 3))])
    bundle = corrected.bundle
    assert corrected.now and not (corrected.taught or corrected.failed or bundle.excused)
    assert bundle.motion.habits.seconds.sum() > street_bundle.motion.habits.seconds.sum()
    assert bundle.size.moments[..., 0, 0].sum() > street_bundle.size.moments[..., 0, 0].sum()
    assert bundle.presence.anytime.sum() > street_bundle.presence.anytime.sum()
    assert bundle.change.seconds > street_bundle.change.seconds and bundle.tracks is street_bundle.tracks
    assert bundle.alarms() == street_bundle.alarms()


def test_a_mark_teaches_a_parcel_and_not_the_cyclist_who_passed_while_it_lay(street_bundle):
    street = usual(34, 500).adding(box((160, 60), 6), cyclist(westward(margin=18), 19))
    corrected = teach(street_bundle, [street], [Mark(0, 32, 32)])
    assert [each.kind for each in corrected.taught] == ["change"] and not corrected.failed
    assert [each.kind for each in corrected.now] == ["motion"]
    assert corrected.bundle.change is street_bundle.change


def elsewhere(clip):
    return replace(clip.adding(lambda picture, _: np.resize(picture.T, picture.shape)), name="elsewhere.mp4")


def test_another_view_is_refused_as_an_addition_and_left_out_of_training(street_bundle):
    stranger = elsewhere(usual(10))
    with pytest.raises(InputError, match=r"another view .* elsewhere\.mp4"):
        extend(street_bundle, [stranger])
    trained = train([*ordinary_clips(), stranger])
    assert trained.bundle.hash == street_bundle.hash
    assert any("elsewhere.mp4" in note for note in trained.notes)


def test_a_base_without_video_is_refused():
    with pytest.raises(InputError, match="trained on video"):
        extend(Bundle(), [usual(5)])
