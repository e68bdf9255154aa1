"""`train --more` at a time within a recording, and what becomes of its examples."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oddwatch.device.batch import excerpts
from oddwatch.device.batch.excerpts import find_excerpts
from oddwatch.device.batch.merging import same_camera, with_footage, with_parts
from oddwatch.device.cli import main
from oddwatch.device.frames.footage import VideoClip, find_clips
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Excused
from oddwatch.edge.training import correction
from oddwatch.export import load, save
from oddwatch.kernels.sightings import COLUMNS
from tests.device.test_cli import events

START = "2026-03-14T09:30:00"
START_S = time.mktime((2026, 3, 14, 9, 30, 0, 0, 0, -1))


@pytest.fixture
def more(street_clip, street_model):
    return "train", street_clip, "--base", street_model, "--more", "-o", "taught.npz"


def test_only_the_event_at_that_time_is_taught(oddwatch, more, street_clip, monkeypatch):
    monkeypatch.setattr(excerpts, "RUN_UP_S", 16.0)
    output = oddwatch(*more, "--at", "0:19", "--report", "taught.html")
    assert "Taught as harmless: motion at 0:17" in output and "harmless: motion at 0:05" not in output
    assert "2 before, 1 now." in output and "Left as odd: motion at 0:05" in output
    (event,) = events(oddwatch("scan", "taught.npz", street_clip), "new")
    assert event["time"] < 10 and "sightings taught as harmless" in oddwatch("inspect", "taught.npz")


def test_an_events_wall_time_teaches_it(oddwatch, more, street_model, street_clip):
    cyclist, _ = events(oddwatch("scan", street_model, street_clip, "--start", START), "new")
    output = oddwatch(*more, "--start", START, "--at", json.dumps(cyclist["wall_time"]))
    assert "Taught as harmless: motion at 2026-03-14T09:30:05" in output and "2 before, 1 now." in output


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (
            ["--at", "7", "--at", "14"],
            "at 14, so there is nothing to teach: the nearest event",
        ),
        (["--at", "28"], "outside the footage, which runs from 0:00 to 0:27"),
        (["--at", "noon"], "is not a time"),
        (["--at", "nan"], "is not a time"),
        (["--at", "2026-03-14", "--start", START], "is not a time"),
        (["--at", "9" * 400, "--start", START], "outside the footage"),
        (["--at", "9..7"], "is no range"),
        (["--at", "0..16:00"], "longer than 15 minutes"),
        (["--at", START], "needs dated footage"),
    ],
)
def test_a_time_that_teaches_nothing_writes_nothing(oddwatch, more, options, said):
    assert said in oddwatch(*more, *options, fails=True)
    assert not list(Path().iterdir())


def test_at_needs_more_and_one_time_line(oddwatch, more, street_clip):
    assert "give --more" in oddwatch("train", street_clip, "-o", "a.npz", "--at", "7", fails=True)
    Path("other.mp4").symlink_to(street_clip)
    assert "--continuous" in oddwatch(*more, "other.mp4", "--at", "7", fails=True)
    Path("text.mp4").write_text("no video")
    assert "is not a video" in oddwatch("train", "text.mp4", *more[2:], "--at", "7", fails=True)


def test_a_correction_that_falls_short_says_so(oddwatch, more, monkeypatch, capsys):
    monkeypatch.setattr(correction, "_with_examples", lambda bundle, _: bundle)
    monkeypatch.setattr(correction, "_ROUNDS", 1)
    assert main([*map(str, more), "--at", "7"]) == 1
    output = capsys.readouterr().out
    assert "Still raised: motion at 0:05" in output and "fell short: 1 event" in output


@pytest.fixture
def day(monkeypatch):
    """A recorder's day of 10-second files from 09:30, without 12:00 to 13:00. It notes those opened."""
    opened = set()
    monkeypatch.setattr(VideoClip, "length_s", lambda clip: opened.add(clip.name) or 10.0)
    monkeypatch.setattr(excerpts, "readable", lambda clips, **_: clips)
    starts_s = [second for second in range(0, 86_400, 10) if not 9000 <= second < 12_600]
    return [VideoClip(str(each), Path(str(each)), start_s=START_S + each) for each in starts_s], opened


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("14:05:10", (16_510, 16_510)),
        ("14:05", (16_500, 16_560)),
        ("2026-03-14 14:05:10", (16_510, 16_510)),
        ("2026-03-14T14:05..2026-03-14T14:06", (16_500, 16_620)),
        ("23:59:50..0:00:10", (52_190, 52_210)),
        (f"{START_S + 16_510.5}", (16_510.5, 16_510.5)),
        ("16510", (16_510, 16_510)),
        ("45:10", (2710, 2710)),
    ],
)
def test_only_the_files_around_a_time_are_read(day, text, span):
    clips, opened = day
    (part,), (mark,), _ = find_excerpts(clips, [text], False)
    assert (mark.from_s - START_S, mark.until_s - START_S) == span
    assert part.clips[0].start_s + part.clips[0].from_s == mark.from_s - excerpts.RUN_UP_S
    assert part.clips[-1].start_s + part.clips[-1].until_s == mark.until_s + excerpts.RUN_OUT_S
    assert len(part.clips) < 90 and len(opened) < 8


