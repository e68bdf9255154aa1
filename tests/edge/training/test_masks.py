"""A burnt-in clock is found in encoded video, and nothing else is taken for one."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from oddwatch.device.demo.street import Street
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.edge.training.clock import find_clock
from oddwatch.edge.training.passes import Passes, choose_view
from oddwatch.edge.training.summary import Summary
from oddwatch.kernels.flow import CELL
from tests.staging import usual

SECONDS, MINUTES, TENTHS, THOUSANDTHS = 19, 16, 21, 23
"""How many letters of the time are shown."""


def hidden_cells(clip):
    folds = Passes(map, None).summarise(choose_view, [clip]).folds
    whole = Summary.merged(folds[0].view, folds)
    return find_clock(whole.clock, whole.pictures)


def written(font, letters):
    def effect(picture, time_s):
        now = np.datetime64("2026-11-11T11:17:23") + np.timedelta64(round(1003 * time_s), "ms")
        image = Image.fromarray(picture.clip(0, 255).astype(np.uint8))
        ImageDraw.Draw(image).text((9, 6), str(now)[:letters], 255, font, stroke_width=1, stroke_fill=0)
        return np.array(image, np.float32)

    return effect


@pytest.mark.parametrize(
    ("size", "letters", "fps"),
    [(8, SECONDS, 10), (16, SECONDS, 7.5), (11, TENTHS, 10), (11, THOUSANDTHS, 15), (11, MINUTES, 2)],
)
def test_a_clock_is_hidden_from_end_to_end(tmp_path, size, letters, fps):
    font = ImageFont.load_default(size)
    clip = Street(600, fps=fps) if letters == MINUTES else usual(20, fps=fps)
    pictures = clip.adding(written(font, letters)).pictures()
    write_video(tmp_path / "clock.mp4", pictures, fps, options={"crf": "26", "preset": "superfast"})
    hidden = hidden_cells(find_clips([tmp_path / "clock.mp4"])[0])
    right = 9 + int(font.getlength("2026-11-11T11:17:23.000"[:letters]))
    assert hidden[(6 + size // 2) // CELL, 9 // CELL : right // CELL + 1].all()
    assert not hidden[40 // CELL :].any()


@pytest.mark.parametrize("restless", [0, 6], ids=["still between", "stirring between"])
@pytest.mark.parametrize("seed", range(3))
def test_something_that_flutters_is_no_clock(seed, restless):
    rng = np.random.default_rng(seed)
    flipped = np.cumsum(np.isin(np.arange(400), 2 * rng.choice(200, 25))) % 2

    def ribbon(picture, time_s):
        index = round(10 * time_s)
        picture[12:16, 160:168] = 100 + (14 if restless else 60) * flipped[index] + restless * (index % 2)
        return picture

    assert not hidden_cells(Street(40).adding(ribbon)).any()
