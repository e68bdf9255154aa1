"""Home Assistant's core with its MQTT integration and nothing that looks for devices or calls out.

It runs in Home Assistant's own environment, as `host.py FOLDER PORT`, and answers JSON lines on stdin.
Its web server is not started.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components.image import async_get_image
from homeassistant.components.notify.const import NOTIFY_SERVICE_SCHEMA
from homeassistant.helpers import device_registry, entity_registry
from homeassistant.setup import async_setup_component

FOLDER, PORT = Path(sys.argv[1]), int(sys.argv[2])
complaints = []
notifications = []


class Complaints(logging.Handler):
    def emit(self, record):
        if record.name != "asyncio":  # It remarks on a slow machine.
            complaints.append(self.format(record))


def only_the_broker(event, arguments):
    if event in ("socket.connect", "socket.sendto") and arguments[1] != ("127.0.0.1", PORT):
        complaints.append(f"{event} {arguments[1]}")
        raise PermissionError("only the broker may be reached")


async def start():
    hass = core.HomeAssistant(str(FOLDER))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    assert await bootstrap.async_load_base_functionality(hass)
    hass.http = Mock()
    hass.config.components.add("http")
    (FOLDER / "configuration.yaml").touch()
    assert await async_setup_component(hass, "mqtt", {})
    if not hass.config_entries.async_entries("mqtt"):
        entry = config_entries.ConfigEntry(
            domain="mqtt",
            title="broker",
            data={"broker": "127.0.0.1", "port": PORT, "protocol": "5"},
            options={},
            source="user",
            version=2,
            minor_version=1,
            unique_id=None,
            discovery_keys={},
            subentries_data=None,
        )
        await hass.config_entries.async_add(entry)

    async def notify(call):
        """Like the phone's, it takes what any notify action takes, and fetches the picture at once."""
        found = dict(call.data)
        if address := found.get("data", {}).get("image"):
            entity = urlsplit(address).path.removeprefix("/api/image_proxy/")
            found["picture"] = (await async_get_image(hass, entity)).content.hex()
        notifications.append(found)

    hass.services.async_register("notify", "mobile_app_phone", notify, NOTIFY_SERVICE_SCHEMA)
    await hass.async_start()
    return hass


async def answer(hass, verb, *arguments):
    if verb == "call":
        await hass.services.async_call(*arguments, blocking=True)
    elif verb == "image":
        return (await async_get_image(hass, *arguments)).content.hex()
    elif verb == "automations":
        return await async_setup_component(hass, "automation", {"automation": list(arguments)})
    elif verb == "fire":
        hass.bus.async_fire(*arguments)
    elif verb == "report":
        return {"version": core.__version__, "complaints": complaints, "notifications": notifications}
    elif verb == "entities":
        devices, found = device_registry.async_get(hass), {}
        for entry in entity_registry.async_get(hass).entities.values():
            if entry.platform == "mqtt" and (state := hass.states.get(entry.entity_id)):
                camera = found.setdefault(devices.async_get(entry.device_id).name, {})
                camera[entry.original_name] = {
                    **state.attributes,
                    "id": entry.entity_id,
                    "state": state.state,
                }
        return found


async def main():
    logging.getLogger().addHandler(Complaints(logging.WARNING))
    sys.addaudithook(only_the_broker)
    hass = await start()
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await answer(hass, *json.loads(line)), default=str), flush=True)
    await hass.async_stop()


asyncio.run(main())
