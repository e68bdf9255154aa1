import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from oddwatch.device.cli import main
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.record import record
from oddwatch.device.frames.sources import parse_source
from tests.servers import HttpCamera, Mediamtx, RtspCamera, wait_for

PICTURES = np.random.default_rng(0).integers(0, 256, (10, 96, 128), np.uint8)


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "a.mp4", PICTURES, 20, keyframe_interval_s=0.25, options={"bf": "0"})
    return tmp_path / "a.mp4"


def pictures(path):
    return [frame.luma.tobytes() for clip in find_clips([path], fps=10) for frame in clip.frames()]


def written(folder):
    return sum(path.stat().st_size > 50_000 for path in folder.glob("*"))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_dropout_and_a_signal_leave_the_cameras_own_pictures(serve, video, tmp_path, number, status):
    server, folder = serve(Mediamtx, login=("admin", "hunter#2")), tmp_path / "out"
    url = server.url.replace("://", "://admin:hunter#2@")
    command = [sys.executable, "-m", "oddwatch.device.cli", "record", url, "-o", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            with RtspCamera(video, server.url):
                wait_for(lambda: written(folder) == 1)
                server.stop()
            with RtspCamera(video, server.start().url):
                wait_for(lambda: written(folder) == 2)
                process.send_signal(number)
                shown = process.communicate(timeout=30)[0]
        finally:
            process.kill()
    assert process.returncode == status
    assert b"trying again" in shown and b"Traceback" not in shown
    assert (b"Files: 2." in shown) == (number == signal.SIGINT)
    for path in folder.iterdir():
        assert set(pictures(path)) <= set(pictures(video)) and len(pictures(path)) >= 5
        assert b"hunter" not in shown + path.read_bytes() + bytes(path)


def test_mjpeg_is_recorded_for_the_time_given(oddwatch, tmp_path):
    write_video(tmp_path / "a.mjpeg", PICTURES[:1], 10, codec="mjpeg", pixel_format="yuvj420p")
    with HttpCamera((tmp_path / "a.mjpeg").read_bytes()) as camera:
        assert "Files: 1." in oddwatch(
            "record", f"http://{camera.address}/", "-o", "out", "--hours", 2 / 3600
        )
    assert set(pictures(tmp_path / "out")) == set(pictures(tmp_path / "a.mjpeg"))


def test_segments_lose_no_frame_and_replace_no_file(street_clip, tmp_path):
    now = datetime.now(UTC)
    earlier = [tmp_path / f"{now + timedelta(seconds=s):%Y-%m-%dT%H-%M-%SZ}.mp4" for s in range(60)]
    for path in earlier:
        path.write_text("mine")
    recorded = record(parse_source(str(street_clip)), tmp_path, 3600, keep_free_bytes=1, segment_s=4)
    for path in earlier:
        assert path.read_text() == "mine"
        path.unlink()
    assert recorded.files == len(list(tmp_path.iterdir())) > 4
    assert pictures(tmp_path) == pictures(street_clip)


def test_recording_stops_before_the_disk_fills(mediamtx, video, tmp_path, monkeypatch, capsys):
    folder = tmp_path / "out"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e9 - 1.5e9 * written(folder)))
    with RtspCamera(video, mediamtx.url):
        assert main(["record", mediamtx.url, "-o", str(folder)]) == 1
    assert "Only 0.50 GB is free" in capsys.readouterr().err
    assert len(pictures(folder)) >= 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o out --hours 0", "above 0"),
        ("-o out --keep-free 1e9", "GB is free"),
        ("-o a.mp4", "Cannot make"),
        ("-o rtsp://me:secret@127.0.0.1/a", "not a URL"),
    ],
)
def test_bad_options_are_refused(oddwatch, video, options, cause):
    assert cause in oddwatch("record", video, *options.split(), fails=True)


def test_only_the_owner_can_read_recordings(video, tmp_path):
    folder, mask = tmp_path / "recordings" / "yard", os.umask(0)
    try:
        record(parse_source(str(video)), folder, 60, keep_free_bytes=1)
    finally:
        os.umask(mask)
    modes = [path.stat().st_mode & 0o777 for path in (folder.parent, folder, *folder.iterdir())]
    assert modes == [0o700, 0o700, 0o600]
