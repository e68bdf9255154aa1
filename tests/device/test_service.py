import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.street import EAST_Y, Street, walker
from oddwatch.device.frames import sources
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.live import feed, outputs, supervisor
from oddwatch.export import load, save
from tests.servers import RtspCamera, Subscriber, free_port, wait_for


@pytest.fixture
def unpaced(monkeypatch):
    """Recordings play without waiting. Gives the list of the waits skipped."""
    waits = []

    class Clock:
        time = staticmethod(time.time)
        sleep = staticmethod(lambda seconds: waits.append(max(seconds, 1e-6)))
        monotonic = staticmethod(lambda: sum(waits))

    monkeypatch.setattr(sources, "time", Clock)
    return waits


def run_camera(model, source, **options):
    typed = [f"--{name}={value}" for name, value in options.items()]
    assert main(["run", str(model), source, *typed]) == 0


@contextmanager
def running(*arguments):
    command = [sys.executable, "-c", "from oddwatch.device.cli import main; main()", "run", *arguments]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_file_plays_at_its_rate_and_everything_is_delivered(street_model, street_clip, mosquitto, unpaced):
    started = time.time()
    with Subscriber(mosquitto.port) as subscriber:
        run_camera(street_model, str(street_clip), device="pi", camera="yard", mqtt=mosquitto.url)
        wait_for(lambda: "offline" in subscriber.payloads("status"))
    *_, last = find_clips([street_clip])[0].frames()
    assert sum(unpaced) == pytest.approx(last.time_s, abs=0.01)
    levels = "events", "live", "state", "health", "notice", "score", "stats", "armed", "sensitivity"
    topics = {"oddwatch/pi/status", *(f"oddwatch/pi/yard/{level}" for level in levels)}
    assert {message.topic for message in subscriber.messages} == topics
    news = [event | {"event_type": event["kind"]} for event in subscriber.events() if event["type"] == "new"]
    firsts = [new | {"snapshot": False, "commands": False} for new in news if new["group"] == new["id"]]
    assert list(map(json.loads, subscriber.payloads("live"))) == firsts != []
    stats = json.loads(subscriber.payloads("stats")[-1])
    assert (stats["frames"], stats["events"], stats["dropped_frames"]) == (270, len(news), 0)
    events = subscriber.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {e["id"] for e in events if e["type"] == "new"} == {e["id"] for e in events if e["type"] == "end"}
    assert events[0]["start_time"] > started
    assert subscriber.payloads("state")[:3] == ["OFF", "ON", "OFF"]
    assert subscriber.payloads("health") == ["starting", "ok", "offline"]


def test_without_a_broker_lines_are_printed_and_the_count_goes_on(street_model, street_clip, unpaced, capsys):
    for _ in range(2):
        run_camera(street_model, str(street_clip))
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert lines[0]["health"] == "starting"
    events = [line for line in lines if line["type"] != "health"]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert len({(event["epoch"], event["device"], event["camera"]) for event in events}) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_closes_the_open_event(street_model, street_clip, unpaced, capsys, monkeypatch, number):
    show = outputs.Output.event

    def show_then_signal(lines, message):
        show(lines, message)
        if message["type"] == "new":
            os.kill(os.getpid(), number)
            wait_for(lambda: "STOPPING=1" in told)
            time.sleep(0.05)

    told = []
    monkeypatch.setattr(supervisor, "notify_systemd", told.append)
    monkeypatch.setattr(outputs.Output, "event", show_then_signal)
    run_camera(street_model, str(street_clip))
    *_, end, health = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert (end["type"], end["interrupted"], health["health"]) == ("end", True, "offline")


def test_a_live_camera_goes_offline_and_returns_and_the_will_is_left(
    street_model, street_clip, mosquitto, mediamtx, tmp_path
):
    lumas = [frame.luma.copy() for frame in find_clips([street_clip])[0].frames()][:50]
    write_video(tmp_path / "live.mp4", lumas, 10, keyframe_interval_s=0.3, options={"bf": "0"})
    with (
        Subscriber(mosquitto.port) as subscriber,
        running(street_model, mediamtx.url, "--mqtt", mosquitto.url) as process,
    ):
        for _ in range(2):
            with RtspCamera(tmp_path / "live.mp4", mediamtx.url):
                wait_for(lambda: subscriber.payloads("health")[-1:] == ["ok"], 180)
            wait_for(lambda: subscriber.payloads("health")[-1] == "offline")
        process.kill()
        wait_for(lambda: len(subscriber.payloads("status")) == 2)
    assert subscriber.payloads("status") == ["online", "offline"]


def test_a_camera_that_never_answers_is_a_wrong_url(street_model, monkeypatch, capsys):
    monkeypatch.setattr(feed, "NEW_CAMERA_S", 0)
    assert main(["run", str(street_model), f"rtsp://127.0.0.1:{free_port()}/cam"]) == 2
    assert "Cannot get video" in capsys.readouterr().err


def test_a_trajectory_s_path_reaches_scan_and_the_broker(
    oddwatch, street_model, mosquitto, unpaced, tmp_path, capsys
):
    rows = [
        f"{track},{frame},{frame * (1.8 + track / 100):.2f},{EAST_Y - 20 + track % 10}"
        for track in range(40)
        for frame in range(140)
    ]
    (tmp_path / "east.csv").write_text("\n".join(["track_id,frame,x,y", *rows]))
    source = ("--frame-size", "320x180", "--fps", "10")
    oddwatch("tracks", "train", "east.csv", "-o", "both.npz", "--base", street_model, *source)
    save(replace(load("both.npz"), motion=None, change=None), "paths.npz")
    u_turn = walker([(-10, EAST_Y), (130, EAST_Y), (-10, EAST_Y)], start_s=2)
    write_video(tmp_path / "turn.mp4", Street(17, (u_turn,), size=(640, 360)).pictures(), 10)

    with Subscriber(mosquitto.port) as subscriber:
        run_camera(tmp_path / "paths.npz", "turn.mp4", device="pi", camera="yard", mqtt=mosquitto.url)
        wait_for(lambda: "offline" in subscriber.payloads("status"))
    capsys.readouterr()
    scanned = map(json.loads, oddwatch("scan", "paths.npz", "turn.mp4").splitlines())
    paths = [line["path"] for line in scanned if line.get("kind") == "trajectory"]
    assert paths == [event["path"] for event in subscriber.events()] != []
    assert max(x for path in paths for x, _ in path) == pytest.approx(260, abs=25)
