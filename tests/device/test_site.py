"""What camera owners run into, against a real broker and RTSP server."""

import base64
import hashlib
import json
import os
import resource
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import replace

import pytest
from paho.mqtt import publish, subscribe

from oddwatch.device.demo.street import Street, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.live import camera, feed, service, supervisor
from oddwatch.edge import Pipeline
from oddwatch.edge.errors import InputError
from tests.device.sites import HastyCamera, as_process, in_thread, metrics, open_store, until, write_site
from tests.device.test_store import assert_each_ends_once
from tests.servers import Mediamtx, Subscriber, free_port, wait_for
from tests.staging import usual


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """A folder with `odd.mp4`, where a cyclist passes, and `calm.mp4`."""
    folder = tmp_path_factory.mktemp("videos")
    odd = Street(12, (cyclist(westward(margin=18), start_s=2),))
    for name, street in ("odd", odd), ("calm", usual(30)):
        write_video(folder / f"{name}.mp4", street.pictures(), 10, keyframe_interval_s=1, options={"bf": "0"})
    return folder


@pytest.fixture
def odd(videos, mediamtx, street_model):
    """The keys of a camera that has an incident every two or three seconds."""
    with HastyCamera(videos / "odd.mp4", mediamtx.url):
        yield {"model": street_model, "source": mediamtx.url}


def command(broker, topic, payload, retain=False):
    publish.single(f"oddwatch/pi/{topic}/set", payload, 1, retain, "127.0.0.1", broker.port)


def seen(port, name, camera="yard"):
    return metrics(port).get(f'{name}{{camera="{camera}"}}', 0)


def wait_for_frames(port, count):
    enough = seen(port, "frames_total") + count
    wait_for(lambda: seen(port, "frames_total") >= enough)


def assert_whole(events):
    """Apart from repeats, the messages count up from 1 and every incident ends."""
    assert list(dict.fromkeys(e["seq"] for e in events)) == list(range(1, events[-1]["seq"] + 1))
    assert len({e["epoch"] for e in events}) == 1
    assert {e["id"] for e in events if e["type"] == "new"} == {e["id"] for e in events if e["type"] == "end"}


def test_slow_scoring_drops_frames_but_no_packets(odd, tmp_path, monkeypatch):
    step, port = Pipeline.step, free_port()
    monkeypatch.setattr(service, "warm_up", lambda *_: None)
    monkeypatch.setattr(Pipeline, "step", lambda *arguments: time.sleep(0.3) or step(*arguments))
    with in_thread(write_site(tmp_path, {"yard": odd}, metrics_port=port)):
        wait_for(lambda: seen(port, "dropped_frames_total") >= 1)
        assert seen(port, "damaged_frames_total") == 0


def test_failing_cameras_touch_no_other_and_show_no_password(
    odd, videos, serve, mosquitto, tmp_path, monkeypatch, caplog, street_model
):
    # mediamtx refuses a password with a colon, so test_stream.py tries that one over HTTP.
    passwords = {"hash": "a#b7q", "escape": "a%23b7q", "all": "p@ss/?+ x7q"}
    servers = {}
    for name, password in passwords.items():
        digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
        servers[name] = serve(Mediamtx, login=("admin", f"sha256:{digest}"))
    sources = {name: servers[name].url.replace("//", f"//admin:{passwords[name]}@") for name in servers}
    sources["refused"] = servers["hash"].url.replace("//", "//admin:wrong7q@")
    sources["away"] = f"rtsp://127.0.0.1:{free_port()}/cam?password=query7q"
    cameras = {name: {"model": street_model, "source": source} for name, source in sources.items()}
    cameras |= {"yard": odd, "faulty": odd | {"online": False}}
    step, faults = Pipeline.step, [RuntimeError("rtsp://admin:thrown7q@camera")] * 2

    def failing(pipeline, *frame):
        if faults and not pipeline.settings.online:
            raise faults.pop()
        return step(pipeline, *frame)

    monkeypatch.setattr(Pipeline, "step", failing)
    monkeypatch.setattr(camera, "RESTART_S", 0.01)
    monkeypatch.setattr(feed, "NEW_CAMERA_S", 0)
    with Subscriber(mosquitto.port) as subscriber:
        with in_thread(write_site(tmp_path, cameras, mosquitto.url)):
            for name, server in servers.items():
                until(subscriber, f"{name}/health", "offline")
                with HastyCamera(videos / "calm.mp4", server.url):
                    until(subscriber, f"{name}/health", "ok")
                until(subscriber, f"{name}/health", "offline")
            wait_for(lambda: subscriber.payloads("yard/events") and subscriber.payloads("faulty/events"))
        until(subscriber, "status", "offline")
    assert subscriber.payloads("yard/health") == ["starting", "ok", "offline"]
    assert (
        subscriber.payloads("away/health") == subscriber.payloads("refused/health") == ["starting", "offline"]
    )
    assert json.loads(subscriber.payloads("faulty/stats")[-1])["failures"] == 2
    assert_whole([event for event in subscriber.events() if event["camera"] == "yard"])
    assert "RuntimeError at" in caplog.text and "7q" not in caplog.text
    assert not any(b"7q" in message.payload for message in subscriber.messages)
    assert not any(b"wrong7q" in file.read_bytes() for file in (tmp_path / "state").glob("outbox*"))


