"""The command that gives, undoes and lists verdicts."""

import json
import logging
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oddwatch.edge.errors import InputError

if TYPE_CHECKING:
    from oddwatch.device.live.verdict_socket import Method
    from oddwatch.device.messages import Message

log = logging.getLogger(__name__)

_RECENT, _MOST_RECENT = 20, 1000
_EFFECTS = {
    "harmless": "its like, at that place, raises no event",
    "real": "its like is never learned as normal",
    "undo": "its like is judged as if there had been no verdict",
}


def verdict(
    context: typer.Context,
    identity: Annotated[
        str | None, typer.Argument(metavar="ID", help="An incident's id, or its first few digits.")
    ] = None,
    choice: Annotated[
        Literal["harmless", "real", "undo"] | None,
        typer.Argument(metavar="VERDICT", help="What it turned out to be."),
    ] = None,
    recent: Annotated[
        bool, typer.Option("--recent", help=f"List the latest {_RECENT} incidents, with their ids.")
    ] = False,
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=_MOST_RECENT, help="How many to list.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The state folder. By default, all default ones.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="SITE.toml", help="Use this site's state folder.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each incident.")] = False,
) -> None:
    """Tell a camera that an incident was harmless or real. Without an ID, list the verdicts.

    Example: oddwatch verdict 0f8c1d2e harmless
    """
    if identity is not None and choice is None:
        context.fail("Give an incident's ID and then harmless, real or undo.")
    if identity is not None and (recent or count):
        context.fail("--recent and --count are for lists: leave them out, or the ID.")

    from oddwatch.device.live.state_folders import find_folders

    folders = find_folders(state, config)
    if identity is not None and choice is not None:
        _give(folders, identity, choice, as_json)
    elif recent:
        _list(folders, count or _RECENT, as_json, "No incidents yet.", "recent", count or _RECENT)
    else:
        _list(
            folders, count, as_json, "No verdicts yet. `oddwatch verdict --recent` lists incidents.", "given"
        )


def _give(folders: list[Path], identity: str, choice: str, as_json: bool) -> None:
    from oddwatch.device.live.verdict_socket import ask
    from oddwatch.device.store.verdicts import check_id, check_one

    found, failures = _gather(folders, "matching", check_id(identity))
    if failures and not found:
        raise failures[0]
    check_one(identity, len(found))
    folder, match = found[0]
    incident, earlier, in_force = ask(folder, "give", match["id"], None if choice == "undo" else choice)
    if as_json:
        print(json.dumps(incident))
        return
    _print_table([incident])
    if choice == "undo" and not earlier:
        print("It had no verdict, so nothing has changed.")
    elif in_force:
        print(f"{incident['camera']} has taken it: from now on {_EFFECTS[choice]}.")
    else:
        print(f"Stored, as {incident['camera']} is not running. From its next start {_EFFECTS[choice]}.")


def _list(
    folders: list[Path], count: int | None, as_json: bool, if_none: str, method: "Method", *arguments: object
) -> None:
    found, failures = _gather(folders, method, *arguments)
    if len(failures) == len(folders):
        raise failures[0]
    for failure in failures:
        log.warning("%s", failure, extra={"incomplete": True})
    incidents = sorted((incident for _, incident in found), key=lambda each: -each["start_time"])[:count]
    if as_json:
        for incident in incidents:
            print(json.dumps(incident))
    elif incidents:
        _print_table(incidents)
    else:
        print(if_none)


def _gather(
    folders: list[Path], method: "Method", *arguments: object
) -> tuple[list[tuple[Path, "Message"]], list[InputError]]:
    """Ask every folder for incidents. One that fails does not keep the others from answering."""
    from oddwatch.device.live.verdict_socket import ask

    found, failures = [], []
    for folder in folders:
        try:
            found += [(folder, incident) for incident in ask(folder, method, *arguments)]
        except InputError as error:
            failures.append(error)
    return found, failures


def _print_table(incidents: list["Message"]) -> None:
    rows = [("id", "began", "camera", "kind", "verdict", "reason")]
    for each in incidents:
        began = f"{datetime.fromtimestamp(each['start_time']):%Y-%m-%d %H:%M:%S}"
        rows.append((each["id"], began, each["camera"], each["kind"], each["verdict"] or "-", each["reason"]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
