"""Many clips at once: bad files, progress and Ctrl-C."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import typer

from oddwatch.device.batch.scan import scan
from oddwatch.device.cli import app, main
from oddwatch.device.frames.footage import find_clips, readable
from oddwatch.edge import Settings
from tests.servers import wait_for

ODDWATCH = [sys.executable, "-m", "oddwatch.device.cli"]


@pytest.fixture
def mixed(street_clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.mp4").write_bytes(street_clip.read_bytes()[:5000])
    shutil.copy(street_clip, "in/2.mp4")
    (tmp_path / "labels.csv").write_text("clip,first_frame,last_frame\n1.mp4,5,9\n2.mp4,50,105\n")
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("command", "status", "result"),
    [
        ("train in -o a.npz", 0, "Wrote a.npz"),
        ("scan MODEL in", 1, '"end"'),
        ("evaluate MODEL in", 1, "2 of 2 raised"),
        ("tracks extract in -o a.csv", 1, "Wrote a.csv"),
    ],
)
def test_one_bad_file_is_named_and_the_rest_is_used(mixed, street_model, capsys, command, status, result):
    arguments = [str(street_model) if word == "MODEL" else word for word in command.split()]
    assert main(arguments) == status
    out, err = capsys.readouterr()
    assert result in out
    assert err.count("Left out: in/1.mp4 is truncated") == 1
    (mixed / "2.mp4").write_text("")
    assert main(arguments) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_labels_of_a_bad_file_are_not_dropped_silently(mixed, street_model, capsys):
    assert main(["evaluate", str(street_model), "in", "--labels", "labels.csv", "--json"]) == 1
    out, err = capsys.readouterr()
    assert (json.loads(out)["clips"], json.loads(out)["intervals"]) == (1, 1)
    assert "leave out the labels of 1.mp4" in err


@pytest.mark.parametrize("continuous", [False, True])
def test_a_file_that_is_deleted_during_the_job_is_passed_over(mixed, street_bundle, caplog, continuous):
    shutil.copy("in/2.mp4", "in/1.mp4")
    clips = readable(find_clips([mixed]))
    (mixed / "1.mp4").unlink()
    pieces = scan(street_bundle, clips, Settings(), continuous=continuous)
    assert sum(len(piece.times_s) for piece in pieces) == 270
    assert "1.mp4 cannot be read" in caplog.text


def test_ctrl_c_ends_the_workers_quietly(street_model, street_clip, tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.mp4").symlink_to(street_clip)
    command = [*ODDWATCH, "scan", street_model, tmp_path, "--scores", tmp_path / "out.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell makes its background jobs ignore Ctrl-C, and their children inherit that.
    heeding = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(heeding, start_new_session=True, **pipes) as process:
        assert process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        # The pipes close only once every worker has gone.
        assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 130
    assert not list(tmp_path.glob("*out.csv*"))


def test_a_terminal_shows_the_time_left(street_clip, tmp_path):
    ours, theirs = pty.openpty()
    command = [*ODDWATCH, "tracks", "extract", street_clip, "-o", tmp_path / "a.csv"]
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", 0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        wait_for(lambda: process.poll() is not None)
    assert b"Tracking" in shown and b"0:00:0" in shown


def test_every_command_has_an_example(oddwatch):
    def names(command, *path):
        inner = getattr(command, "commands", {})
        return [found for name in inner for found in names(inner[name], *path, name)] or [path]

    for path in names(typer.main.get_command(app)):
        assert f"Example: oddwatch {' '.join(path)}" in oddwatch(*path, "--help")
