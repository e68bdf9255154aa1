import csv
import io
import json
import shutil

import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.street import Street, eastward, walker
from oddwatch.device.frames.encode import write_video
from tests.gestures import doing, example

NAMES = {"wave": "手を振る", "jump": "=saut\u00e9", "walk": "walk"}


def write(path, street):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, street.pictures(), street.fps)
    return path


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for action, name in NAMES.items():
        for seed in range(6):
            write(folder / name / f"{seed}.mp4", example(action, seed))
        (folder / name / ".DS_Store").write_bytes(b"\0\0")
    (folder / "notes.txt").write_text("stray")
    return folder


@pytest.fixture(scope="module")
def model(examples, street_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "both.npz"
    assert main(["actions", "train", str(examples), "-o", str(path), "--base", str(street_model)]) == 0
    return path


def run(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def test_training_prints_its_accuracy_and_confusion(examples, tmp_path, capsys):
    status, out, _ = run(capsys, "actions", "train", examples, "-o", tmp_path / "actions.npz")
    assert status == 0
    assert "3 actions from 18 clips" in out and "Cross-validated accuracy" in out
    assert all(
        any(name in line and line.split()[0].isdigit() for line in out.splitlines())
        for name in NAMES.values()
    )


def test_new_clips_are_named_and_names_stay_text(model, tmp_path, capsys):
    for action in NAMES:
        write(tmp_path / f"{action}.mp4", example(action, 51))
    write(tmp_path / "still.mp4", Street(2))
    status, out, err = run(capsys, "actions", "predict", model, tmp_path)
    answers = {row["clip"]: row["action"] for row in csv.DictReader(io.StringIO(out))}
    assert status == 0 and "still.mp4" in err
    assert answers == {
        "jump.mp4": f"'{NAMES['jump']}",
        "still.mp4": "unknown",
        "walk.mp4": "walk",
        "wave.mp4": NAMES["wave"],
    }


def ends(capsys, *arguments):
    status, out, _ = run(capsys, "scan", *arguments)
    assert status == 0
    return [message for message in map(json.loads, out.splitlines()) if message["type"] == "end"]


def test_an_event_is_named_from_its_own_region(model, tmp_path, capsys):
    street = Street(9, (walker(eastward(170), -2, seed=8), doing("wave", (270, 90), 0, 9)))
    found = ends(capsys, model, write(tmp_path / "road.mp4", street))
    assert [event["action"] for event in found if event["box"][1] > 110] == ["walk"]


def test_only_listed_actions_raise_events(model, tmp_path, capsys):
    actors = doing("jump", (70, 170), 0, 5, 60), doing("wave", (240, 170), 6, 12, 61), walker(eastward(), -4)
    clip = write(tmp_path / "mixed.mp4", Street(13, actors))
    assert not [event for event in ends(capsys, model, clip) if event["kind"] == "action"]
    [event] = [e for e in ends(capsys, model, clip, "--alert-on", NAMES["wave"]) if e["kind"] == "action"]
    assert event["action"] == NAMES["wave"] and 6 < event["start_time"] < 11
    assert 200 < event["box"][0] < event["box"][2] < 280


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            lambda folder: [shutil.rmtree(folder / NAMES[action]) for action in ("wave", "jump")],
            "only the action",
        ),
        (lambda folder: write(folder / "climb/1.mp4", example("jump", 9)), "'climb' has only one clip"),
        (lambda folder: (folder / "walk/bad.mp4").write_text("not a video"), "bad.mp4"),
        (lambda folder: write(folder / "walk/still.mp4", Street(2)), "still.mp4"),
        (lambda folder: shutil.copy(folder / "walk/1.mp4", folder / "loose.mp4"), "loose.mp4"),
        (lambda folder: (folder / "walk").rename(folder / "Unknown"), "rename"),
    ],
)
def test_bad_examples_are_named(examples, tmp_path, capsys, spoil, cause):
    spoil(shutil.copytree(examples, tmp_path / "in"))
    status, _, err = run(capsys, "actions", "train", tmp_path / "in", "-o", tmp_path / "out.npz")
    assert status == 2 and cause in err and err.count("\n") == 1
    assert not (tmp_path / "out.npz").exists()


def test_an_action_that_the_model_lacks_is_refused(model, street_model, street_clip, capsys):
    for bundle, cause in ((model, "walk"), (street_model, "actions train")):
        status, _, err = run(capsys, "scan", bundle, street_clip, "--alert-on", "climb")
        assert status == 2 and cause in err