def test_near_times_share_a_stretch_and_a_gap_is_named(day):
    parts, marks, _ = find_excerpts(day[0], ["20:00:00", "10:00:00", "10:05:00"], False)
    assert len(parts) == 2 and [mark.clip for mark in marks] == [1, 0, 0]
    with pytest.raises(InputError, match="in a gap"):
        find_excerpts(day[0], ["2026-03-14T12:30"], False)


def test_a_time_that_could_be_two_is_refused(day):
    tomorrow = [replace(clip, start_s=clip.start_s + 86_400) for clip in day[0]]
    with pytest.raises(InputError, match="could mean 2026-03-14T14:05:10 or 2026-03-15T14:05:10"):
        find_excerpts(day[0] + tomorrow, ["14:05:10"], False)


def test_numbered_images_are_cut_too(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "RUN_UP_S", 2.0)
    for number in range(8):
        Image.new("L", (64, 48), 10 * number).save(tmp_path / f"{number}.png")
    (part,), (mark,), (origin_s,) = find_excerpts(find_clips([tmp_path], fps=1), ["5"], False)
    assert origin_s == 3 and {frame.time_s: frame.luma[0, 0] for frame in part.frames()}[mark.from_s] == 50


@pytest.fixture
def taught(street_bundle):
    rows = np.random.default_rng(0).random((5, COLUMNS), np.float32)
    return replace(street_bundle, excused=Excused(rows[:3], rows[3:]))


def test_examples_survive_onnx_and_inspect_counts_them(oddwatch, taught):
    save(taught, "a.onnx")
    assert load("a.onnx").hash == taught.hash
    assert np.array_equal(load("a.onnx").excused.routines, taught.excused.routines)
    assert "3 sightings taught as harmless, and 2 sightings of routines" in oddwatch("inspect", "a.onnx")


def test_training_again_keeps_what_is_harmless_in_the_same_view(taught, street_bundle):
    assert same_camera(taught, street_bundle) is taught
    bundle, changes = with_footage(taught, street_bundle)
    assert np.array_equal(bundle.excused.harmless, taught.excused.harmless)
    assert not len(bundle.excused.routines) and "Kept: 3 sightings taught as harmless." in changes

    outlook = replace(street_bundle.outlook, edges=street_bundle.outlook.edges[::-1].copy())
    bundle, changes = with_footage(taught, replace(street_bundle, outlook=outlook))
    assert bundle.excused is None and any("as the view is another" in change for change in changes)


@pytest.mark.parametrize("part", ["tracks", "actions"])
def test_training_another_part_keeps_all_examples(taught, part):
    assert with_parts(taught, **{part: None})[0].excused is taught.excused
