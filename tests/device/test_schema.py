import json
from dataclasses import replace
from importlib.resources import files

import pytest
from jsonschema import Draft202012Validator

from oddwatch.device.messages import Messages, to_json
from oddwatch.edge.results import Event

SCHEMA = json.loads(files("oddwatch.device").joinpath("event.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)
NEW = Event("new", 1, "trajectory", 1.2, 0.7, None, 1.8, 1.8, (1, 2, 3, 4), (640, 360))


def check(message):
    VALIDATOR.validate(message)
    assert set(SCHEMA["required"]) == set(message) - {"clip", "wall_time", "group", "objects"}
    assert message["group"] and message["objects"] == []


@pytest.mark.parametrize("options", [(), ("--start", "2026-03-14T09:30Z")])
def test_what_scan_prints_fits(oddwatch, street_model, street_clip, options):
    Draft202012Validator.check_schema(SCHEMA)
    lines = map(json.loads, oddwatch("scan", street_model, street_clip, *options).splitlines())
    events = [message for message in lines if message["type"] != "health"]
    assert {"new", "end"} <= {event["type"] for event in events}
    for event in events:
        check(event)
        assert event.get("wall_time") == (
            pytest.approx(1773480600 + event["time"], abs=1e-3) if options else None
        )


def test_optional_parts_and_an_interrupted_end_fit():
    messages = Messages("9b1f3c0a" * 8, device="pi", camera="yard")
    full = replace(NEW, zones=("gate",), action="walk", path=((1, 2), (3, 4)))
    for message in messages.event(full), messages.event(replace(full, type="update")), *messages.abandon():
        check(json.loads(to_json(message)))


@pytest.mark.parametrize("fault", [{"seq": "1"}, {"type": "end"}, {"box": [1, 2, 3]}, {"schema": 2}])
def test_a_wrong_message_does_not_fit(fault):
    assert not VALIDATOR.is_valid(Messages("0" * 64).event(NEW) | fault)
