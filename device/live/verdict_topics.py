"""A camera's verdicts on the broker, where its commands are on."""

import json
import logging
import threading
from contextlib import suppress
from functools import partial

from oddwatch.device.live.controls import Later, ignore, take_commands
from oddwatch.device.live.group_verdicts import GroupVerdicts
from oddwatch.device.live.outputs import MqttOutput
from oddwatch.device.live.setup import CameraSetup
from oddwatch.device.messages import Message, to_json
from oddwatch.device.store.verdicts import CHOICES, Verdicts, check_id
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
        self._groups, self._later = GroupVerdicts(verdicts, setup.name), later
        self._showing = threading.Lock()
        sent_key = f"{setup.name}/sent-verdicts"
        if setup.config.commands:
            verdicts.store.set({sent_key: True})
            verdicts.listen(setup.name, self._show)
            take_commands(output, "verdict", self._give, later)
            output.takes_verdicts, output.on_event = True, self._follow
        elif verdicts.store.get(sent_key):
            output.retain("verdicts", "")

    def _give(self, payload: bytes) -> None:
        prefix = self._output.prefix
        if (command := _parse(payload)) is None:
            return ignore(f"{prefix}/verdict/set", _WANTED)
        key, identity, verdict = command
        result: Message = {key: identity, "verdict": verdict, "error": None}
        if key == "group":
            result["ids"], result["error"] = self._groups.give(identity, verdict)
        else:
            try:
                self._verdicts.give(identity, verdict, self._camera)
            except InputError as error:
                result["error"] = str(error)
        if result["error"]:
            log.warning("Refused a verdict on %s/verdict/set. %s", prefix, result["error"])
        self._output.publisher.send_now(f"{prefix}/verdict/result", to_json(result))

    def _follow(self, message: Message) -> None:
        if message["type"] == "new" and self._groups.follows(message["group"]):
            self._later(partial(self._extend, message["group"], message["id"]))

    def _extend(self, group: str, identity: str) -> None:
        if refusal := self._groups.extend(group, identity):
            log.warning("Incident %s did not get its group's verdict. %s", identity, refusal)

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
