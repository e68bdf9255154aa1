import csv
import pickle
import shutil
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.frames import footage, splitting
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips, readable
from oddwatch.device.frames.recordings import Recording, Splicer, join
from oddwatch.device.frames.splitting import split
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.pacing import GAP_S
from oddwatch.export import load
from tests.segments import cut, frigate_path

START_S = 1_605_664_790  # 2020-11-18T01:59:50Z
LUMA = np.zeros((64, 64), np.uint8)


def played(clips, interval_s=0.1):
    """Stream and wall times of clips that are given as a start and a count of frames."""
    splicer = Splicer()
    frames = [
        frame
        for start_s, count in clips
        for frame in splicer.place((Frame(LUMA, n * interval_s) for n in range(count)), start_s)
    ]
    return np.array([(frame.time_s, frame.wall_s) for frame in frames]).T


@pytest.mark.parametrize("pace", [1, 0.99, 1.01])
def test_frames_run_on_evenly_and_the_wall_clock_does_not_drift(pace):
    random = np.random.default_rng(0)
    counts = random.integers(90, 111, 1000)
    true_s = START_S + 0.7 + np.arange(counts.sum()) * 0.1 * pace
    names_s = np.floor(true_s[counts.cumsum() - counts] + random.uniform(0, 0.8, len(counts)))
    times_s, walls_s = played(zip(names_s, counts, strict=True))
    assert np.diff(times_s) == pytest.approx(0.1)
    # A name is up to 0.8 s late and a second early, and a clip adds 0.1 s of drift.
    assert np.abs(walls_s - true_s).max() < 1.9
    assert np.diff(walls_s).min() > 0


def test_a_lost_file_is_a_gap():
    times_s, walls_s = played([(START_S, 100), (START_S + 20, 100)])
    assert (times_s[100], walls_s[100] - START_S) == pytest.approx((20, 20))


