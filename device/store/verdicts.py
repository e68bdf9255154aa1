"""The owner's verdicts on incidents: giving, undoing and listing them, for every caller."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, get_args

from oddwatch.device.store.database import Store
from oddwatch.device.store.file import Incident, StoredTrace, StoredVerdict
from oddwatch.edge.errors import InputError
from oddwatch.edge.verdicts import Verdict

if TYPE_CHECKING:
    from oddwatch.device.messages import Message
    from oddwatch.edge.examples import Example

MAX_TRACES = 10_000
"""So many of the latest incidents, of all cameras together, keep their trace and can get a first verdict."""
MAX_VERDICTS = 2_000
"""For each camera. One more is refused, since dropping the oldest would change its events without a word."""
CHOICES = *get_args(Verdict), None
"""None undoes a verdict."""

_ID_START = re.compile(r"[0-9a-f]{1,16}")
_Change = tuple[StoredVerdict | None, StoredVerdict | None]
"""A verdict before and after."""


class Outcome(NamedTuple):
    """What came of giving or undoing a verdict."""

    incident: Message
    earlier: Verdict | None
    in_force: bool
    """Whether this process has the camera, which then goes by it from its next frame."""


class Verdicts:
    """One store's verdicts. Any thread may use it, and a process should have only one.

    Incidents are returned as their latest message with `verdict` added. An `id_start` is an id or a prefix.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._listeners: dict[str, list[Callable[[], None]]] = {}

    def listen(self, camera: str, listener: Callable[[], None]) -> None:
        """Call `listener` now, and whenever the camera's verdicts have changed."""
        self._listeners.setdefault(camera, []).append(listener)
        listener()

    def tell(self, camera: str) -> bool:
        """Call the camera's listeners, if any. They take its lock, so the store's must not be held."""
        listeners = list(self._listeners.get(camera, ()))
        for listener in listeners:
            listener()
        return bool(listeners)

    def give(self, id_start: str, verdict: Verdict | None, camera: str | None = None) -> Outcome:
        """Store a verdict, or undo one, and return once a running camera has taken that.

        With `camera`, other cameras' incidents are unknown. On InputError nothing has changed.
        """
        if verdict not in CHOICES:
            raise InputError('A verdict is "harmless", "real" or null.')
        with self.store.lock:
            found = self._find(id_start, camera)
            check_one(id_start, len(found))
            row, given = found[0], self.on(found[0].id)
            earlier = given.verdict if given else None
            self._give([row], verdict)
        return Outcome(_listed(row, verdict), earlier, self.tell(row.camera))

    def give_to_group(self, group: str, verdict: Verdict | None) -> list[Message]:
        """Like `give`, in one write, for a group's incidents. Return them, if any, newest first.

        Those that have no trace are left without a verdict, unless that is so for all of them.
        """
        with self.store.lock:
            # Only the latest can get a first verdict, and one more than fits is enough for a refusal.
            clause = "WHERE number IN (SELECT number FROM listing WHERE group_id = ? ORDER BY 1 DESC LIMIT ?)"
            latest = self.store.select(Incident, f"{clause} ORDER BY number", group, MAX_VERDICTS + 1)
            marked = [row for row in self._rows() if group in row.message and _group_of(row) == group]
            listed = {row.id for row in latest}
            rows = [*(row for row in marked if row.id not in listed), *latest]
            if not rows:
                return []
            self._give(rows, verdict)
        self.tell(rows[0].camera)
        return sorted(self._with_verdicts(rows), key=lambda message: message["start_time"])[::-1]

    def by_id(self) -> dict[str, Verdict]:
        """Every verdict, by its incident's id."""
        return {row.id: row.verdict for row in self._rows()}

    def given(self, camera: str | None = None) -> list[Message]:
        """The incidents that have a verdict, the one that got its first most recently first."""
        return list(self.each_given(camera))

    def each_given(self, camera: str | None = None) -> Iterator[Message]:
        """The same, one at a time. All at once can take megabytes."""
        return (_listed(row, row.verdict) for row in reversed(self._rows(camera)))

    def recent(self, count: int) -> list[Message]:
        """The latest incidents, newest first."""
        return self._with_verdicts(self.store.select(Incident, "ORDER BY number DESC LIMIT ?", count))

    def matching(self, id_start: str) -> list[Message]:
        """The incident that has this id, or none, or two of several."""
        return self._with_verdicts(self._find(id_start, None))

    def examples(self, camera: str) -> list[Example]:
        """What `Pipeline.teach` takes."""
        from oddwatch.edge.examples import Example, Trace

        return [
            Example(row.verdict, Trace.from_bytes(row.trace), json.loads(row.message)["start_time"])
            for row in self._rows(camera)
        ]

    def on(self, identity: str) -> StoredVerdict | None:
        """The verdict on the incident with this whole id."""
        return next((row for row in self._rows() if row.id == identity), None)

    def _rows(self, camera: str | None = None) -> list[StoredVerdict]:
        with self.store.lock:
            return [row for row in self.store.rows[StoredVerdict].values() if camera in (None, row.camera)]

    def _with_verdicts(self, rows: list[Incident | StoredVerdict]) -> list[Message]:
        verdicts = self.by_id()
        return [_listed(row, verdicts.get(row.id)) for row in rows]

    def _find(self, id_start: str, camera: str | None) -> list[Incident | StoredVerdict]:
        start = check_id(id_start)
        # Every id that starts so sorts before the same start followed by a "g".
        clause = "WHERE id >= ?1 AND id < ?1 || 'g' AND camera = coalesce(?2, camera) LIMIT 2"
        rows = [*self.store.select(Incident, clause, start, camera), *self._rows(camera)]
        return list({row.id: row for row in rows if row.id.startswith(start)}.values())[:2]

    def _give(self, incidents: list[Incident | StoredVerdict], verdict: Verdict | None) -> None:
        """Change the verdicts on some of one camera's incidents, all or none."""
        camera = incidents[0].camera
        given = {row.id: row for row in self._rows(camera)}
        marked = [given[row.id] for row in incidents if row.id in given]
        changes: list[_Change] = [(row, verdict and replace(row, verdict=verdict)) for row in marked]
        if verdict:
            firsts = self._firsts([row for row in incidents if row.id not in given], verdict)
            if not (marked or firsts):
                raise InputError(
                    f"Incident {incidents[0].id} has no trace to learn from, as it is from an earlier "
                    f"release, was damaged, or is not among the latest {MAX_TRACES:,}: "
                    "give the verdict on its next like."
                )
            if firsts and len(given) + len(firsts) > MAX_VERDICTS:
                raise InputError(
                    f"{camera} would pass {MAX_VERDICTS:,} verdicts, the most it can have: undo some."
                )
            changes += [(None, row) for row in firsts]
        if changes:
            self._save(changes)

    def _firsts(self, incidents: list[Incident | StoredVerdict], verdict: Verdict) -> list[StoredVerdict]:
        """New verdicts for those that have a trace."""
        by_number = {row.number: row for row in incidents}
        clause = "WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number"
        traces = self.store.select(StoredTrace, clause, json.dumps(list(by_number)))
        traced = [(by_number[trace.number], trace.content) for trace in traces]
        return [
            StoredVerdict(number, row.id, row.camera, verdict, row.message, trace)
            for number, (row, trace) in enumerate(traced, max(self.store.rows[StoredVerdict], default=0) + 1)
        ]

    def _save(self, changes: list[_Change]) -> None:
        for before, after in changes:
            self._change(before, after)
        if not self.store.flush():
            for before, after in changes:
                self._change(after, before)
            raise InputError(f"Cannot write {self.store.path}: check that the disk works and has room.")

    def _change(self, before: StoredVerdict | None, after: StoredVerdict | None) -> None:
        if after:
            self.store.add(after)
        elif before:
            self.store.remove(StoredVerdict, before.number)


def check_id(id_start: str) -> str:
    """Return it in lower case, if an id could start so."""
    if not _ID_START.fullmatch(id_start.lower()):
        raise InputError("That is no incident's id: give its 16 hex digits, or the first few of them.")
    return id_start.lower()


def check_one(id_start: str, matches: int) -> None:
    """Refuse an id that names no incident, or several."""
    if matches > 1:
        raise InputError(f"Several incidents' ids start with {id_start}: give more of its digits.")
    if not matches:
        raise InputError(f"No incident has the id {id_start}: `oddwatch verdict --recent` lists the latest.")


def _group_of(row: StoredVerdict) -> str:
    return str(json.loads(row.message).get("group", row.id))


def _listed(row: Incident | StoredVerdict, verdict: Verdict | None) -> Message:
    return {**json.loads(row.message), "verdict": verdict}
