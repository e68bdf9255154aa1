"""What camera owners run into. Each quiet case also holds an anomaly, so that silence cannot pass."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import (
    EAST_Y,
    ROAD_Y,
    WEST_Y,
    box,
    car,
    cyclist,
    eastward,
    walker,
    westward,
)
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.camera import train
from tests import weather
from tests.staging import incidents, play, usual
from tests.weather import during

FPS = 10
ROAD = ((0, 0.72), (1, 0.72), (1, 1), (0, 1))
PAVEMENT = ((0, 0.2), (1, 0.2), (1, 0.7), (0, 0.7))


def rider(start_s):
    """A cyclist on the pavement, in view for 5.5 s."""
    return cyclist(westward(margin=18), start_s)


def with_rider(start_s, *extras):
    return usual(start_s + 6).adding(rider(start_s), *extras)


def summary(results):
    return [(e.kind, round(e.start_time, 1), round(e.end_time, 1), e.box) for e in incidents(results)]


def assert_only_the_rider(results, start_s):
    found = summary(results)
    assert [(kind, start_s <= start < start_s + 4) for kind, start, *_ in found] == [("motion", True)], found


def healths(results):
    """Each spell of health after warm-up, with the time at which it began."""
    spells = groupby(enumerate(results[:-1]), lambda pair: pair[1].health)
    return [(health, next(spell)[0] / FPS) for health, spell in spells if health != "starting"]


def assert_undisturbed(results, start_s):
    assert_only_the_rider(results, start_s)
    assert {health for health, _ in healths(results)} == {"ok"}, healths(results)


def trained_with(effect_for):
    return train([clip.adding(effect_for(number)) for number, clip in enumerate(ordinary_clips())]).bundle


def encoded(path, pictures, **options):
    write_video(path, pictures, FPS, keyframe_interval_s=4, options={"bf": "0", "crf": "23", **options})
    return path


def decoded(path):
    return find_clips([path])[0].frames()


@pytest.mark.parametrize("share", [1, 1 / 3])
@pytest.mark.parametrize("frames", [1, 3, 10])
def test_the_light_drops(street_bundle, frames, share):
    start_s = 5 + frames / FPS
    street = with_rider(start_s, weather.LightChange(3, 0.4, frames / FPS, share))
    assert_undisturbed(play(street_bundle, street), start_s)


@pytest.mark.parametrize("share", [1, 1 / 3])
def test_a_lasting_drop_in_light_is_no_change(street_bundle, share):
    assert_undisturbed(play(street_bundle, with_rider(22, weather.LightChange(3, 0.4, 0.3, share))), 22)


@pytest.fixture(scope="module")
def day_and_night_bundle():
    days = ordinary_clips()
    return train([clip for day in days for clip in (day, day.adding(weather.infrared))]).bundle


@pytest.mark.parametrize("flips_s", [(3, 6, 9), (3, 4, 8, 11), (3, 22)])
def test_the_infrared_filter_flips(day_and_night_bundle, flips_s):
    start_s = flips_s[-1] + 2
    results = play(day_and_night_bundle, with_rider(start_s, weather.filter_flips(*flips_s)))
    assert_undisturbed(results, start_s)
    blind = [number / FPS for number, result in enumerate(results[:-1]) if result.score is None]
    assert all(any(0 <= time_s - at <= 2 for at in (0, *flips_s)) for time_s in blind)


def test_a_filter_that_training_never_saw_flips(street_bundle):
    assert_undisturbed(play(street_bundle, with_rider(13, weather.filter_flips(3, 5, 8, 11))), 13)


@pytest.mark.parametrize(("depth", "speed", "start_s"), [(0.3, 5, 20), (0.45, 20, 8), (0.4, 60, 6)])
def test_cloud_shadows_drift(street_bundle, depth, speed, start_s):
    assert_undisturbed(play(street_bundle, with_rider(start_s, weather.clouds(depth, speed))), start_s)


@pytest.fixture(scope="module")
def tree_bundle():
    return trained_with(lambda number: weather.tree_shadow(1, seed=number))


@pytest.mark.parametrize("sway", [1, 2, 3])
def test_tree_shadows_sway_more_than_in_training(tree_bundle, sway):
    assert_undisturbed(play(tree_bundle, with_rider(12, weather.tree_shadow(sway, seed=9))), 12)


@pytest.mark.parametrize(
    "specks",
    [
        pytest.param(weather.specks(200, radius=0.7, length=14, speed=30, frames=1), id="rain"),
        pytest.param(weather.specks(80, radius=1.8, length=1, speed=5, frames=3, slant=0.5), id="snow"),
        pytest.param(weather.specks(2, radius=3, length=25, speed=25, frames=3, slant=3), id="insects"),
        pytest.param(weather.specks(1.5, radius=9, length=3, speed=6, frames=3, slant=3), id="moths"),
    ],
)
def test_bright_specks_cross_the_view(street_bundle, specks):
    assert_undisturbed(play(street_bundle, with_rider(9, during(specks, 2))), 9)


@pytest.mark.parametrize("pixels", [1, 2, 4])
def test_wind_shakes_the_mount(street_bundle, pixels):
    assert_undisturbed(play(street_bundle, with_rider(9, during(weather.shake(pixels), 2))), 9)


@pytest.mark.parametrize("shift", [(4, 0), (-3, 3)])
def test_a_small_lasting_shift_is_compensated(street_bundle, shift):
    assert_undisturbed(play(street_bundle, with_rider(21, during(weather.knocked(*shift), 3))), 21)


@pytest.mark.parametrize(
    ("fault", "effect"),
    [
        pytest.param("moved", weather.knocked(20, 0), id="sideways"),
        pytest.param("moved", weather.knocked(0, -20), id="upwards"),
        pytest.param("moved", weather.knocked(-14, 14), id="aslant"),
        pytest.param("blocked", weather.covered(12), id="taped"),
        pytest.param("blocked", weather.covered(170), id="painted"),
    ],
)
def test_a_spoilt_view_is_reported_until_it_is_mended(street_bundle, fault, effect):
    results = play(street_bundle, with_rider(20, during(effect, 3, 14)))
    assert [health for health, _ in healths(results)] == ["ok", fault, "ok"], healths(results)
    _, (_, spoilt_s), (_, mended_s) = healths(results)
    assert 3 <= spoilt_s <= 8 and 14 <= mended_s <= 19
    assert all(result.score is None for result in results if result.health == fault)
    assert_only_the_rider(results, 20)


def test_a_camera_knocked_for_good_stays_moved(street_bundle):
    results = play(street_bundle, usual(45).adding(rider(2), during(weather.knocked(20, 5), 12)))
    assert [health for health, _ in healths(results)] == ["ok", "moved"]
    assert_only_the_rider(results, 2)


@pytest.fixture(scope="module")
def clock_bundle():
    return trained_with(lambda number: weather.clock(f"2026-11-11T11:1{number}:{15 * number:02}"))


@pytest.mark.parametrize("start", ["2026-11-11T19:59:57", "2029-12-31T23:59:57"])
def test_a_burnt_in_clock_rolls_over(clock_bundle, start):
    assert_undisturbed(play(clock_bundle, with_rider(21, weather.clock(start))), 21)


def test_training_ignores_a_clock_and_little_else(clock_bundle, street_bundle):
    watched = clock_bundle.view.watched > 0
    cell = clock_bundle.view.height // watched.shape[0]
    _, top, right, bottom = weather.CLOCK_BOX
    assert not watched[(top + bottom) // 2 // cell, (right - 4) // cell]
    assert watched[40 // cell :].all()
    assert street_bundle.view.watched is None or street_bundle.view.watched.all()


@pytest.fixture(scope="module")
def late_rider_video(tmp_path_factory):
    return encoded(tmp_path_factory.mktemp("video") / "whole.mkv", with_rider(10).pictures())


@pytest.mark.parametrize("keep", [0, 0.5], ids=["lost", "truncated"])
@pytest.mark.parametrize("packets", [{40}, {45}, {52, 53, 54}], ids=["keyframe", "one", "burst"])
def test_a_bad_packet_smears_the_picture(street_bundle, late_rider_video, tmp_path, packets, keep):
    weather.lose_packets(late_rider_video, tmp_path / "smeared.mkv", packets, keep)
    pipeline = Pipeline(street_bundle)
    results = [pipeline.step(*frame) for frame in decoded(tmp_path / "smeared.mkv")]
    assert_only_the_rider([*results, pipeline.interrupt("end")], 10)
    assert 0 < pipeline.damaged_frames <= 40


@pytest.mark.parametrize("crf", ["18", "30"])
def test_one_frame_repeats(street_bundle, tmp_path, crf):
    pictures = list(with_rider(25).pictures())
    pictures[50:210] = [pictures[50]] * 160
    results = play(street_bundle, decoded(encoded(tmp_path / "stuck.mp4", pictures, crf=crf)))
    assert [health for health, _ in healths(results)] == ["ok", "frozen", "ok"], healths(results)
    _, (_, frozen_s), (_, thawed_s) = healths(results)
    assert 10 <= frozen_s <= 18 and 21 <= thawed_s <= 24
    assert all(result.score is None for result in results if result.health == "frozen")
    assert_only_the_rider(results, 25)


@pytest.mark.parametrize(("noise", "crf"), [(1.5, "23"), (0.5, "32")])
def test_a_still_view_is_not_frozen(street_bundle, tmp_path, noise, crf):
    """The last walker leaves at 4 s. At the lower quality, the encoder then repeats the picture exactly."""
    street = replace(usual(31, noise=noise), actors=(walker(eastward(), -13), rider(25)))
    assert_undisturbed(
        play(street_bundle, decoded(encoded(tmp_path / "still.mp4", street.pictures(), crf=crf))), 25
    )


@pytest.mark.parametrize("pattern", [(0, 1, 2, 3, 3), (0, 0, 2, 2)], ids=["some", "every other"])
def test_duplicated_frames_are_not_frozen(street_bundle, tmp_path, pattern):
    pictures = list(with_rider(14).pictures())
    shown = (pictures[n - n % len(pattern) + pattern[n % len(pattern)]] for n in range(len(pictures)))
    assert_undisturbed(play(street_bundle, decoded(encoded(tmp_path / "doubled.mp4", shown))), 14)


def assert_one_change(results, place, settled_s):
    assert [event.kind for event in incidents(results)] == ["change"], summary(results)
    (event,) = incidents(results)
    assert settled_s + 7 <= event.start_time <= settled_s + 16
    (left, top, right, bottom), (x, y) = event.box, place
    assert left <= x <= right and top <= y - 6 <= bottom and right - left < 80
    assert event.reason


@pytest.mark.parametrize("place", [(160, WEST_Y), (60, EAST_Y), (250, ROAD_Y - 18)])
def test_a_box_is_left(street_bundle, place):
    assert_one_change(play(street_bundle, usual(35).adding(box(place, 5))), place, 5)


def test_something_is_taken():
    place = (200, 98)
    bundle = train([clip.adding(box(place)) for clip in ordinary_clips()]).bundle
    assert_one_change(play(bundle, usual(35).adding(box(place, 0, 5))), place, 5)
    assert not incidents(play(bundle, usual(25).adding(box(place))))


def stopping(x, y, wait_s):
    """Someone who reaches (x, y) at 4 s in the lane's usual direction, waits, and walks on."""
    start, end = eastward(y) if y == EAST_Y else westward(y)
    return walker([start, (x, y), end], 4 - abs(x - start[0]) / 20, wait_s=wait_s, seed=5)


