"""Checks discovery against Home Assistant's own MQTT integration: `make test-homeassistant`.

The one argument is the Python that has Home Assistant.
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.live.homeassistant import CameraEntities, announce, device_id
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.servers import Mosquitto, wait_for

HERE = Path(__file__).parent
ALWAYS = {"Anomaly", "Health", "Score", "Last event"}
ALL = ALWAYS | {"Last snapshot", "Armed", "Sensitivity"}
ODD_NAMES = "двор", "庭", "a b", "a_b", '{{ 1 }} "x"'


class HomeAssistant:
    def __init__(self, process):
        self._process = process

    def ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def entities(self, camera="yard"):
        return self.ask("entities").get(camera, {})

    def shows(self, camera="yard", **states):
        def missing():
            found = {name: entity["state"] for name, entity in self.entities(camera).items()}
            return {name: found.get(name) for name, state in states.items() if found.get(name) != state}

        try:
            wait_for(lambda: not missing(), 30)
        except AssertionError:
            sys.exit(f"{camera}: expected {states}, found {missing()}; {self.ask('report')}")

    def set(self, name, service, **data):
        identity = self.entities()[name]["id"]
        self.ask("call", identity.split(".")[0], service, {"entity_id": identity, **data})


@contextmanager
def home_assistant(folder, broker):
    folder.mkdir(exist_ok=True)
    command = [sys.argv[1], "-I", HERE / "host.py", folder, str(broker.port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield (home := HomeAssistant(process))
        report = home.ask("report")
        assert not report["complaints"], report
        print(f"ok  Home Assistant {report['version']} logged no warning")


@contextmanager
def announcing(broker, cameras):
    publisher = Publisher(parse_broker(broker.url), "oddwatch/box/status")
    announce(publisher, "box", cameras)
    publisher.start()
    try:
        yield publisher
    finally:
        publisher.close(lambda: not publisher.connected)


def check_states(folder, broker):
    cameras = [CameraEntities("gate", True, True), *map(CameraEntities, ODD_NAMES)]
    with home_assistant(folder / "first", broker) as home:
        with announcing(broker, cameras) as publisher:
            wait_for(lambda: set(home.entities("gate")) == ALL)
            for name in ODD_NAMES:
                publisher.retain(f"oddwatch/box/{name}/health", "moved")
                home.shows(name, Health="moved")
                wait_for(lambda name=name: set(home.entities(name)) == ALWAYS)
            print("ok  every entity appears, under any name, and only where allowed")

            publisher.retain("oddwatch/box/gate/state", "OFF")
            publisher.retain("oddwatch/box/gate/score", "0.25")
            for health in "starting", "offline", "frozen", "blocked", "moved":
                publisher.retain("oddwatch/box/gate/health", health)
                home.shows("gate", Health=health, Anomaly="unavailable", Score="unavailable")
                publisher.retain("oddwatch/box/gate/health", "ok")
                home.shows("gate", Health="ok", Anomaly="off", Score="0.25")
            print("ok  the anomaly sensor is unavailable unless health is ok")

            for kind in "motion", "change", "presence", "trajectory", "action":
                publisher.send_now("oddwatch/box/gate/live", json.dumps({"event_type": kind}))
                wait_for(lambda kind=kind: home.entities("gate")["Last event"]["event_type"] == kind)
            print("ok  every kind of event is taken")
        home.shows("gate", **dict.fromkeys(ALL, "unavailable"))

        with announcing(broker, [CameraEntities("gate")]):
            wait_for(lambda: set(home.entities("gate")) == ALWAYS)
        print("ok  the entities of features switched off go away")

    with announcing(broker, [CameraEntities("shed")]) as publisher:
        publisher.retain("oddwatch/box/shed/health", "frozen")
        topic = f"homeassistant/device/{device_id('box', 'shed')}/config"
        assert publisher.send_now(topic, "", retain=True)
        publisher.round_trip("oddwatch/box/ping", 30)
        with home_assistant(folder / "second", broker) as home:
            home.shows("shed", Health="frozen")
            print("ok  a discovery message that the broker lost is sent again when Home Assistant starts")


@contextmanager
def running(site):
    command = [Path(sys.executable).with_name("oddwatch"), "run", "--config", site]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.kill()


def check_service(folder, broker):
    save(train(ordinary_clips()).bundle, folder / "yard.npz")
    street = staged_clip()
    write_video(folder / "yard.mp4", street.pictures(), street.fps)
    (site := folder / "site.toml").write_text(
        f'device = "pi"\nstate = "state"\n[mqtt]\nurl = "{broker.url}"\n[cameras.yard]\n'
        'model = "yard.npz"\nsource = "yard.mp4"\ncommands = true\nsend_snapshots = true\n'
    )
    manual = (HERE.parents[1] / "docs/home-assistant.md").read_text()
    with home_assistant(folder / "third", broker) as home:
        assert home.ask("automation", re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
        with running(site) as process:
            wait_for(lambda: set(home.entities()) == ALL, 300)
            home.shows(Anomaly="on", Health="ok", Armed="on", Sensitivity="1")
            wait_for(lambda: float(home.entities()["Score"]["state"]) >= 1)
            wait_for(lambda: home.entities()["Last snapshot"]["state"] != "unknown")
            assert home.ask("image", home.entities()["Last snapshot"]["id"]).startswith("ffd8")
            notification = wait_for(lambda: home.ask("report")["notifications"])[0]
            assert notification["message"]
            assert len(home.entities()["Last event"]["box"]) == 4
            print(f"ok  a real event shows, and the manual's automation sends {notification}")

            home.set("Sensitivity", "set_value", value=1.5)
            home.set("Armed", "turn_off")
            home.shows(Armed="off", Sensitivity="1.5", Anomaly="off")
            print("ok  commands are obeyed")
            process.kill()
            home.shows(**dict.fromkeys(ALL, "unavailable"))
        notified = home.ask("report")["notifications"]
        with running(site):
            home.shows(Armed="off", Sensitivity="1.5", Health="ok", Anomaly="off")
        assert home.ask("report")["notifications"] == notified
        print("ok  a killed process shows as unavailable, and its return raises no alarm")


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = Mosquitto(folder / "broker")
        stack.callback(broker.stop)
        broker.start()
        check_states(folder, broker)
        check_service(folder, broker)


main()
