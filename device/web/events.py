"""The Events page: a card for each group, by day. An open page asks for what has changed."""

import secrets
import time
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from oddwatch.device.live.media import Clip
from oddwatch.device.live.media_files import USUAL
from oddwatch.device.messages import Message
from oddwatch.device.store.search import Filter, Group, Search
from oddwatch.device.web import queries
from oddwatch.device.web.incident_media import shows_pictures
from oddwatch.device.web.running import running

blueprint = Blueprint("events", __name__)

CARDS = 20
"""On one page."""
_PARAMETERS = "camera", "kind", "verdict", "group", "day", "before"
_PROCESS = secrets.token_hex(4)


class Part(NamedTuple):
    """What is shown of an incident."""

    incident: Message
    start: datetime
    picture: Path | None
    clip: Clip | None


class Card(NamedTuple):
    """What is shown of a group."""

    group: Group
    parts: list[Part]
    lead: Part
    """The one that is shown large: the first that has a picture."""
    start: datetime
    length_s: float | None
    """None while it goes on."""
    hidden: bool
    has_usual: bool


@blueprint.get("/events")
def page() -> str:
    """The first cards come with the page."""
    names = {name: name for name in [*running().cameras, request.args.get("camera")] if name}
    choices = {"cameras": names, "kinds": queries.KINDS, "verdicts": queries.VERDICTS}
    return render_template("events.html", title="Events", **choices, **_cards())


@blueprint.get("/api/cards")
def changes() -> ResponseReturnValue:
    """The page's cards again, unless nothing has changed since the version that it has `seen`."""
    if request.args.get("seen") == _version():
        return "", 204
    return render_template("event_cards.html", kinds=queries.KINDS, **_cards())


def _version() -> str:
    service = running()
    armed = "".join(str(int(shows_pictures(name))) for name in service.cameras)
    counts = service.store.incident_changes, service.media.changes
    return "-".join(map(str, [_PROCESS, date.today().toordinal(), armed, *counts]))


def _cards() -> dict[str, Any]:
    running().media.wait_for_index()
    version, before = _version(), queries.read_count("before", 10**17)
    with queries.reading_store():
        groups = Search(running().verdicts, _filter()).groups(CARDS + 1, before)
    asked = {name: request.args[name] for name in _PARAMETERS if request.args.get(name)}
    filters = {name: value for name, value in asked.items() if name != "before"}
    older = urlencode(filters | {"before": groups[-2].number}) if len(groups) > CARDS else None
    return {
        "cards": [_card(group) for group in groups[:CARDS] if group.members],
        "version": version,
        "asked": asked,
        "older": older and f"./events?{older}",
        "newest": f"./events?{urlencode(filters)}" if before else None,
        "disarmed": [name for name in running().cameras if not shows_pictures(name)],
        "day_name": _day_name,
    }


def _filter() -> Filter:
    wanted = queries.read_filter()
    if not request.args.get("day"):
        return wanted
    try:
        day = date.fromisoformat(request.args["day"])
        since, until = (time.mktime((day + timedelta(days)).timetuple()) for days in (0, 1))
    except (ValueError, OverflowError):
        abort(400, "day is a date such as 2027-01-02.")
    return wanted._replace(since=since, until=until)


def _card(group: Group) -> Card:
    members = group.members
    start_s, ends = min(each["start_time"] for each in members), [each["end_time"] for each in members]
    hidden = not shows_pictures(members[0]["camera"])
    parts = [_part(each, hidden) for each in members]
    lead = next((part for part in parts if part.picture), parts[0])
    has_usual = not hidden and bool(running().media.find(lead.incident["id"], USUAL))
    start, length_s = datetime.fromtimestamp(start_s), None if None in ends else max(ends) - start_s
    return Card(group, parts, lead, start, length_s, hidden, has_usual)


def _part(incident: Message, hidden: bool) -> Part:
    media, identity, start = running().media, incident["id"], datetime.fromtimestamp(incident["start_time"])
    if hidden:
        return Part(incident, start, None, None)
    return Part(incident, start, media.find_picture(identity), media.find_clip(identity))


def _day_name(day: date) -> str:
    name = {0: "Today, ", 1: "Yesterday, "}.get((date.today() - day).days, "")
    return f"{name}{day:%A} {day.day} {day:%B %Y}"
