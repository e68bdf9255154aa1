"""Checks discovery and the blueprint in Home Assistant itself: `make test-homeassistant`.

The one argument is the Python that has Home Assistant.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.live.homeassistant import CameraEntities, announce, device_id
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.servers import Mosquitto, Subscriber, wait_for

HERE = Path(__file__).parent
ALWAYS = {"Anomaly", "Health", "Score", "Last event", "Notice"}
ALL = ALWAYS | {"Last snapshot", "Armed", "Sensitivity", "Learning"}
ODD_NAMES = "двор", "庭", "a b", "a_b", '{{ 1 }} "x"'


class HomeAssistant:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder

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

    def use_blueprint(self, *entities):
        (blueprints := self._folder / "blueprints/automation").mkdir(parents=True)
        shutil.copy(HERE.parents[1] / "docs/examples/notify.yaml", blueprints)
        inputs = [{"last_event": entity, "notify_action": "notify.mobile_app_phone"} for entity in entities]
        uses = [{"use_blueprint": {"path": "notify.yaml", "input": each}} for each in inputs]
        assert self.ask("automations", *uses)

    def notification(self, index):
        try:
            return wait_for(lambda: self.ask("report")["notifications"][index:], 30)[0]
        except AssertionError:
            sys.exit(f"expected notification {index}; {self.ask('report')}")

    def tap(self, notification):
        (button,) = notification["data"]["actions"]
        assert button["title"] == "Harmless"
        self.ask("fire", "mobile_app_notification_action", {"action": button["action"]})

    def set(self, name, service, **data):
        identity = self.entities()[name]["id"]
        self.ask("call", identity.split(".")[0], service, {"entity_id": identity, **data})


@contextmanager
def home_assistant(folder, broker):
    folder.mkdir(exist_ok=True)
    command = [sys.argv[1], "-I", HERE / "host.py", folder, str(broker.port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield (home := HomeAssistant(process, folder))
        report = home.ask("report")
        assert not report["complaints"], report
        print(f"ok  Home Assistant {report['version']} logged no warning")


@contextmanager
def announcing(broker, cameras, device="box"):
    publisher = Publisher(parse_broker(broker.url), f"oddwatch/{device}/status")
    announce(publisher, device, cameras)
    publisher.start()
    try:
        yield publisher
    finally:
        publisher.close(lambda: not publisher.connected)


def check_states(folder, broker):
    cameras = [CameraEntities("gate", True, True, True), *map(CameraEntities, ODD_NAMES)]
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

            for notice in "Too dark.", '{{ 1 }} "庭" ' * 50 + ".", "":
                publisher.retain("oddwatch/box/gate/notice", notice)
                home.shows("gate", Notice=notice[:255].strip() or "No notice")
                assert home.entities("gate")["Notice"]["text"] == notice
            for learned, shown in (0.0, "0"), (0.29, "29"), (1.0, "100"):
                publisher.retain("oddwatch/box/gate/stats", json.dumps({"learned": learned}))
                home.shows("gate", Learning=shown)
            print("ok  a notice shows however long or empty, and so does the progress of learning")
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


def check_blueprint(folder, broker):
    odd, text = '{{ 2 }} "y"', "{{ 7 * 7 }}"
    cameras = [CameraEntities(odd, True, True), CameraEntities("12")]
    with home_assistant(folder / "blueprint", broker) as home, Subscriber(broker.port) as subscriber:
        with announcing(broker, cameras, "007") as publisher:

            def send(camera, group, **fields):
                event = {"event_type": "motion", "device": "007", "camera": camera, "group": group}
                publisher.send_now(f"oddwatch/007/{camera}/live", json.dumps(event | fields))

            for camera in cameras:
                publisher.retain(f"oddwatch/007/{camera.name}/health", "blocked")
                home.shows(camera.name, Health="blocked", **{"Last event": "unknown"})
            home.use_blueprint(*(home.entities(camera.name)["Last event"]["id"] for camera in cameras))
            time.sleep(3)  # Home Assistant gathers subscriptions for a while before it makes them.
            send("12", "a" * 16, reason="", snapshot=False, commands=False)
            plain = home.notification(0)
            assert (plain["title"], plain["message"]) == ("Something odd at 12", "Something unusual.")
            assert not {"image", "actions"} & set(plain["data"])
            print("ok  without snapshots and commands, a notification has no picture and no button")

            groups = "1234567890123456", "12e4567890123456", "0000000000000012"
            for index, group in enumerate(groups, 1):
                publisher.retain(f"oddwatch/007/{odd}/snapshot", group)
                send(odd, group, reason=text, zones=[text], objects=[text], snapshot=True, commands=True)
                found = home.notification(index)
                assert found["picture"] == group.encode().hex()
                assert found["title"] == f"Something odd at {odd}"
                assert found["message"] == f"{text}. Seen: {text}. In: {text}."
            home.ask("fire", "mobile_app_notification_action", {"action": "OPEN_DOOR"})
            home.ask("fire", "mobile_app_notification_action", {})
            for index in range(1, 4):
                home.tap(home.notification(index))
                wait_for(lambda index=index: len(subscriber.received("set")) >= index)
            assert [(each.topic, json.loads(each.payload)) for each in subscriber.received("set")] == [
                (f"oddwatch/007/{odd}/verdict/set", {"group": group, "verdict": "harmless"})
                for group in groups
            ]
            print("ok  names and ids stay text, and each notification's button names its own group")

            for result in (
                "junk",
                *(
                    json.dumps({"group": groups[0], "verdict": "harmless", "error": error})
                    for error in (None, text)
                ),
            ):
                publisher.send_now(f"oddwatch/007/{odd}/verdict/result", result)
            assert home.notification(4)["message"] == f"oddwatch says: {text}"
        home.shows(odd, **{"Last event": "unavailable"})
        home.tap(home.notification(1))
        assert "cannot be reached" in home.notification(5)["message"]
        assert len(home.ask("report")["notifications"]) == 6
        print("ok  the phone is told of a tap that was refused, or that found oddwatch away")


@contextmanager
def running(site):
    command = [sys.executable, "-m", "oddwatch.device.cli", "run", "--config", site]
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
    with home_assistant(folder / "third", broker) as home, Subscriber(broker.port) as subscriber:
        with announcing(broker, [CameraEntities("yard", True, True)], "pi"):
            home.use_blueprint(wait_for(lambda: home.entities().get("Last event"))["id"])
        with running(site) as process:
            wait_for(lambda: "ok" in subscriber.payloads("yard/health"), 300)
            home.shows(Anomaly="on", Health="ok", Armed="on", Sensitivity="1", Notice="No notice")
            assert set(home.entities()) == ALL - {"Learning"}
            wait_for(lambda: float(home.entities()["Score"]["state"]) >= 1)
            notification, first = home.notification(0), subscriber.events()[0]
            assert notification["picture"] == subscriber.received("yard/snapshot")[0].payload.hex()
            assert notification.pop("picture").startswith("ffd8")
            assert home.entities()["Last event"]["box"] == first["box"]
            print(f"ok  a real event shows, and the blueprint sends its picture with {notification}")

            home.tap(notification)
            given = wait_for(lambda: json.loads(subscriber.payloads("yard/verdicts")[-1])["latest"])
            assert (given[-1]["id"], given[-1]["verdict"]) == (first["group"], "harmless")
            print("ok  a tap on Harmless becomes a stored verdict")

            home.set("Sensitivity", "set_value", value=1.5)
            home.set("Armed", "turn_off")
            home.shows(Armed="off", Sensitivity="1.5", Anomaly="off")
            print("ok  commands are obeyed")
            process.kill()
            home.shows(**dict.fromkeys(ALL - {"Learning"}, "unavailable"))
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
        check_blueprint(folder, broker)
        check_service(folder, broker)


main()
