"""USB cameras, through FFmpeg's real V4L2 reader and a driver that is a shim."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from tests.servers import find_tool

LUMA = np.tile(np.linspace(30, 220, 128).astype(np.uint8), (96, 1))
RAW = {
    "YUYV": np.dstack([LUMA, np.full_like(LUMA, 128)]).tobytes(),
    "NV12": LUMA.tobytes() + b"\x80" * (LUMA.size // 2),
    "GREY": LUMA.tobytes(),
    "pRAA": LUMA.tobytes(),
}

WATCH = """
import gc, json, os, sys, threading
from contextlib import closing
from pathlib import Path
from oddwatch.device.frames.stream import LiveStream, Outage

def held():
    return len(os.listdir("/dev/fd")), threading.active_count()

before, frames, outages = held(), [], 0
stream = LiveStream(Path(os.environ["CAMERA"]), stall_s=0.2, retry_s=0.01, give_up_s=0)
with closing(stream.play(lambda: outages == 1 and len(frames) >= 25)) as items:
    for item in items:
        if isinstance(item, Outage):
            outages = 1
        else:
            frames.append(item)
for thread in set(threading.enumerate()) - {threading.current_thread()}:
    thread.join()
gc.collect()
assert held() == before
print(json.dumps([frame.luma[50].tolist() for frame in frames]))
"""

RECORD = """
import os
from pathlib import Path
from oddwatch.device.frames.record import record

full = lambda: any(path.stat().st_size > 8000 for path in Path("out").iterdir())
assert not record(Path(os.environ["CAMERA"]), Path("out"), 60, keep_free_bytes=1, stopped=full).trouble
"""


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library, source = (
        tmp_path_factory.mktemp("shim") / "camera.so",
        Path(__file__).parents[1] / "usb_camera.c",
    )
    subprocess.run([find_tool("cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def plug_in(shim, tmp_path):
    def run(script, code, frames):
        device, log = tmp_path / "video0", tmp_path / "log"
        if code == "MJPG":
            write_video(tmp_path / "a.mjpeg", [LUMA], 10, codec="mjpeg", pixel_format="yuvj420p")
        device.write_bytes(RAW.get(code) or (tmp_path / "a.mjpeg").read_bytes())
        log.touch()
        camera = {"CAMERA": device, "CAMERA_LOG": log, "CAMERA_FORMAT": code, "CAMERA_FRAMES": str(frames)}
        done = subprocess.run(
            [sys.executable, "-c", script],
            env={**os.environ, **camera, "LD_PRELOAD": shim},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )
        return done, log.read_text().splitlines()

    return run


@pytest.mark.parametrize("code", ["YUYV", "NV12", "MJPG"])
def test_a_stalled_camera_is_reopened_in_its_own_mode_and_its_frames_outlive_it(plug_in, code):
    done, log = plug_in(WATCH, code, 20)
    assert done.returncode == 0, done.stderr
    assert len(log) >= 2 and set(log) == {f"start {code} 128x96 20"}
    rows = np.array(json.loads(done.stdout))
    full_range = (LUMA[50] - 16.0) * 255 / 219 if code == "YUYV" else LUMA[50]
    assert len(rows) >= 25 and np.abs(rows - full_range).max() <= 3


@pytest.mark.parametrize("code", ["YUYV", "GREY", "MJPG"])
def test_a_camera_is_recorded_in_any_format(plug_in, tmp_path, code):
    done, log = plug_in(RECORD, code, 10**6)
    assert done.returncode == 0, done.stderr
    assert log == [f"start {code} 128x96 20"]
    frames = list(find_clips([tmp_path / "out"])[0].frames())
    assert len(frames) >= 10
    for frame in frames:
        luma = frame.luma.astype(float)
        if code == "GREY":
            luma = (luma - 16) * 255 / 219
        assert np.abs(luma - LUMA).mean() < 2


def test_a_camera_that_never_sends_a_frame_is_reported(plug_in):
    script = WATCH.replace("outages == 1 and len(frames) >= 25", "outages")
    done, log = plug_in(script, "MJPG", 0)
    assert "the stream stalled" in done.stderr
    assert set(log) == {"start MJPG 128x96 20"}


def test_a_pi_camera_module_is_left_alone_and_its_owner_told_the_way(plug_in):
    done, log = plug_in(WATCH, "pRAA", 20)
    assert "'pRAA'" in done.stderr and "Pi camera module" in done.stderr
    assert log == []
