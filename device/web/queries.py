"""Reading what a request asks about incidents. Bad input is answered with its cause and remedy."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from flask import abort, request

from oddwatch.device.store.file import Incident
from oddwatch.device.store.search import NO_VERDICT, Filter
from oddwatch.device.store.verdicts import CHOICES
from oddwatch.device.web.running import running
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Verdict

KINDS = {
    "motion": "Movement",
    "trajectory": "Route",
    "presence": "Presence",
    "change": "Change",
    "action": "Action",
}
"""Each `kind` of event, and what the page calls it."""
VERDICTS = {NO_VERDICT: "Not marked", "harmless": "Harmless", "real": "Real"}
_ID = re.compile(r"[0-9a-f]{16}")


@contextmanager
def reading_store() -> Iterator[None]:
    """A disk that fails is no fault of the request."""
    try:
        yield
    except InputError as error:
        abort(503, str(error))


def incident(identity: str) -> Incident:
    """The stored incident with this whole id."""
    with reading_store():
        rows: list[Incident] = running().store.select(Incident, "WHERE id = ?", identity.lower())
    return rows[0] if rows else abort(404, "No stored incident has that id: give all its 16 hex digits.")


def refuse_unknown(*names: str) -> None:
    """A misspelt filter would otherwise let everything through."""
    for name, values in request.args.lists():
        if name not in names:
            abort(400, f"Unknown parameter {name[:40]!r}: choose from {', '.join(names)}.")
        if len(values) > 1:
            abort(400, f"{name} is given twice: give it once.")


def read_filter() -> Filter:
    """An empty value, as a form sends it, filters nothing."""
    group = request.args.get("group", "").lower() or None
    if group and not _ID.fullmatch(group):
        abort(400, "group is the 16 hex digits of an event's `group`.")
    camera, kind, verdict = (
        request.args.get("camera") or None,
        _choice("kind", KINDS),
        _choice("verdict", VERDICTS),
    )
    return Filter(camera, kind, verdict, group, _time("since"), _time("until"))


def read_count(name: str, most: int) -> int | None:
    """A whole number from 1 to `most`, if it is given."""
    if not (text := request.args.get(name)):
        return None
    if not re.fullmatch(r"[0-9]{1,18}", text) or not 1 <= int(text) <= most:
        abort(400, f"{name} is a whole number from 1 to {most}.")
    return int(text)


def read_verdict() -> Verdict | None:
    """The verdict in the body, whatever type that claims to have."""
    body = None
    with suppress(RecursionError):
        body = request.get_json(force=True, silent=True)
    if not isinstance(body, dict) or body.get("verdict", "") not in CHOICES:
        abort(400, 'Send the JSON {"verdict": "harmless"}, with "harmless", "real", or null to undo.')
    verdict: Verdict | None = body["verdict"]
    return verdict


def _choice(name: str, choices: Collection[str]) -> str | None:
    value = request.args.get(name) or None
    if value and value not in choices:
        abort(400, f"{name} is one of {', '.join(choices)}.")
    return value


def _time(name: str) -> float | None:
    if not (text := request.args.get(name)):
        return None
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)):
            return seconds
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(text).timestamp()
    abort(400, f"{name} is a Unix time, or a date and time such as 2027-01-02T09:30. Write a + as %2B.")
