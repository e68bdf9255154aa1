"""A camera's verdicts on the broker, where its commands are on."""

import json
import logging
import threading
from contextlib import suppress

from oddwatch.device.live.controls import Later, ignore, take_commands
from oddwatch.device.live.outputs import MqttOutput
from oddwatch.device.live.setup import CameraSetup
from oddwatch.device.messages import Message, to_json
from oddwatch.device.store.verdicts import CHOICES, Verdicts, check_id, check_one
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Verdict

log = logging.getLogger(__name__)

LISTED = 20
"""How many of the latest verdicts the retained list holds."""
_FIELDS = "id", "verdict", "start_time", "kind", "reason"
_WANTED = 'JSON with an incident\'s "id" or "group", and a "verdict" of "harmless", "real" or null'


class VerdictTopics:
    """Takes `verdict/set`, answers on `verdict/result`, and keeps `verdicts` up to date."""

    def __init__(self, setup: CameraSetup, output: MqttOutput, verdicts: Verdicts, later: Later) -> None:
        self._camera, self._output, self._verdicts = setup.name, output, verdicts
        self._showing = threading.Lock()
        sent_key = f"{setup.name}/sent-verdicts"
        if setup.config.commands:
            verdicts.store.set({sent_key: True})
            verdicts.listen(setup.name, self._show)
            take_commands(output, "verdict", self._give, later)
            output.takes_verdicts = True
        elif verdicts.store.get(sent_key):
            output.retain("verdicts", "")

    def _give(self, payload: bytes) -> None:
        prefix = self._output.prefix
        if (command := _parse(payload)) is None:
            return ignore(f"{prefix}/verdict/set", _WANTED)
        key, identity, verdict = command
        result: Message = {key: identity, "verdict": verdict, "error": None}
        try:
            if key == "group":
                result["ids"] = self._give_to_group(identity, verdict)
            else:
                self._verdicts.give(identity, verdict, self._camera)
        except InputError as error:
            result |= {"error": str(error)} | ({"ids": []} if key == "group" else {})
        if result["error"]:
            log.warning("Refused a verdict on %s/verdict/set. %s", prefix, result["error"])
        self._output.publisher.send_now(f"{prefix}/verdict/result", to_json(result))

    def _give_to_group(self, id_start: str, verdict: Verdict | None) -> list[str]:
        """Return the ids that took it, oldest first. Later ones will not, as nobody has looked at them."""
        found = [each for each in self._verdicts.matching(id_start) if each["camera"] == self._camera]
        check_one(id_start, len(found))
        members = self._verdicts.give_to_group(str(found[0].get("group", found[0]["id"])), verdict)
        return [each["id"] for each in reversed(members) if each["verdict"] == verdict]

    def _show(self) -> None:
        with self._showing:  # Of two threads, the one with the older list must not publish last.
            given = self._verdicts.given(self._camera)
            latest = [{field: incident[field] for field in _FIELDS} for incident in given[:LISTED]]
            self._output.retain("verdicts", to_json({"count": len(given), "latest": latest}))


def _parse(payload: bytes) -> tuple[str, str, Verdict | None] | None:
    """The key that names the incident or group, its value, and the verdict."""
    with suppress(ValueError, RecursionError):
        match json.loads(payload):
            case {"id": str(identity), "verdict": verdict} if verdict in CHOICES:
                return "id", check_id(identity), verdict
            case {"group": str(group), "verdict": verdict} if verdict in CHOICES:
                return "group", check_id(group), verdict
    return None
