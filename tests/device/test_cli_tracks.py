import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from oddwatch.device.batch.merging import with_footage
from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import Street, eastward, walker
from oddwatch.device.frames.encode import write_video
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.view import View
from oddwatch.export import load, save
from tests.benchmarks.track_files import as_spreadsheet, table

USUAL = table(120)
ODD = "".join(f"stray,{frame},{320 + frame},{350 - 7 * frame}\n" for frame in range(50)) + "dot,0,5,5\n"
SOURCE = ("--frame-size", "640x360", "--fps", "5")


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "usual.csv").write_text(USUAL)
    (tmp_path / "new.csv").write_text(USUAL + ODD)


def check_verdicts(output):
    verdicts = {row["track_id"]: row["anomalous"] for row in csv.DictReader(output.splitlines())}
    assert (verdicts.pop("stray"), verdicts.pop("dot")) == ("1", "too short")
    assert list(verdicts.values()).count("0") >= 0.9 * len(verdicts)


@pytest.mark.parametrize("options", [(), ("--isomap",)])
def test_a_shuffled_spreadsheet_gives_the_same_model_and_scores(oddwatch, options):
    Path("saved.csv").write_bytes(as_spreadsheet(USUAL).encode())
    oddwatch("tracks", "train", "usual.csv", "-o", "a.npz", *options)
    oddwatch("tracks", "train", "saved.csv", "-o", "b.npz", *options)
    assert load("a.npz").hash == load("b.npz").hash
    assert oddwatch("tracks", "score", "a.npz", "usual.csv") == oddwatch(
        "tracks", "score", "a.npz", "saved.csv"
    )
    check_verdicts(oddwatch("tracks", "score", "a.npz", "new.csv"))
    assert "own units" in oddwatch("inspect", "a.npz")
    assert "camera's" in oddwatch("tracks", "score", "a.npz", "new.csv", *SOURCE, fails=True)


def test_tracks_join_a_camera_only_with_their_size_and_rate(oddwatch, street_bundle):
    save(replace(street_bundle, tracks=None), "yard.npz")
    assert "no track model" in oddwatch("tracks", "score", "yard.npz", "new.csv", fails=True)
    train = ("tracks", "train", "usual.csv", "-o", "yard.npz", "--base", "yard.npz")
    assert "--frame-size" in oddwatch(*train, fails=True)
    assert "640x360" in oddwatch(*train, "--frame-size", "big", fails=True)
    assert "Added: tracks.\nKept: view, motion" in oddwatch(*train, *SOURCE)
    assert replace(load("yard.npz"), tracks=None).hash == replace(street_bundle, tracks=None).hash
    assert "--frame-size" in oddwatch("tracks", "score", "yard.npz", "new.csv", fails=True)
    check_verdicts(oddwatch("tracks", "score", "yard.npz", "new.csv", *SOURCE))

    street = Street(22, (walker(eastward(), start_s=3),), size=(640, 360))
    write_video(Path("walk.mp4"), street.pictures(), street.fps)
    assert "Tracks: 1." in oddwatch("tracks", "extract", "walk.mp4", "-o", "walk.csv")
    rows = list(csv.DictReader(Path("walk.csv").read_text().splitlines()))
    assert {(row["frame_width"], float(row["fps"]), row["clip"]) for row in rows} == {("640", 10, "walk.mp4")}
    errors = [float(row["x"]) - 2 * street.actors[0].position(int(row["frame"]) / 10)[0] for row in rows]
    assert np.median(np.abs(errors)) < 12
    assert len(oddwatch("tracks", "score", "yard.npz", "walk.csv").splitlines()) == 2
    assert "another name" in oddwatch("tracks", "extract", "walk.mp4", "-o", "walk.mp4", fails=True)


def test_training_on_footage_keeps_a_track_model_that_fits(oddwatch, street_model):
    oddwatch("tracks", "train", "usual.csv", "-o", "yard.npz", "--base", street_model, *SOURCE)
    base, clip = load("yard.npz"), ordinary_clips()[0]
    write_video(Path("few.mp4"), clip.pictures(), clip.fps)
    output = oddwatch("train", "few.mp4", "-o", "yard.npz", "--base", "yard.npz")
    assert "Replaced: view, motion" in output
    assert "Kept: tracks." in output
    assert replace(base, tracks=load("yard.npz").tracks).hash == base.hash

    bundle, changes = with_footage(base, Bundle(View(64, 64, 10)), masked=False)
    assert bundle.tracks is None
    assert "does not fit" in changes[-1]
