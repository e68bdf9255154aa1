"""Real footage with faulty timing, from a file and live. It needs ODDWATCH_DATA, with `cases` beside it."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise, takewhile

import av
import pytest

from oddwatch.device.cli import main
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.stream import LiveStream
from oddwatch.device.frames.video_file import VideoFile
from oddwatch.edge import Pipeline
from oddwatch.edge.frames import Frame
from oddwatch.export import load
from tests import data
from tests.weather import lose_packets

CASES = data.DATA and data.DATA.parent / "cases"
__test__ = bool(CASES and CASES.is_dir())

EVENTS_S = {"stray-times.ts": [5], "pulsing-times.mp4": [], "no-rate.mjpeg": [], "lost-frames-h265.ts": []}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    clips = sorted((data.DATA / "video/ped1/train").iterdir())
    path = tmp_path_factory.mktemp("model") / "ped1.npz"
    data.oddwatch(
        "train", *(clip for clip in clips if clip.stem[-3:] not in ("008", "010", "011")), "-o", path
    )
    return path


def check(model, name, frames):
    pipeline = Pipeline(load(model))
    results = [pipeline.step(*frame) for frame in frames]
    opened_s = [event.time for result in results for event in result.events if event.type == "new"]
    assert opened_s == pytest.approx(EVENTS_S[name], abs=1.5)
    assert len(results) > 140 and {result.health for result in results[3:]} == {"ok"}
    assert bool(pipeline.damaged_frames) == name.startswith("lost")


@pytest.mark.parametrize("name", EVENTS_S)
def test_from_a_file(model, name):
    check(model, name, VideoFile(CASES / name, 10).frames())


def test_scan_asks_for_the_rate(model, capfd):
    command = ["scan", str(model), str(CASES / "no-rate.mjpeg")]
    assert main(command) != 0 and "--fps" in capfd.readouterr().err
    assert main([*command, "--fps", "10"]) == 0
    assert {json.loads(line)["type"] for line in capfd.readouterr().out.splitlines()} == {"health"}


def watch(path):
    """The frames of a file that is sent over HTTP, ten a second. MJPEG is sent in bursts of five."""
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    whole, burst = path.read_bytes(), 5 if path.suffix == ".mjpeg" else 1
    parts = [whole[start:end] for start, end in pairwise([0, *starts[1:], None])]
    kind = b"video/mp2t"
    if path.suffix == ".mjpeg":
        kind = b"multipart/x-mixed-replace; boundary=frame"
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
        parts = [head % len(part) + part + b"\r\n" for part in parts]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            began = time.monotonic()
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: %s\r\n\r\n" % kind)
                for number, part in enumerate(parts):
                    time.sleep(max(began + number // burst * burst / 10 - time.monotonic(), 0))
                    self.wfile.write(part)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        stream = LiveStream(parse_source(f"http://127.0.0.1:{server.server_port}/{path.name}"))
        with closing(stream.play(lambda: False)) as items:
            return list(takewhile(lambda item: isinstance(item, Frame), items))


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    paths = {name: CASES / name for name in EVENTS_S}
    paths["pulsing-times.mp4"] = tmp_path_factory.mktemp("live") / "pulsing.ts"
    lose_packets(CASES / "pulsing-times.mp4", paths["pulsing-times.mp4"], ())
    with ThreadPoolExecutor(len(paths)) as pool:
        return dict(zip(paths, pool.map(watch, paths.values()), strict=True))


@pytest.mark.parametrize("name", EVENTS_S)
def test_live(model, live, name):
    check(model, name, live[name])