def test_events_outlast_a_dead_broker_and_a_kill_in_mid_incident(odd, mosquitto, tmp_path):
    port = free_port()
    site = write_site(tmp_path, {"yard": odd}, mosquitto.url, metrics_port=port)
    mosquitto.stop()
    with as_process(site):
        wait_for(lambda: seen(port, "events_total") == 2)
    mosquitto.start()
    with Subscriber(mosquitto.port) as subscriber, as_process(site) as process:
        until(subscriber, "status", "online")
        backlog = subscriber.events()
        assert subscriber.payloads("state")[0] == "OFF"
        wait_for(lambda: subscriber.payloads("live"))
        process.terminate()
        assert process.wait() == 0
        until(subscriber, "status", "offline")
    assert_whole(subscriber.events())
    second = [event["id"] for event in backlog if event["type"] == "new"][1]
    assert [e["interrupted"] for e in backlog if (e["id"], e["type"]) == (second, "end")] == [True]
    assert not {json.loads(live)["id"] for live in subscriber.payloads("live")} & {backlog[0]["id"], second}
    assert (subscriber.payloads("state")[-1], subscriber.payloads("health")[-1]) == ("OFF", "offline")


def test_the_last_picture_leaves_the_broker_when_pictures_are_switched_off(odd, mosquitto, tmp_path):
    with Subscriber(mosquitto.port) as subscriber:
        for sending, start in ((True, b"\xff\xd8"), (False, b"")):
            with in_thread(write_site(tmp_path, {"yard": odd | {"send_snapshots": sending}}, mosquitto.url)):
                wait_for(
                    lambda s=start: s in [m.payload[:2] for m in subscriber.messages if "snapshot" in m.topic]
                )


def test_commands_discovery_and_state_return_after_either_restart(odd, mosquitto, tmp_path):
    port, pictures = free_port(), {"send_snapshots": True, "save_snapshots": True, "save_clips": True}
    cameras = {"yard": odd | pictures | {"commands": True}, "gate": odd}
    site = write_site(tmp_path, cameras, mosquitto.url, metrics_port=port)
    command(mosquitto, "yard/armed", "OFF", retain=True)
    with in_thread(site):
        with Subscriber(mosquitto.port) as subscriber:
            wait_for(lambda: any(m.payload[:2] == b"\xff\xd8" for m in subscriber.messages))
        mosquitto.stop()
        mosquitto.start()
        with Subscriber(mosquitto.port) as subscriber:
            until(subscriber, "status", "online")
            until(subscriber, "yard/health", "ok")
            discovery = subscribe.simple("homeassistant/#", hostname="127.0.0.1", port=mosquitto.port)
            assert b"yard/armed/set" in discovery.payload and b"gate/armed/set" not in discovery.payload
            for topic, payload in [("yard/sensitivity", bad) for bad in ("nan", "9", b"\xff")]:
                command(mosquitto, topic, payload)
            command(mosquitto, "gate/armed", "OFF")
            command(mosquitto, "yard/sensitivity", "2.5")
            command(mosquitto, "yard/armed", "off")
            until(subscriber, "yard/armed", "OFF")
            assert set(subscriber.payloads("yard/sensitivity")) == {"1", "2.5"}
            assert set(subscriber.payloads("gate/armed")) == {"ON"}
    saved = set((tmp_path / "state/media").rglob("*.*"))
    assert {(file.parent.name, file.suffix) for file in saved} == {("yard", ".jpg"), ("yard", ".mp4")}

    with Subscriber(mosquitto.port) as subscriber, in_thread(site):
        wait_for(lambda: seen(port, "events_total", "gate"))
        wait_for_frames(port, 10)
        fresh = {
            message.topic.removeprefix("oddwatch/pi/")
            for message in subscriber.messages
            if not message.retain
        }
        assert not fresh & {"yard/events", "yard/live", "yard/snapshot", "gate/snapshot"}
        assert set((tmp_path / "state/media").rglob("*.*")) == saved
        assert subscriber.payloads("yard/sensitivity")[-1] == "2.5"
        command(mosquitto, "yard/armed", "ON")
        assert json.loads(wait_for(lambda: subscriber.payloads("yard/events"))[0])["type"] == "new"


