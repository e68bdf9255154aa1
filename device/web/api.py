"""The JSON interface for scripts. `docs/web.md` describes it."""

from typing import Any

from flask import Blueprint, abort, request, url_for
from flask.typing import ResponseReturnValue

from oddwatch.device.messages import Message
from oddwatch.device.store.search import Filter, Search
from oddwatch.device.web import queries
from oddwatch.device.web.running import running
from oddwatch.edge.errors import InputError

blueprint = Blueprint("api", __name__, url_prefix="/api")

USUAL_LIMIT, MOST_LIMIT = 50, 500


@blueprint.get("/cameras")
def cameras() -> list[dict[str, Any]]:
    """Each camera's health, progress of learning, model and stats."""
    service, listed = running(), []
    for name, camera in service.cameras.items():
        stats = camera.stats(service.outbox)
        state = {"health": stats.health, "notice": camera.notice, "learned": stats.learned}
        listed.append({"camera": name, **state, "model": stats.model, "stats": stats._asdict()})
    return listed


@blueprint.get("/events")
def events() -> ResponseReturnValue:
    """Incidents, newest first. A `Link` header leads to the next page, if there is one."""
    queries.refuse_unknown(*Filter._fields, "limit", "before")
    wanted, limit = queries.read_filter(), queries.read_count("limit", MOST_LIMIT) or USUAL_LIMIT
    before = queries.incident(request.args["before"]).number if request.args.get("before") else None
    with queries.reading_store():
        found = Search(running().verdicts, wanted).incidents(limit + 1, before)
    if len(found) <= limit:
        return found
    onward: dict[str, Any] = request.args.to_dict() | {"before": found[limit - 1]["id"]}
    return found[:limit], {"Link": f'<{url_for("api.events", **onward)}>; rel="next"'}


@blueprint.get("/events/<identity>")
def event(identity: str) -> Message:
    """One incident."""
    identity = queries.incident(identity).id
    with queries.reading_store():
        return running().verdicts.matching(identity)[0]


@blueprint.post("/events/<identity>/verdict")
def verdict(identity: str) -> Message:
    """Give or undo the verdict on one incident, and return that once the camera goes by it."""
    verdicts, given = running().verdicts, queries.read_verdict()
    # A verdict outlasts its incident, and can still be undone then.
    whole = identity.lower() if verdicts.on(identity.lower()) else queries.incident(identity).id
    try:
        return verdicts.give(whole, given).incident
    except InputError as error:
        abort(409, str(error))


@blueprint.post("/groups/<identity>/verdict")
def group_verdict(identity: str) -> list[Message]:
    """The same for all the incidents of a group."""
    given = queries.read_verdict()
    try:
        incidents = running().verdicts.give_to_group(identity.lower(), given)
    except InputError as error:
        abort(409, str(error))
    return incidents or abort(404, "No stored incident has that group: give all its 16 hex digits.")
