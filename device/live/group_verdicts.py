"""One verdict for a whole happening, including the incidents that it has yet to raise."""

import json
import math
import time

from oddwatch.device.store.file import Incident
from oddwatch.device.store.verdicts import Verdicts, check_id, check_one
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Verdict

MOST_INCIDENTS = 100
"""Only so many of a group's first incidents get its verdict. A delivery has about five."""
FOLLOW_S = 300.0
"""For how long later incidents get it too. At a busy spot, a group can go on into something else."""


class GroupVerdicts:
    """Gives verdicts on one camera's groups. One thread at a time may call `give` and `extend`."""

    def __init__(self, verdicts: Verdicts, camera: str) -> None:
        self._verdicts, self._camera = verdicts, camera
        self._following: dict[str, float] = {}
        """By group, the monotonic time until which later incidents get its verdict."""

    def give(self, id_start: str, verdict: Verdict | None) -> tuple[list[str], str | None]:
        """Give or undo a verdict on each incident in the group of the one with this id.

        Return the ids of those that took it, and why the first that did not was refused.
        """
        try:
            group, members = self._members(id_start)
        except InputError as error:
            return [], str(error)
        now = time.monotonic()
        self._following = {each: until for each, until in self._following.items() if now < until}
        self._following[group] = now + FOLLOW_S
        return self._give_each(members, verdict)

    def follows(self, group: str) -> bool:
        """Whether `extend` is due for an incident that has joined the group. Any thread may ask."""
        return time.monotonic() < self._following.get(group, -math.inf)

    def extend(self, group: str, identity: str) -> str | None:
        """Give an incident the verdict that its group's first has now, or return why that was refused."""
        first = self._verdicts.on(group)
        if first is None or self._verdicts.on(identity):
            return None
        try:
            _, members = self._members(group)
        except InputError as error:
            return str(error)
        return self._give_each([identity] if identity in members else [], first.verdict)[1]

    def _members(self, id_start: str) -> tuple[str, list[str]]:
        found = [
            each for each in self._verdicts.matching(check_id(id_start)) if each["camera"] == self._camera
        ]
        check_one(id_start, len(found))
        group, store = str(found[0].get("group", found[0]["id"])), self._verdicts.store
        first = store.select(Incident, "WHERE id = ?", group)
        clause = "WHERE number >= ? AND camera = ? AND instr(message, ?) ORDER BY number LIMIT ?"
        since = first[0].number if first else 0
        rows = store.select(Incident, clause, since, self._camera, json.dumps(group), MOST_INCIDENTS)
        # An incident with a verdict outlasts the history.
        judged = [each["id"] for each in self._verdicts.given(self._camera) if each.get("group") == group]
        return group, list(dict.fromkeys([*(row.id for row in rows), *judged])) or [found[0]["id"]]

    def _give_each(self, identities: list[str], verdict: Verdict | None) -> tuple[list[str], str | None]:
        taken, refusal = [], None
        for identity in identities:
            try:
                self._verdicts.give(identity, verdict, self._camera)
                taken.append(identity)
            except InputError as error:
                refusal = refusal or str(error)
        return taken, refusal