def test_a_clock_that_jumps_from_1970_spoils_no_incident(odd, mosquitto, tmp_path, monkeypatch):
    clock, start = time.time, time.time()
    with Subscriber(mosquitto.port) as subscriber:
        monkeypatch.setattr(time, "time", lambda: clock() - (0 if subscriber.events() else start))
        with in_thread(write_site(tmp_path, {"yard": odd}, mosquitto.url)):
            wait_for(lambda: sum(event["type"] == "new" for event in subscriber.events()) == 2)
        until(subscriber, "status", "offline")
    first, second = [event for event in subscriber.events() if event["type"] == "end"]
    assert first["start_time"] <= first["end_time"] <= first["start_time"] + 12 < start < second["start_time"]
    assert first["id"] != second["id"]


def test_idling_writes_nothing_and_a_full_disk_stops_nothing(
    videos, street_model, mediamtx, mosquitto, tmp_path
):
    port, keys = free_port(), {"model": street_model, "source": mediamtx.url, "save_snapshots": True}
    site = write_site(tmp_path, {"yard": keys}, mosquitto.url, metrics_port=port)

    def written():
        return {file: file.stat().st_mtime_ns for file in (tmp_path / "state").rglob("*")}

    with Subscriber(mosquitto.port) as subscriber, as_process(site, stderr=subprocess.PIPE) as process:
        with HastyCamera(videos / "odd.mp4", mediamtx.url):
            wait_for(lambda: subscriber.events())
        until(subscriber, "health", "offline")
        with HastyCamera(videos / "calm.mp4", mediamtx.url):
            wait_for_frames(port, 60)
            before = written()
            wait_for_frames(port, 60)
            assert written() == before
        until(subscriber, "health", "offline")
        stored = subscriber.events()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        with HastyCamera(videos / "odd.mp4", mediamtx.url):
            wait_for(lambda: len(subscriber.events()) > len(stored))
        process.terminate()
        assert (b"keeping messages in memory" in process.stderr.read(), process.wait()) == (True, 0)
        until(subscriber, "status", "offline")
    # After a crash the stored count would come back, so these must not go on from it.
    unstored = subscriber.events()[len(stored) :]
    assert_whole(unstored)
    assert unstored[0]["epoch"] != stored[0]["epoch"]


def test_a_full_disk_and_a_kill_end_each_incident_once(odd, mosquitto, tmp_path):
    site = write_site(tmp_path, {"yard": odd}, mosquitto.url)
    with Subscriber(mosquitto.port) as subscriber:
        with as_process(site, stderr=subprocess.DEVNULL) as process:
            wait_for(subscriber.events)
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
            wait_for(lambda: subscriber.payloads("state").count("ON") >= 3)
        with in_thread(site):
            wait_for(lambda: subscriber.payloads("status").count("online") == 2)
        until(subscriber, "status", "offline")
    assert_each_ends_once(subscriber.events())


def test_weights_come_back_and_a_recording_leaves_them(
    videos, street_model, street_bundle, mediamtx, tmp_path
):
    def learned(source, frames):
        port = free_port()
        with in_thread(
            write_site(tmp_path, {"yard": {"model": street_model, "source": source}}, metrics_port=port)
        ):
            wait_for(lambda: metrics(port) and seen(port, "frames_total") >= frames)
        with open_store(tmp_path / "state") as store:
            return store.get(f"yard/weights/{street_bundle.hash}")

    with HastyCamera(videos / "calm.mp4", mediamtx.url):
        tau = learned(mediamtx.url, 40)
    assert sum(tau) > street_bundle.motion.combinations.tau.sum()
    assert learned(videos / "calm.mp4", 12) == learned(mediamtx.url, 0) == tau


