import csv
import json
import shutil
import subprocess
import sys
from itertools import islice

import pytest

from oddwatch.device.demo.scenes import ODDITIES, ordinary_clips, staged_clip
from oddwatch.device.demo.street import Street
from oddwatch.device.frames.encode import write_video
from oddwatch.export import load


def events(output, *types):
    return [line for line in map(json.loads, output.splitlines()) if line["type"] in types]


def write_labels(path, *rows):
    path.write_text("\n".join(["clip,first_frame,last_frame", *rows]))
    return path


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "oddwatch.device.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("demo", "train", "scan", "evaluate", "run", "inspect"))
    assert not any(name in done.stderr for name in ("numpy", "numba", "paho", "pydantic"))


def test_version(oddwatch):
    assert oddwatch("--version").startswith("oddwatch 0.")


def test_training_from_files_is_repeatable_and_finds_the_oddities(oddwatch, tmp_path, street_clip):
    (tmp_path / "usual").mkdir()
    for clip in ordinary_clips()[:2]:
        write_video(tmp_path / "usual" / f"{clip.name}.mp4", clip.pictures(), clip.fps)
    assert load_hash(tmp_path / "a.npz", oddwatch) == load_hash(tmp_path / "b.npz", oddwatch)
    ends = events(oddwatch("scan", "a.npz", street_clip), "end")
    for _, actor in ODDITIES:
        assert any(end["start_time"] < actor.end_s and end["end_time"] > actor.start_s for end in ends)


def load_hash(path, oddwatch):
    output = oddwatch("train", "usual", "-o", path)
    assert load(path).hash[:8] in output
    return load(path).hash


def test_scan_prints_events_and_writes_a_score_for_each_frame(oddwatch, street_model, street_clip, tmp_path):
    name = '=SUM(1,"2").mp4'
    shutil.copy(street_clip, name)
    output = oddwatch("scan", street_model, name, "--scores", "out.csv")
    assert output == oddwatch("scan", street_model, name)
    opened, closed = events(output, "new"), events(output, "end")
    assert [event["id"] for event in opened] == [event["id"] for event in closed] != []
    assert {event["clip"] for event in opened} == {name}
    assert [line["health"] for line in events(output, "health")] == ["starting", "ok"]

    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == list(range(270))
    assert rows[0] == {"clip": f"'{name}", "frame": "0", "time": "0.000", "score": ""}
    assert float(rows[round(opened[0]["time"] * 10)]["score"]) >= 1


def test_evaluate_counts_the_oddities(oddwatch, street_model, street_clip, tmp_path):
    labels = write_labels(tmp_path / "l.csv", "staged.mp4,50,105", "staged.mp4,170,220")
    figures = json.loads(oddwatch("evaluate", street_model, street_clip, "--labels", labels, "--json"))
    assert (figures["events_caught"], figures["false_events"], figures["anomalous_frames"]) == (2, 0, 107)
    assert figures["frame_auc"] > 0.9
    assert figures["time_in_alarm"] < 0.2
    text = oddwatch("evaluate", street_model, street_clip, "--frozen-weights")
    assert "n/a" in text
    assert "2 of 2 raised" in text


def test_continuous_clips_share_an_event(oddwatch, street_model, tmp_path):
    pictures = staged_clip().pictures()
    for name, frames in (("1.mp4", 80), ("2.mp4", 70)):
        write_video(tmp_path / name, islice(pictures, frames), 10)
    apart = events(oddwatch("scan", street_model, "."), "end")
    assert (apart[0]["clip"], apart[0]["interrupted"]) == ("1.mp4", True)

    new, end = events(oddwatch("scan", street_model, ".", "--continuous"), "new", "end")
    assert (new["clip"], end["clip"], end["id"], end["interrupted"]) == ("1.mp4", "2.mp4", new["id"], False)
    assert end["start_time"] == pytest.approx(new["start_time"] - 8)
    labels = write_labels(tmp_path / "l.csv", "2.mp4,0,20")
    figures = json.loads(
        oddwatch("evaluate", street_model, ".", "--labels", labels, "--continuous", "--json")
    )
    assert (figures["events"], figures["events_caught"], figures["false_events"]) == (1, 1, 0)


def test_inspect(oddwatch, street_model):
    bundle = load(street_model)
    facts = json.loads(oddwatch("inspect", street_model, "--json"))
    assert (facts["hash"], facts["view"]["width"]) == (bundle.hash, bundle.view.width)
    assert tuple(facts["arrays"]["motion/H"]["shape"]) == bundle.motion.combinations.H.shape
    assert "motion/H" in oddwatch("inspect", street_model)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fly", "No such command"),
        ("train CLIP", "--output"),
        ("train CLIP -o old.npz --false-alarms-per-day nan", "above 0"),
        ("train gone.mp4 -o old.npz", "does not exist"),
        ("train empty.mp4 -o old.npz", "empty"),
        ("train text.mp4 -o old.npz", "not a video"),
        ("train cut.mp4 -o old.npz", "truncated"),
        ("train still.mp4 -o old.npz", "too short"),
        ("train text.mp4 -o gone/new.npz", "cannot write"),
        ("train CLIP -o still.mp4", ".npz"),
        ("scan old.npz CLIP", "damaged"),
        ("scan gone.npz CLIP", "cannot read"),
        ("scan MODEL cut.mp4 --scores late.csv", "truncated"),
        ("scan MODEL --scores still.mp4 CLIP", "give another name"),
        ("scan MODEL CLIP --scores gone/out.csv", "cannot write"),
        ("evaluate MODEL still.mp4 --labels late.csv", "no clip is named"),
        ("evaluate MODEL CLIP --labels late.csv", "ends at frame 269"),
        ("inspect .", "cannot read"),
        ("run MODEL CLIP --mqtt htp://127.0.0.1", "mqtt://"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(
    oddwatch, street_model, street_clip, tmp_path, command, cause
):
    (tmp_path / "old.npz").write_bytes(street_model.read_bytes()[:-30])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("hello")
    (tmp_path / "cut.mp4").write_bytes(street_clip.read_bytes()[:5000])
    write_video(tmp_path / "still.mp4", Street(4, size=(160, 90)).pictures(), 10)
    write_labels(tmp_path / "late.csv", "staged.mp4,270,300")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    arguments = [{"MODEL": street_model, "CLIP": street_clip}.get(word, word) for word in command.split()]
    assert cause in oddwatch(*arguments, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "command",
    [
        "URL",
        "train URL -o a.npz",
        "inspect URL",
        "inspect a.npz URL",
        "train a -o=URL",
        "train a --output=URL",
    ],
)
@pytest.mark.parametrize(
    "url", ["rtsp://me:se//cret'\\@127.0.0.1/a", "http://127.0.0.1/a?pwd=secret", "me:secret@127.0.0.1/a"]
)
def test_a_url_in_the_wrong_place_does_not_show_its_password(oddwatch, command, url):
    assert "cret" not in oddwatch(*(word.replace("URL", url) for word in command.split()), fails=True)


def test_a_broker_url_comes_from_the_environment(oddwatch, street_model, street_clip, monkeypatch):
    monkeypatch.setenv("ODDWATCH_SOURCE", str(street_clip))
    monkeypatch.setenv("ODDWATCH_MQTT", "htp://me:secret@127.0.0.1")
    error = oddwatch("run", street_model, fails=True)
    assert "mqtt://" in error
    assert "secret" not in error
