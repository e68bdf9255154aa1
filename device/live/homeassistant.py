"""Home Assistant's MQTT discovery: one device for each camera."""

import hashlib
import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

from oddwatch.device.delivery.mqtt import Publisher
from oddwatch.edge.bundle import EVENT_KINDS
from oddwatch.edge.results import Health
from oddwatch.edge.settings import LEAST_SENSITIVITY, MOST_SENSITIVITY

_Config = dict[str, Any]
_MOST_STATE_LETTERS = 255
"""Home Assistant takes no longer state."""


class CameraEntities(NamedTuple):
    """A camera, whether it accepts commands, whether it sends snapshots, and whether it learns."""

    name: str
    commands: bool = False
    snapshot: bool = False
    learns: bool = False


def announce(
    publisher: Publisher, device: str, cameras: Sequence[CameraEntities], prefix: str = "homeassistant"
) -> None:
    """Describe the cameras now, and send every retained value again whenever Home Assistant starts."""

    def on_status(payload: bytes, retained: bool, _topic: str) -> None:
        # A retained `online` comes on connecting, when everything has just been sent.
        if payload == b"online" and not retained:
            publisher.resend()

    for camera in cameras:
        topic = f"{prefix}/device/{device_id(device, camera.name)}/config"
        publisher.retain(topic, json.dumps(discovery(device, camera)))
    publisher.subscribe(f"{prefix}/status", on_status)


def device_id(device: str, camera: str) -> str:
    """An id in Home Assistant's alphabet. The hash parts names that differ only outside it."""
    digest = hashlib.sha256(json.dumps([device, camera]).encode()).hexdigest()[:12]
    words = re.findall(r"[a-z0-9]+", f"{device} {camera}".lower())
    return "_".join(["oddwatch", *words])[:64] + f"_{digest}"


def discovery(device: str, camera: CameraEntities) -> _Config:
    """The discovery message for one camera."""
    identity = device_id(device, camera.name)
    topics = f"oddwatch/{device}/{camera.name}"
    running = {"topic": f"oddwatch/{device}/status"}
    seeing = {"topic": f"{topics}/health", "value_template": "{{ 'online' if value == 'ok' else 'offline' }}"}
    offered = {
        "snapshot": camera.snapshot,
        "armed": camera.commands,
        "sensitivity": camera.commands,
        "learning": camera.learns,
    }
    components = {}
    for key, entity in _entities(topics).items():
        if offered.get(key, True):
            components[key] = {
                **entity,
                "unique_id": f"{identity}_{key}",
                "qos": 1,
                "availability": [running, seeing] if key in ("anomaly", "score") else [running],
                "availability_mode": "all",
            }
        else:
            # A bare platform removes the entity. Leaving it out would keep it.
            components[key] = {"platform": entity["platform"]}
    return {
        "device": {
            "identifiers": [identity],
            "name": camera.name,
            "manufacturer": "oddwatch",
            "model": f"Camera on {device}",
            "sw_version": version("oddwatch"),
        },
        "origin": {"name": "oddwatch", "sw_version": version("oddwatch")},
        "components": components,
    }


def _entities(topics: str) -> dict[str, _Config]:
    return {
        "anomaly": {
            "platform": "binary_sensor",
            "name": "Anomaly",
            "device_class": "motion",
            "state_topic": f"{topics}/state",
        },
        "health": {
            "platform": "sensor",
            "name": "Health",
            "icon": "mdi:cctv",
            "device_class": "enum",
            "options": get_args(Health),
            "entity_category": "diagnostic",
            "state_topic": f"{topics}/health",
        },
        "notice": {
            "platform": "sensor",
            "name": "Notice",
            "icon": "mdi:message-alert-outline",
            "entity_category": "diagnostic",
            "state_topic": f"{topics}/notice",
            "value_template": f"{{{{ value[:{_MOST_STATE_LETTERS}] or 'No notice' }}}}",
            "json_attributes_topic": f"{topics}/notice",
            "json_attributes_template": "{{ {'text': value} | to_json }}",
        },
        "learning": {
            "platform": "sensor",
            "name": "Learning",
            "icon": "mdi:school",
            "entity_category": "diagnostic",
            "unit_of_measurement": "%",
            "state_topic": f"{topics}/stats",
            "value_template": "{{ (100 * value_json.learned) | round | int }}",
        },
        "score": {
            "platform": "sensor",
            "name": "Score",
            "icon": "mdi:gauge",
            "state_class": "measurement",
            "suggested_display_precision": 2,
            "state_topic": f"{topics}/score",
            "value_template": "{{ value | float(None) }}",
        },
        "event": {
            "platform": "event",
            "name": "Last event",
            "event_types": EVENT_KINDS,
            "state_topic": f"{topics}/live",
        },
        "snapshot": {
            "platform": "image",
            "name": "Last snapshot",
            "content_type": "image/jpeg",
            "image_topic": f"{topics}/snapshot",
        },
        "armed": {
            "platform": "switch",
            "name": "Armed",
            "icon": "mdi:shield-home",
            "state_topic": f"{topics}/armed",
            "command_topic": f"{topics}/armed/set",
        },
        "sensitivity": {
            "platform": "number",
            "name": "Sensitivity",
            "icon": "mdi:tune",
            "entity_category": "config",
            "min": LEAST_SENSITIVITY,
            "max": MOST_SENSITIVITY,
            "step": 0.05,
            "state_topic": f"{topics}/sensitivity",
            "command_topic": f"{topics}/sensitivity/set",
        },
    }
