import os
import time
from datetime import datetime

import numpy as np
import pytest

from oddwatch.device.frames.dates import date_of
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.recordings import join


def unix(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture(autouse=True)
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "path",
    [
        "yard/2020-11-18T02-10-00Z.mkv",
        "yard/2020-11-18T02-10-00Z-2.mkv",
        "recordings/2020-11-18/02/yard/10.00.mp4",
        "recordings/2020-11/18/03/yard/10.00.mp4",
        "2020-11-18T03-10-00.mp4",
        "2020-11-18 03.10.00.mov",
        "2020-11-18_03-10.mp4",
        "2020-11-17T21:10:00-05:00.mp4",
        "yard@20201118074000+0530.mp4",
        "Yard 2020-11-18 at 3.10.00 AM.mov",
        "2020/11/18/Yard_00_20201118031000.mp4",
        "Mp4Record/2020-11-18/RecM01_20201118_031000_031459_6D28808_1A468F9.mp4",
        "192.168.1.64_01_20201118031000000.mp4",
        "ch01_20201118031000_20201118032000.mp4",
        "NVR_ch1_main_20201118031000_20201118040000.dav",
        "2020-11-18/001/dav/03/03.10.00-03.20.00[R][0@0][0].dav",
        "Cam1.20201118_021000Z.mp4",
        "17-20201118031000.mkv",
        "Camera1/2020-11-18/03-10-00.mp4",
        "events/1/20/11/18/03/10/00/4711-video.mp4",
        "recordings/2020-11-18/yard/031000.mp4",
        "Yard/20201118AM/Yard-20201118-031000-1605665400.mp4",
        "record/20201118/03/10.mp4",
        "record/2020Y11M18D03H/10M00S60.mp4",
        "18-11-2020_03-10-00.mp4",
        "11.18.2020 03.10.00.mp4",
        "1605665400.mp4",
        "yard_1605665400000.ts",
    ],
)
def test_recorders_names_are_read(path):
    assert date_of(f"/media/{path}").start_s == unix("2020-11-18T02:10Z")


@pytest.mark.parametrize(
    "path",
    [
        "Test019.mp4",
        "05-11.mp4",
        "2020-11-18.mp4",
        "20201118.mp4",
        "2020-11-18/clip3.mp4",
        "2020-11-18T03-10-00/clip.mp4",
        "03-04-2020_03-10-00.mp4",
        "2020-02-30T03-10-00.mp4",
        "2020-11-18T25-10-00.mp4",
        "920201118031000.mp4",
        "2020111803100012.mp4",
        "1234567890.mp4",
        "9605665400.mp4",
        "a3f1605665400b.mp4",
        "ch01_00000000123000000.mp4",
        "2020-11-18_1920x1080.mp4",
        "2020-11-18_0001.mp4",
    ],
)
def test_other_numbers_date_nothing(path):
    assert date_of(f"/media/{path}") is None


@pytest.mark.parametrize("names", ["2020-11-18/00000{}.mp4", "160566540{}.mp4"])
def test_numbers_that_count_files_date_nothing(tmp_path, names):
    (tmp_path / "2020-11-18").mkdir()
    for number in range(3):
        (tmp_path / names.format(number)).touch()
    assert [clip.start_s for clip in find_clips([tmp_path])] == [None] * 3


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("ch01_20201118031000.mp4", "ch02_20201118031000.mp4", False),
        ("Yard_00_20201118031000.mp4", "Yard_01_20201118031000.mp4", False),
        ("1/2020-11-18/03-10-00.mp4", "2/2020-11-18/03-10-00.mp4", False),
        ("2020/11/30/Yard_00_20201130235900.mp4", "2020/12/01/Yard_00_20201201000000.mp4", True),
        ("17-20201118031000.mkv", "18-20201118031100.mkv", True),
        ("2020-11-18/001/dav/03/03.59.00.dav", "2020-11-18/001/dav/04/04.00.00.dav", True),
        (
            "20201118AM/Yard-20201118-115900-1605697140.mp4",
            "20201118PM/Yard-20201118-120000-1605697200.mp4",
            True,
        ),
        (
            "RecM01_20201118_031000_031459_6D28808_1A468F9.mp4",
            "RecM01_20201118_031500_031959_6D28808_2B0C1.mp4",
            True,
        ),
    ],
)
def test_cameras_are_told_apart(one, other, same):
    assert (date_of(f"/media/{one}").series == date_of(f"/media/{other}").series) == same


def test_a_link_is_dated_by_its_own_name(tmp_path):
    (tmp_path / "2019-01-01T00-00-00Z.mp4").touch()
    (link := tmp_path / "2020-07-01T12-00-00.mp4").symlink_to(tmp_path / "2019-01-01T00-00-00Z.mp4")
    assert find_clips([link])[0].start_s == unix("2020-07-01T10:00Z")


def record(folder, starts_s, length_s, *, copied):
    for start_s in starts_s:
        path = folder / f"{datetime.fromtimestamp(start_s):%Y-%m-%dT%H-%M-%S}.mp4"
        write_video(path, [np.zeros((64, 64), np.uint8)] * length_s, 1)
        if not copied:
            os.utime(path, (start_s + length_s,) * 2)
    return find_clips([folder])


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("night", ["2020-03-29T00:50Z", "2020-10-24T23:50Z"])
def test_a_recording_runs_through_a_change_of_the_clocks(tmp_path, night, copied):
    starts_s = [unix(night) + 550 * number for number in range(16)]
    (recording,) = join(record(tmp_path, starts_s, 550, copied=copied))
    assert [clip.start_s for clip in recording.clips] == starts_s


def test_a_lone_clip_of_the_repeated_hour_is_placed_by_when_it_was_written(tmp_path):
    (clip,) = record(tmp_path, [unix("2020-10-25T01:30Z")], 5, copied=False)
    assert clip.start_s == unix("2020-10-25T01:30Z")


def test_the_skipped_hour_is_a_clock_that_was_not_put_forward():
    assert date_of("/2020-03-29T02-30-00.mp4").start_s == unix("2020-03-29T01:30Z")
