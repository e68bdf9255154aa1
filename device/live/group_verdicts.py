"""One verdict for a whole happening, including the incidents that it has yet to raise."""

import math
import time

from oddwatch.device.store.verdicts import Verdicts, check_one
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Verdict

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

        Return the ids of those that took it, oldest first, or else why it was refused.
        """
        try:
            group = self._group_of(id_start)
            members = self._verdicts.give_to_group(group, verdict)
        except InputError as error:
            return [], str(error)
        now = time.monotonic()
        self._following = {each: until for each, until in self._following.items() if now < until}
        self._following[group] = now + FOLLOW_S
        return [each["id"] for each in reversed(members) if each["verdict"] == verdict], None

    def follows(self, group: str) -> bool:
        """Whether `extend` is due for an incident that has joined the group. Any thread may ask."""
        return time.monotonic() < self._following.get(group, -math.inf)

    def extend(self, group: str, identity: str) -> str | None:
        """Give an incident the verdict that its group's first has now, or return why that was refused."""
        first = self._verdicts.on(group)
        if first is None or self._verdicts.on(identity):
            return None
        try:
            self._verdicts.give(identity, first.verdict, self._camera)
        except InputError as error:
            return str(error)
        return None

    def _group_of(self, id_start: str) -> str:
        found = [each for each in self._verdicts.matching(id_start) if each["camera"] == self._camera]
        check_one(id_start, len(found))
        return str(found[0].get("group", found[0]["id"]))