@pytest.mark.parametrize("place", [(100, EAST_Y), (180, WEST_Y)])
def test_someone_stands_where_people_pass(street_bundle, place):
    assert_one_change(play(street_bundle, usual(34).adding(stopping(*place, 20))), place, 4)


def test_a_short_pause_is_no_event(street_bundle):
    assert_undisturbed(play(street_bundle, with_rider(18, stopping(100, EAST_Y, 3))), 18)


@pytest.mark.parametrize("dusk_s", [0, 5])
def test_a_day_model_meets_night(street_bundle, dusk_s):
    results = play(street_bundle, with_rider(41, during(weather.night, dusk_s, 35)))
    at_night, by_day = (
        [e for e in incidents(results) if (e.start_time < 41) == dark] for dark in (True, False)
    )
    assert len(at_night) <= 1 and sum(e.end_time - e.start_time for e in at_night) < 6, summary(results)
    assert [event.kind for event in by_day] == ["motion"]
    assert {health for health, _ in healths(results)} == {"ok"}, healths(results)
    assert all("footage" in (result.notice or "") for result in results[200:350])
    assert not any(result.notice for result in (*results[: dusk_s * FPS], results[-2]))


def rider_then_car():
    return usual(17).adding(rider(2), car(eastward(ROAD_Y + 8, margin=38), 12))


def test_events_name_their_zones(street_bundle):
    corner = ((0, 0), (0.1, 0), (0, 0.1))
    settings = Settings(zones={"road": ROAD, "pavement": PAVEMENT, "corner": corner})
    results = play(street_bundle, rider_then_car(), settings=settings)
    assert [event.zones for event in incidents(results)] == [("pavement",), ("road",)]


def test_an_ignored_area_raises_nothing(street_bundle):
    street = rider_then_car().adding(box((250, ROAD_Y), 1))
    assert_undisturbed(play(street_bundle, street, settings=Settings(ignore=(ROAD,))), 2)


def test_a_mask_of_any_size_is_kept_in_the_bundle():
    mask = np.full((100, 150), 255, np.uint8)
    mask[72:] = 0
    assert_undisturbed(play(train(ordinary_clips(), mask=mask).bundle, rider_then_car()), 2)


@pytest.mark.parametrize("polygon", [((0, 0),), ((0, 0), (320, 0), (0, 180)), ((0, 0), (1, 0), (np.nan, 1))])
def test_a_polygon_is_checked(polygon):
    with pytest.raises(InputError):
        Settings(ignore=(polygon,))
    with pytest.raises(InputError):
        Settings(zones={"gate": polygon})
