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
from oddwatch.edge.training.budget import within_budget
from oddwatch.edge.view import View
from oddwatch.export import load, save
from tests.benchmarks.track_files import as_spreadsheet, table
from tests.eventful import with_actions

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
    # The track model takes a share of the false alarms, so the others' levels may move.
    without = (within_budget(replace(each, tracks=None)) for each in (load("yard.npz"), street_bundle))
    assert len({bundle.hash for bundle in without}) == 1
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
    assert within_budget(replace(base, tracks=load("yard.npz").tracks)).hash == base.hash

    assert "Kept: tracks." in oddwatch("train", "few.mp4", "-o", "yard.npz")
    check_verdicts(oddwatch("tracks", "score", "yard.npz", "new.csv", *SOURCE))

    save(with_footage(base, Bundle(View(200, 150, 10)))[0], "smaller.npz")
    check_verdicts(oddwatch("tracks", "score", "smaller.npz", "new.csv", *SOURCE))


def test_no_command_drops_a_stored_part(oddwatch, street_model, street_bundle):
    oddwatch("tracks", "train", "usual.csv", "-o", "paths.npz")
    oddwatch("tracks", "train", "usual.csv", "-o", "paths.npz")
    save(street_bundle, "camera.npz")
    save(with_actions(street_bundle), "acting.npz")
    before = {path: path.read_bytes() for path in Path().glob("*.npz")}
    for command, lost in [
        (("tracks", "train", "usual.csv", "-o", "camera.npz"), "a camera's model"),
        (("tracks", "train", "usual.csv", "-o", "acting.npz", "--base", street_model), "an action model"),
        (("actions", "train", "examples", "-o", "camera.npz"), "a camera's model"),
        (("train", "few.mp4", "-o", "acting.npz"), "an action model"),
        (("train", "few.mp4", "-o", "paths.npz"), "a track model"),
        (("train", "few.mp4", "-o", "acting.npz", "--base", street_model, "--more"), "an action model"),
        (("export", "paths.npz", "camera.npz"), "a camera's model"),
    ]:
        assert f"holds {lost}, which would be lost" in oddwatch(*command, fails=True)
    assert before == {path: path.read_bytes() for path in Path().glob("*.npz")}


def test_whole_tracks_are_converted_to_the_size_and_rate_of_their_model(oddwatch):
    def restate(name, zoom):
        with open(name) as file:
            rows = list(csv.DictReader(file))
        lines = ["track_id,frame,x,y,frame_width,frame_height,fps"] + [
            f"{row['track_id']},{zoom * int(row['frame'])},{zoom * float(row['x'])},{zoom * float(row['y'])},"
            f"{640 * zoom},{360 * zoom},{10 * zoom}"
            for row in rows
        ]
        Path(f"{zoom}-{name}").write_text("\n".join(lines))
        return f"{zoom}-{name}"

    oddwatch("tracks", "train", restate("usual.csv", 1), "-o", "paths.npz")
    scores = oddwatch("tracks", "score", "paths.npz", restate("new.csv", 2))
    assert scores == oddwatch("tracks", "score", "paths.npz", "new.csv")
    check_verdicts(scores)
