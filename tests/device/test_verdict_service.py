"""Verdicts on a running camera, with a real broker and RTSP server."""

import json

import pytest

from oddwatch.device.demo.street import ROAD_Y, Street, car, cyclist, eastward, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.live import camera, service
from oddwatch.edge import Pipeline
from tests.device.sites import HastyCamera, in_thread, open_store, until, write_site
from tests.device.test_verdicts import Camera
from tests.servers import Subscriber, free_port, wait_for

SET = "oddwatch/pi/{}/verdict/set"


@pytest.fixture
def yard(tmp_path, mediamtx, street_model):
    """The keys of a camera that sees a cyclist on the pavement and a car on the road, by turns."""
    actors = cyclist(westward(margin=18), start_s=1), car(eastward(ROAD_Y, margin=38), start_s=10)
    video = tmp_path / "turns.mp4"
    write_video(video, Street(18, actors).pictures(), 10, keyframe_interval_s=1, options={"bf": "0"})
    with HastyCamera(video, mediamtx.url):
        yield {"model": street_model, "source": mediamtx.url, "online": False}


def ended(subscriber):
    """The incidents that ran their course, as what they were about and their id."""
    ends = [event for event in subscriber.events() if event["type"] == "end" and not event["interrupted"]]
    return [("car" if end["box"][3] > 0.78 * end["frame_size"][1] else "cyclist", end["id"]) for end in ends]


def next_two(subscriber):
    before = len(ended(subscriber))
    wait_for(lambda: len(ended(subscriber)) >= before + 2)
    return ended(subscriber)[before : before + 2]


def send(subscriber, name, **command):
    """Return the result."""
    before = len(subscriber.payloads("result"))
    subscriber.publish(SET.format(name), json.dumps(command))
    return json.loads(wait_for(lambda: subscriber.payloads("result")[before:])[0])


def test_harmless_quietens_its_like_alone_across_a_restart_until_undone(yard, mosquitto, tmp_path, oddwatch):
    site = write_site(tmp_path, {"yard": yard | {"commands": True}}, mosquitto.url)
    with Subscriber(mosquitto.port) as subscriber:
        with in_thread(site):
            # The first cyclist may be half way when the camera starts.
            wait_for(lambda: [what for what, _ in ended(subscriber)[-2:]] == ["car", "cyclist"])
            identity = ended(subscriber)[-1][1]
            assert "yard has taken it" in oddwatch("verdict", identity[:8], "harmless", "--config", site)
            assert [what for what, _ in next_two(subscriber)] == ["car", "car"]
        with in_thread(site):
            assert [what for what, _ in next_two(subscriber)] == ["car", "car"]
            assert json.loads(subscriber.payloads("verdicts")[-1])["latest"][0]["id"] == identity
            assert send(subscriber, "yard", id=identity, verdict=None)["error"] is None
            wait_for(lambda: ended(subscriber)[-1][0] == "cyclist" or len(ended(subscriber)) > 12)
            assert ended(subscriber)[-1][0] == "cyclist"
    assert json.loads(subscriber.payloads("verdicts")[-1]) == {"count": 0, "latest": []}
    assert not any("trace" in event for event in subscriber.events())


def test_the_broker_gives_verdicts_only_where_commands_are_on(mosquitto, tmp_path, street_model, caplog):
    with open_store(tmp_path / "state") as store:
        own, other = Camera(store).incident(), Camera(store, "gate").incident()
    gate = {"model": street_model, "source": f"rtsp://127.0.0.1:{free_port()}/away"}
    site = write_site(tmp_path, {"yard": gate | {"commands": True}, "gate": gate}, mosquitto.url)
    with Subscriber(mosquitto.port) as subscriber:
        subscriber.publish(SET.format("yard"), json.dumps({"id": own, "verdict": "real"}), retain=True)
        with in_thread(site):
            until(subscriber, "status", "online")
            subscriber.publish(SET.format("gate"), json.dumps({"id": other, "verdict": "real"}))
            bad = [[own], {"id": own}, {"id": 7, "verdict": None}, {"id": own, "verdict": ["real"]}]
            for payload in b"\xff", "[" * 9999, '{"id": "\\ud800", "verdict": null}', *map(json.dumps, bad):
                subscriber.publish(SET.format("yard"), payload)
            assert "No incident" in send(subscriber, "yard", id=other, verdict="real")["error"]
            assert (len(subscriber.payloads("result")), len(subscriber.payloads("verdicts"))) == (1, 1)
            assert caplog.text.count("Ignored a command") == 8
            result = send(subscriber, "yard", id=own, verdict="harmless")
            assert result == {"id": own, "verdict": "harmless", "error": None}
        with Subscriber(mosquitto.port) as latecomer:
            listed = json.loads(wait_for(lambda: latecomer.payloads("yard/verdicts"))[0])
        entry = {"id": own, "verdict": "harmless", "start_time": 1e9 + 1, "kind": "motion", "reason": "fast"}
        assert listed == {"count": 1, "latest": [entry]}
        assert not subscriber.payloads("gate/verdicts")
        with in_thread(write_site(tmp_path, {"yard": gate}, mosquitto.url)):
            until(subscriber, "yard/verdicts", "")


def test_the_pipeline_that_follows_a_failure_has_the_verdicts(yard, tmp_path, monkeypatch):
    with open_store(tmp_path / "state") as store:
        (earlier := Camera(store)).verdicts.give(earlier.incident(), "real")
    taught = []

    def failing(pipeline, *_):
        taught.append([example.verdict for example in pipeline.examples])
        raise RuntimeError

    monkeypatch.setattr(Pipeline, "step", failing)
    monkeypatch.setattr(camera, "RESTART_S", 0.01)
    monkeypatch.setattr(service, "warm_up", lambda *_: None)
    with in_thread(write_site(tmp_path, {"yard": yard})):
        wait_for(lambda: len(taught) >= 2)
    assert taught[:2] == [["real"], ["real"]]
