import json
from dataclasses import replace

import numpy as np

from oddwatch.device.messages import Messages, to_json
from oddwatch.edge.results import Event

NEW = Event("new", 1, "motion", 1.2, 0.7, None, np.float32(1.8), 1.8, (np.int64(1), 2, 3, 4), (640, 360))
END = replace(NEW, type="end", time=4.0, end_time=3.7)


def test_the_message_has_every_field():
    messages = Messages("9b1f3c0a" * 8, device="pi", camera="yard")
    messages.resume(("5d1e77a0", 41), [])
    message = json.loads(to_json(messages.event(NEW, offset_s=1000)))
    assert len(message["id"]) == 16
    assert message.pop("id") == message.pop("group")
    assert message == json.loads(
        """{"schema": 1, "epoch": "5d1e77a0", "seq": 42, "type": "new", "kind": "motion", "device": "pi",
        "camera": "yard", "time": 1001.2, "start_time": 1000.7, "end_time": null, "score": 1.8,
        "top_score": 1.8, "box": [1, 2, 3, 4], "frame_size": [640, 360], "zones": [], "reason": "",
        "objects": [], "action": null, "path": null, "interrupted": false, "model": "9b1f3c0a"}"""
    )


def test_an_incident_keeps_its_id_and_duration_when_the_clock_jumps():
    messages = Messages("0" * 64)
    new, end = messages.event(NEW, offset_s=0), messages.event(END, offset_s=1.8e9)
    assert new["id"] == end["id"]
    assert (end["start_time"], end["end_time"]) == (0.7, 3.7)
    again = messages.event(NEW, offset_s=1.8e9, clip="b.mp4")
    assert again["id"] != new["id"]
    assert (again["seq"], again["clip"], again["time"]) == (3, "b.mp4", 1.8e9 + 1.2)


def test_a_group_is_named_by_its_first_incident_even_after_that_has_ended():
    messages = Messages("0" * 64)
    first, _ = messages.event(replace(NEW, group=1)), messages.event(replace(END, group=1))
    second, third = (messages.event(replace(NEW, incident=n, group=group)) for n, group in ((2, 1), (3, 3)))
    assert second["group"] == first["id"] != second["id"]
    assert third["group"] == third["id"]
    messages.change_pipeline(list(messages.abandon()))
    afresh = messages.event(replace(NEW, group=1), offset_s=60)
    assert afresh["group"] == afresh["id"]


def test_a_later_process_ends_what_was_left_open():
    first, second = Messages("0" * 64), Messages("1" * 64)
    first.event(NEW), first.event(END)
    new = first.event(replace(NEW, incident=2))
    second.resume((first.epoch, first.seq), [new])
    assert list(second.abandon()) == [new | {"seq": 4, "type": "end", "end_time": 1.2, "interrupted": True}]
    assert not list(second.abandon())