def test_a_swap_keeps_the_incident_and_drops_the_old_weights_and_a_bad_model_changes_nothing(
    odd, street_bundle, mosquitto, tmp_path, monkeypatch
):
    swaps, other, event = [], replace(street_bundle, change=None), service.MqttOutput.event

    # The camera's thread waits outside its lock, between the frame that opened the incident and the next.
    first, swapped, take = threading.Event(), threading.Event(), camera.Camera._take
    monkeypatch.setattr(service.MqttOutput, "event", lambda *sent: (event(*sent), first.set()))
    monkeypatch.setattr(
        camera.Camera, "_take", lambda *item: (take(*item), first.is_set() and swapped.wait(60))
    )
    monkeypatch.setattr(service.Rollout, "accept", lambda _self, _camera, swap: swaps.append(swap))
    with Subscriber(mosquitto.port) as subscriber:
        with in_thread(write_site(tmp_path, {"yard": odd}, mosquitto.url)):
            wait_for(subscriber.events)
            with pytest.raises(InputError, match="not trained on video"):
                swaps[0](type(other)())
            swaps[0](other)
            assert len(subscriber.events()) == 1
            swapped.set()
            wait_for(lambda: any(event["type"] == "end" for event in subscriber.events()))
        until(subscriber, "status", "offline")
    new, end = subscriber.events()[0], next(e for e in subscriber.events() if e["type"] == "end")
    assert (new["id"], new["model"], end["model"]) == (end["id"], street_bundle.hash[:8], other.hash[:8])
    assert_whole(subscriber.events())
    with open_store(tmp_path / "state") as store:
        assert [name for name in store.names() if "/weights/" in name] == [f"yard/weights/{other.hash}"]


@pytest.mark.parametrize("armed", ["ON", "OFF"])
def test_a_lost_store_rearms_no_camera_and_withholds_pictures(odd, mosquitto, tmp_path, caplog, armed):
    port, keys = free_port(), {"send_snapshots": True, "save_snapshots": True, "commands": True}
    site = write_site(tmp_path, {"yard": odd | keys}, mosquitto.url, metrics_port=port)
    with Subscriber(mosquitto.port) as subscriber, in_thread(site):
        until(subscriber, "status", "online")
        command(mosquitto, "yard/armed", armed)
        until(subscriber, "armed", armed)
    (tmp_path / "state/outbox.db").write_bytes(b"")
    saved = set((tmp_path / "state").rglob("*.jpg"))

    def fresh(level):
        return [message for message in subscriber.received(level) if not message.retain]

    for last in False, True:  # The second start finds no damage, and must still know.
        with Subscriber(mosquitto.port) as subscriber, in_thread(site):
            wait_for(lambda: fresh("armed") and (armed == "OFF" or subscriber.events()))
            wait_for_frames(port, 10)
            assert subscriber.payloads("armed")[-1] == armed
            assert ("Pictures are off" in subscriber.payloads("notice")[-1]) == (armed == "ON")
            assert not fresh("snapshot") and set((tmp_path / "state").rglob("*.jpg")) == saved
            if last:
                command(mosquitto, "yard/armed", "ON")
                wait_for(lambda: fresh("snapshot"))
    assert caplog.text.count("is damaged") == 1


def test_the_watchdog_is_fed_only_while_every_loop_turns(odd, tmp_path, monkeypatch, caplog):
    address, hang, step = f"oddwatch-test-{os.getpid()}", [], Pipeline.step
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{address}")
    monkeypatch.setattr(supervisor, "TICK_S", 0.05)
    monkeypatch.setattr(Pipeline, "step", lambda *arguments: wait_for(lambda: not hang) and step(*arguments))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(60)
        with in_thread(write_site(tmp_path, {"yard": odd})):
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            hang.append(True)
            monkeypatch.setattr(supervisor, "STUCK_S", 0.5)
            wait_for(lambda: "watchdog is not fed: yard" in caplog.text)
            systemd.settimeout(0.3)
            with suppress(TimeoutError):
                for _ in range(1000):
                    systemd.recv(99)
                pytest.fail("it is still fed")
            hang.clear()
            systemd.settimeout(60)
            assert systemd.recv(99) == b"WATCHDOG=1"


def test_doctor_tries_each_camera_and_the_broker(oddwatch, odd, mosquitto, tmp_path, capsys):
    report = oddwatch("doctor", "--config", write_site(tmp_path, {"yard": odd}, mosquitto.url))
    assert "ok, 320x180" in report and "ok, a round trip" in report
    away = odd | {"source": f"rtsp://admin:secret@127.0.0.1:{free_port()}/cam"}
    mosquitto.stop()
    site = write_site(tmp_path, {"yard": odd, "gate": away}, mosquitto.url)
    assert "failed: Camera gate, Broker." in oddwatch("doctor", "--config", site, fails=True)
