import numpy as np
import pytest

from oddwatch.device.demo.street import EAST_Y, WEST_Y, Street, cyclist, eastward, walker, westward
from oddwatch.edge.training.camera import train
from oddwatch.edge.training.extraction import extract_tracks
from tests.staging import incidents, play, reports, usual

STRAYS = {
    "u-turn": [(-12, EAST_Y), (150, EAST_Y), (158, EAST_Y + 3), (150, EAST_Y + 6), (-12, EAST_Y + 6)],
    "u-turn into the other lane": [(-12, EAST_Y), (170, EAST_Y), (185, 97), (170, WEST_Y), (-12, WEST_Y)],
    "short cut": [(-12, EAST_Y), (100, EAST_Y), (190, WEST_Y), (215, 200)],
    "zigzag": [(332, WEST_Y), *((300 - 20 * turn, WEST_Y + 8 * (-1) ** turn) for turn in range(17))],
}


def trajectories(results):
    return [event for event in reports(results) if event.kind == "trajectory"]


@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_raises_an_event_with_its_path_while_still_in_view(street_bundle, name):
    stray = walker(STRAYS[name], 1)
    company = walker(westward() if name == "u-turn" else eastward(), -14, seed=3)
    new, *_ = trajectories(play(street_bundle, Street(stray.end_s, (stray, company))))
    assert new.type == "new" and new.reason
    assert new.time < stray.end_s - 1
    x, y = stray.position(new.time)
    assert np.hypot(*np.subtract(new.path[-1], (x, y - 15))) < 12
    assert 8 <= len(new.path) <= 32


@pytest.mark.parametrize("seed", [1001, 1002])
def test_ordinary_walkers_raise_none(street_bundle, seed):
    assert not trajectories(play(street_bundle, usual(45, seed)))


def test_fragments_and_mergers_raise_none(street_bundle):
    def pillars(picture, time_s):
        picture[:, 90:125] = picture[:, 200:225] = 90
        return picture

    overtaking = (
        walker(eastward(EAST_Y - 5), 0, 17.5, seed=1),
        walker(eastward(EAST_Y + 5), 1.5, 22.5, seed=2),
    )
    assert not trajectories(play(street_bundle, Street(19, overtaking)))
    assert not trajectories(play(street_bundle, usual(25).adding(pillars)))


@pytest.mark.parametrize("seed", range(500, 504))
def test_people_who_cross_are_not_taken_for_one_turning_back(street_bundle, seed):
    street = usual(20, seed).adding(walker(westward(EAST_Y + 2), 1, 21, seed=2))
    assert "turning back" not in {event.reason for event in trajectories(play(street_bundle, street))}


def test_what_motion_reported_from_the_start_is_not_reported_twice(street_bundle):
    street = Street(12, (walker(westward(EAST_Y), 1), cyclist(westward(), 1)))
    assert {event.kind for event in incidents(play(street_bundle, street))} == {"motion"}


def test_a_dense_crowd_gets_no_trajectory_model_and_is_told_so():
    rng = np.random.default_rng(0)
    crowd = [
        walker(rng.uniform((90, 70), (230, 150), (12, 2)).tolist(), -3, seed=number) for number in range(25)
    ]
    trained = train([Street(20, tuple(crowd))])
    assert trained.bundle.tracks is None
    assert any("reliable tracks" in note for note in trained.notes)


def test_extracted_tracks_are_in_the_frames_and_pixels_of_the_source():
    person = walker(eastward(), -2)
    [track] = extract_tracks(Street(6, (person,), size=(640, 360), fps=20))
    expected = [2 * np.subtract(person.position(frame / 20), (0, 15)) for frame in track[:, 0]]
    assert len(track) > 50
    assert np.abs(track[:, 1:] - expected).mean() < 4
