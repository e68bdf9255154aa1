"""Train, run and subscribe with the installed command, as the README does it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.frames.encode import write_video
from tests.data import DATA
from tests.servers import find_tool, wait_for


def oddwatch(*arguments):
    """Return what the command logs, with every Python warning shown."""
    command = [Path(sys.executable).with_name("oddwatch"), *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONWARNINGS": "default"}
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.fixture(params=["street", "ped1"] if DATA else ["street"])
def footage(request, tmp_path):
    """Ordinary footage, and a clip in which something drives by."""
    if request.param == "ped1":
        return DATA / "video/ped1/train", DATA / "video/ped1/test/Test019.mp4"
    (tmp_path / "usual").mkdir()
    for number, street in enumerate(ordinary_clips()):
        write_video(tmp_path / f"usual/{number}.mp4", street.pictures(), street.fps)
    return tmp_path / "usual", request.getfixturevalue("street_clip")


def test_an_event_reaches_mosquitto_sub_with_no_warning(footage, mosquitto, tmp_path):
    (usual, clip), model, heard = footage, tmp_path / "yard.npz", tmp_path / "heard"
    assert oddwatch("train", usual, "-o", model) == ""

    listen = [
        find_tool("mosquitto_sub"),
        "-h",
        "127.0.0.1",
        "-p",
        str(mosquitto.port),
        "-t",
        "oddwatch/+/+/events",
    ]
    with heard.open("w") as output, subprocess.Popen(listen, stdout=output) as subscriber:
        try:
            log = oddwatch("run", model, clip, "--mqtt", mosquitto.url)
            wait_for(lambda: '"end"' in heard.read_text())
        finally:
            subscriber.kill()

    assert log.startswith("Publishing under ") and log.count("\n") == 1, log
    first = json.loads(heard.read_text().splitlines()[0])
    assert (first["type"], first["kind"], first["camera"]) == ("new", "motion", "yard")
