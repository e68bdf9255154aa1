import shutil

import numpy as np
import pytest
from PIL import Image

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import WEST_Y, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.export import load
from tests.device.test_cli import events
from tests.staging import usual


@pytest.fixture(scope="module")
def cyclist_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("more") / "cyclist.mp4"
    street = usual(12, 500).adding(cyclist(westward(WEST_Y, margin=18), 4, 65, 0))
    write_video(path, street.pictures(), street.fps)
    return path


def test_more_stops_a_false_alarm_in_place(oddwatch, street_model, cyclist_clip, street_clip, tmp_path):
    model = shutil.copy(street_model, tmp_path / "yard.npz")
    assert events(oddwatch("scan", model, cyclist_clip), "new")
    output = oddwatch("train", cyclist_clip, "--base", model, "--more", "-o", model)
    assert " 0 now." in output and load(model).hash[:8] in output
    assert load(model).motion.alarm.level == load(street_model).motion.alarm.level
    assert not events(oddwatch("scan", model, cyclist_clip), "new")
    assert any(17 < event["time"] < 22 for event in events(oddwatch("scan", model, street_clip), "new"))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([], "give --base"),
        (["--base", "a.npz", "--mask", "mask.png"], "--mask"),
        (["--base", "a.npz", "--false-alarms-per-day", "5"], "--false-alarms-per-day"),
    ],
)
def test_more_refuses_what_it_cannot_honour(oddwatch, options, named):
    assert named in oddwatch("train", "clip.mp4", "--more", "-o", "b.npz", *options, fails=True)


def test_training_on_a_base_keeps_its_mask_and_its_false_alarms(oddwatch, tmp_path):
    street, mask = ordinary_clips()[0], np.full((90, 160), 255, np.uint8)
    write_video(tmp_path / "usual.mp4", street.pictures(), street.fps)
    Image.fromarray(mask).save("white.png")
    mask[:23, 37:101] = 0
    Image.fromarray(mask).save("mask.png")
    oddwatch("train", "usual.mp4", "-o", "a.npz", "--mask", "mask.png", "--false-alarms-per-day", "2")
    assert "ignored area stays" in oddwatch("train", "usual.mp4", "-o", "b.npz", "--base", "a.npz")
    assert load("a.npz").hash == load("b.npz").hash
    oddwatch("train", "usual.mp4", "-o", "b.npz", "--base", "a.npz", "--mask", "white.png")
    assert load("b.npz").view.watched.all()
