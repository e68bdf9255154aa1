"""The site file's keys for Frigate, through a whole `run`."""

import json

import pytest

from oddwatch.device.demo.street import Street, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.live.config import read_site
from oddwatch.edge.errors import InputError
from tests.device.sites import HastyCamera, in_thread, write_site
from tests.device.test_frigate import tracked
from tests.servers import Subscriber, wait_for


def test_only_the_notification_waits_for_a_person(tmp_path, mosquitto, mediamtx, street_model):
    street, video = Street(12, (cyclist(westward(margin=18), start_s=2),)), tmp_path / "a.mp4"
    write_video(video, street.pictures(), 10, keyframe_interval_s=1, options={"bf": "0"})
    keys = {"model": street_model, "source": mediamtx.url, "online": False, "send_snapshots": True}
    frigate = {"camera": "back", "topic_prefix": "nvr", "detect_size": [1280, 720], "notify_for": ["person"]}
    keys |= {f"frigate.{key}": value for key, value in frigate.items()}
    with Subscriber(mosquitto.port) as subscriber, HastyCamera(video, mediamtx.url):
        subscriber.publish("nvr/available", "online", retain=True)
        subscriber.publish("nvr/back/detect/state", "ON", retain=True)
        with in_thread(write_site(tmp_path, {"yard": keys}, mosquitto.url)):
            wait_for(lambda: any(event["type"] == "end" for event in subscriber.events()))
            assert subscriber.received("snapshot") and not subscriber.payloads("live")
            subscriber.publish(
                "nvr/events", tracked(box=[4 * edge for edge in subscriber.events()[-1]["box"]])
            )
            told = json.loads(wait_for(lambda: subscriber.payloads("live"))[0])
            assert told["objects"] == ["person"] and told["snapshot"]
            wait_for(lambda: subscriber.events()[-1]["objects"] == ["person"])


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("detect_size", "1280x720", r"frigate.detect_size: give the width"),
        ("detect_size", [1280, 0], r"frigate.detect_size: give the width"),
        ("topic_prefix", "a/#", "frigate.topic_prefix"),
        ("camera", "+", "frigate.camera"),
        ("notify_for", "person", "frigate.notify_for"),
        ("camera", "back", "frigate needs a broker"),
    ],
)
def test_a_bad_key_is_named(tmp_path, key, value, words):
    with pytest.raises(InputError, match=words):
        read_site(write_site(tmp_path, {"yard": {"source": "a.mp4", f"frigate.{key}": value}}))
