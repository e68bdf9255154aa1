"""Things left and taken in real footage. It needs ODDWATCH_DATA, with `cases` beside it."""

import pytest

from oddwatch.device.frames.video_file import VideoFile
from oddwatch.export import load
from tests import data
from tests.staging import incidents, play

CASES = data.DATA and data.DATA.parent / "cases"
__test__ = bool(CASES and CASES.is_dir())


def trained(folder, *clips):
    data.oddwatch("train", *clips, "-o", folder / "model.npz")
    return load(folder / "model.npz")


def changes(bundle, name):
    events = incidents(play(bundle, VideoFile(CASES / name).frames()))
    return [event for event in events if event.kind == "change"]


def is_at(event, x, y):
    left, top, right, bottom = event.box
    return left <= x <= right and top <= y <= bottom and right - left < 50


def test_a_carton_lies_on_a_busy_path(tmp_path):
    clips = sorted((data.DATA / "video/ped1/train").iterdir())
    bundle = trained(tmp_path, *(clip for clip in clips if clip.stem[-3:] not in ("008", "010", "011")))
    (carton,) = changes(bundle, "carton.mp4")
    assert is_at(carton, 96, 125) and 23 < carton.start_time < 40
    assert changes(bundle, "control.mp4") == []


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("yard"), CASES / "yard-train.mp4")


def test_a_parcel_is_left_while_a_van_is_in_alarm(yard):
    van, parcel = changes(yard, "yard-two-things.mp4")
    assert is_at(parcel, 103, 78) and 112 < parcel.start_time < 120 < van.end_time


def test_a_parcel_is_taken(yard):
    left, taken = changes(yard, "yard-parcel-taken.mp4")
    assert "new" in left.reason and "gone" in taken.reason
    assert is_at(taken, 130, 82) and 199 < taken.start_time < 215