def test_footage_that_overlaps_much_is_kept_after_a_break():
    times_s, walls_s = played([(START_S, 100), (START_S + 4, 100)])
    assert times_s[100] - times_s[99] > GAP_S
    assert walls_s[100] - START_S == pytest.approx(4)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A minute in which each frame has a brightness of its own."""
    path = tmp_path_factory.mktemp("whole") / "2020-11-18T01-59-50Z.mp4"
    write_video(path, (LUMA + n * 7 % 256 for n in range(300)), 5, options={"sc_threshold": "0"})
    return path


def described(recording):
    frames = list(recording.frames())
    times = [(round(frame.time_s, 4), round(frame.wall_s, 4)) for frame in frames]
    return list(zip(times, (frame.luma.tobytes() for frame in frames), strict=True))


def test_segments_are_the_whole(whole, tmp_path):
    cut(whole, tmp_path, START_S, keyframes=5)
    (recording,) = join(find_clips([tmp_path]))
    assert len(recording.clips) == 6
    assert described(pickle.loads(pickle.dumps(recording))) == described(*join(find_clips([whole])))
    assert next(Recording(recording.clips[2:4]).frames())[1:5:3] == (0, START_S + 20)


@pytest.mark.parametrize("part_s", [10, 15])
def test_parts_do_not_depend_on_where_files_end(whole, tmp_path, monkeypatch, part_s):
    monkeypatch.setattr(splitting, "_PARTS_S", (part_s,))
    cut(whole, tmp_path, START_S, keyframes=5)
    ones, others = (
        [described(part) for part in split(join(find_clips([path])))] for path in (whole, tmp_path)
    )
    assert ones == others
    assert [len(part) for part in ones] == [5 * part_s] * (60 // part_s)


def test_a_part_is_named_for_the_footage_that_it_holds(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "_PARTS_S", (40,))
    clips = find_clips([shutil.copy(whole, tmp_path / name) for name in ("a.mp4", "b.mp4")])
    assert [part.name for part in split(join(clips, continuous=True))] == [
        "a.mp4 until 40 seconds",
        "a.mp4 from 40 seconds until b.mp4 at 20 seconds",
        "b.mp4 from 20 seconds",
    ]


def test_only_dated_clips_of_one_camera_that_follow_each_other_are_joined(whole, tmp_path):
    names = ["a.mp4", "b.mp4", *(f"ch1_20201118_{time}.mp4" for time in ("030000", "030100", "040000"))]
    for name in [*names, "ch2_20201118_030030.mp4"]:
        shutil.copy(whole, tmp_path / name)
    clips = find_clips([tmp_path])
    assert [len(recording.clips) for recording in join(clips)] == [1, 1, 2, 1, 1]
    (both,) = join(clips[:2], continuous=True)
    assert [frame[1:5:3] for frame in both.frames()][300] == (pytest.approx(60), None)


def test_start_dates_the_rest(whole, tmp_path):
    for name in "abc":
        shutil.copy(whole, tmp_path / f"{name}.mp4")
    clips = find_clips([tmp_path, whole], start=1e9)
    assert [clip.start_s - 1e9 for clip in clips] == pytest.approx([0, 60, 120, START_S - 1e9])
    assert [len(recording.clips) for recording in join(clips)] == [3, 1]


def test_fps_times_numbered_images(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.pgm").write_bytes(b"P5 64 64 255\n" + LUMA.tobytes())
    assert [frame.time_s for frame in find_clips([tmp_path], fps=2)[0].frames()] == [0, 0.5, 1]


@pytest.mark.parametrize("folder", ["", "2020-11-18", "2020-11-18/01"])
def test_a_frigate_tree_names_its_cameras(tmp_path, folder):
    for camera in "yard", "door":
        frigate_path(tmp_path, START_S, camera).touch()
    (tmp_path / "export_20201118_015950.mp4").touch()
    with pytest.raises(InputError, match=r"cameras door, yard: .* --camera"):
        find_clips([tmp_path / folder])
    with pytest.raises(InputError, match="--camera shed: give one of door, yard"):
        find_clips([tmp_path / folder], camera="shed")
    (clip,) = find_clips([tmp_path / folder], camera="yard")
    assert (clip.path.parent.name, clip.start_s) == ("yard", START_S)


def test_many_segments_are_opened_in_their_turn_and_a_bad_one_is_named(whole, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(footage, "_MOST_CHECKED", 5)
    paths, opened, real = cut(whole, tmp_path, START_S, keyframes=5), [], footage.VideoFile
    paths[2].write_bytes(b"")
    monkeypatch.setattr(footage, "VideoFile", lambda path, fps: opened.append(path) or real(path, fps))
    (recording,) = join(readable(find_clips([tmp_path])))
    assert opened == paths[:1]
    times_s = [frame.time_s for frame in recording.frames()]
    assert (len(times_s), times_s[100]) == (250, pytest.approx(30))
    assert f"Left out: {paths[2]} is empty" in caplog.text


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    folder, clips = tmp_path_factory.mktemp("street"), ordinary_clips()[:2]
    path = folder / "2020-11-18T01-59-50Z.mp4"
    write_video(
        path,
        chain.from_iterable(clip.pictures() for clip in clips),
        clips[0].fps,
        options={"sc_threshold": "0"},
    )
    cut(path, folder / "tree", START_S)
    return path, folder / "tree"


def test_segments_give_the_model_of_the_whole(street, oddwatch):
    whole, tree = street
    oddwatch("train", whole, "-o", "whole.npz")
    oddwatch("train", tree, "-o", "tree.npz", "--camera", "yard", "--report", "tree.html")
    ones, others = (load(Path(name)).alarms() for name in ("whole.npz", "tree.npz"))
    assert ones
    assert {kind: alarm.level for kind, alarm in others.items()} == pytest.approx(
        {kind: alarm.level for kind, alarm in ones.items()}, rel=0.01
    )
    assert "<bdi>2020-11-18/02/yard/" in Path("tree.html").read_text("utf-8")


def test_tracks_run_across_segments(street, oddwatch):
    tables = []
    for path in street:
        oddwatch("tracks", "extract", path, "-o", "a.csv")
        tables.append(list(csv.DictReader(Path("a.csv").read_text("utf-8").splitlines())))
    ones, others = ([(row["track_id"], row["x"], row["y"]) for row in table] for table in tables)
    assert ones and ones == others
    assert len({row["clip"] for row in tables[1]}) > 1


def test_a_start_that_is_no_time_is_refused(whole, oddwatch):
    assert "2026-03-14T09:30" in oddwatch("train", whole, "-o", "a.npz", "--start", "noon", fails=True)
