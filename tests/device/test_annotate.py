import os
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest

from oddwatch.device.batch.annotate import annotating
from oddwatch.device.batch.scan import scan
from oddwatch.device.demo.scenes import staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Settings


def red_pixels(frame):
    """Above the caption."""
    red, green, _ = frame.to_ndarray(format="rgb24")[:-30].astype(int).transpose(2, 0, 1)
    return np.count_nonzero(red - green > 100)


def test_clips_follow_one_another_with_boxes_during_events(oddwatch, street_model):
    write_video(Path("1.mp4"), islice(staged_clip().pictures(), 80), 10)
    odd_sized = (picture[:179, :319].copy() for picture in islice(staged_clip().pictures(), 10))
    write_video(Path("2\n庭.mkv"), odd_sized, 5, pixel_format="yuv444p")
    command = "scan", street_model, "1.mp4", "2\n庭.mkv"
    oddwatch("scan", street_model, "2\n庭.mkv", "--annotate", "out.mp4")
    assert oddwatch(*command, "--annotate", "out.mp4") == oddwatch(*command)
    with av.open("out.mp4") as video:
        frames = list(video.decode())
        assert video.duration / av.time_base == pytest.approx(10, abs=0.01)
    assert [frame.time for frame in frames] == pytest.approx([*np.arange(80) / 10, *8 + np.arange(10) / 5])
    assert [red_pixels(frames[index]) > 500 for index in (30, 70, 81)] == [False, True, False]


def test_an_interrupted_scan_leaves_no_file(street_bundle, street_clip, tmp_path):
    with pytest.raises(KeyboardInterrupt), annotating(tmp_path / "out.mp4") as on_frame:
        for piece in scan(street_bundle, find_clips([street_clip]), Settings(), on_frame=on_frame):
            if piece.first_frame > 1:
                raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_what_shows_the_footage_is_private_and_is_not_taken_for_footage(oddwatch, street_model, street_clip):
    oddwatch("scan", street_model, street_clip, "--annotate", "drawn.mp4", "--report", "page.html")
    assert [os.stat(name).st_mode & 0o777 for name in ("drawn.mp4", "page.html")] == [0o600, 0o600]
    assert "made by --annotate" in oddwatch("train", "drawn.mp4", "-o", "a.npz", fails=True)
