"""What needs no Home Assistant. `make test-homeassistant` runs the real one."""

import json
import re
from unittest.mock import Mock

from oddwatch.device.live.homeassistant import CameraEntities, announce, device_id, discovery


def test_names_stay_text_and_give_distinct_valid_ids():
    names = ["a b", "a_b", "A b", "a", "b", "двор", "庭", "{{ 1 }}", 'a"b', "x" * 64, "x" * 63 + "y"]
    ids = [device_id(device, camera) for device in names for camera in names]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9_]+", identity) for identity in ids)
    for name in names:
        config = discovery("pi", CameraEntities(name))
        assert config["device"]["name"] == name
        assert config["components"]["anomaly"]["state_topic"] == f"oddwatch/pi/{name}/state"


def test_ids_never_change():
    assert device_id("pi-1", "yard") == "oddwatch_pi_1_yard_db343d844360"


def test_commands_and_pictures_are_advertised_only_where_allowed():
    plain = json.dumps(discovery("pi", CameraEntities("yard", False, False)))
    assert "command_topic" not in plain
    assert "yard/snapshot" not in plain
    components = discovery("pi", CameraEntities("yard", True, False))["components"]
    assert components["armed"]["command_topic"] == "oddwatch/pi/yard/armed/set"
    assert components["snapshot"] == {"platform": "image"}


def test_everything_is_sent_again_when_home_assistant_starts():
    publisher = Mock()
    announce(publisher, "pi", [CameraEntities("yard"), CameraEntities("gate")], "site/ha")
    assert [call.args[0] for call in publisher.retain.call_args_list] == [
        f"site/ha/device/{device_id('pi', name)}/config" for name in ("yard", "gate")
    ]
    topic, handler = publisher.subscribe.call_args.args
    assert topic == "site/ha/status"
    for payload, retained in (b"offline", False), (b"\xff", False), (b"online", True):
        handler(payload, retained, topic)
    publisher.resend.assert_not_called()
    handler(b"online", False, topic)
    publisher.resend.assert_called_once()
