"""Finding stored incidents, newest first, without keeping the cameras from the store for long."""

import json
import sqlite3
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from oddwatch.device.messages import Message
from oddwatch.device.store.database import Store
from oddwatch.device.store.file import Incident
from oddwatch.device.store.verdicts import Verdicts

NO_VERDICT = "none"
STRIDE = 4000
"""So many incidents are searched in one turn at the store's lock: about a millisecond's work."""
MOST_MEMBERS = 12
"""Of a larger group, the first and the latest are read."""
_PAUSE_S = 1e-4  # A lock is not fair: without a pause, a camera that waits for it may not get it.

_CONDITIONS = {
    "camera": "camera = :camera",
    "kind": "kind = :kind",
    "group": "group_id = :group",
    "since": "start_time >= :since",
    "until": "start_time < :until",
}


class Filter(NamedTuple):
    """Which incidents are wanted. The times are Unix times, and are about an incident's start."""

    camera: str | None = None
    kind: str | None = None
    verdict: str | None = None
    """A verdict, or `NO_VERDICT`."""
    group: str | None = None
    since: float | None = None
    until: float | None = None


class Group(NamedTuple):
    """The incidents of one happening."""

    id: str
    number: int
    """Of its first incident that passed the filter, which gives its place in a list."""
    members: list[Message]
    """Oldest first, and at most `MOST_MEMBERS`."""
    size: int
    verdicts: dict[str, int]
    """How many of all its incidents have each verdict."""


class Search:
    """Serves one request: it goes by the verdicts as they were when it was made.

    Every method raises InputError if the disk fails.
    """

    def __init__(self, verdicts: Verdicts, wanted: Filter) -> None:
        self._store: Store = verdicts.store
        self._wanted, self._verdicts = wanted, verdicts.by_id()
        self._marked: dict[int, tuple[str, str]] = {}
        """The verdict and group of each incident that has one, by number."""
        identities = list(self._verdicts)
        for start in range(0, len(identities), STRIDE // 8):
            # One row for all, since each row that is fetched hands the interpreter's lock back and forth.
            ((found,),) = self._query(
                "SELECT json_group_array(json_array(number, id, group_id)) FROM incidents "
                "JOIN listing USING (number) WHERE id IN (SELECT value FROM json_each(:ids))",
                ids=json.dumps(identities[start : start + STRIDE // 8]),
            )
            self._marked |= {number: (self._verdicts[id], group) for number, id, group in json.loads(found)}
        tests = [test for name, test in _CONDITIONS.items() if getattr(wanted, name) is not None]
        if wanted.verdict:
            among = "NOT IN" if wanted.verdict == NO_VERDICT else "IN"
            tests.append(f"+number {among} (SELECT value FROM json_each(:marked))")
        self._test = " AND ".join(tests) or "1"
        marked = [n for n, (verdict, _) in self._marked.items() if wanted.verdict in (verdict, NO_VERDICT)]
        self._arguments = wanted._asdict() | {"marked": json.dumps(marked)}

    def incidents(self, count: int, before: int | None = None) -> list[Message]:
        """Up to `count` incidents that opened before the one with that number."""
        query = f"SELECT number FROM listing WHERE number BETWEEN :low AND :high AND {self._test}"
        return self._messages([number for (number,) in self._newest(query, count, before)])[::-1]

    def groups(self, count: int, before: int | None = None) -> list[Group]:
        """Up to `count` groups of which an incident passes the filter. One that grows keeps its place."""
        query = (
            "SELECT min(number), group_id FROM listing AS later NOT INDEXED "
            f"WHERE number BETWEEN :low AND :high AND {self._test} GROUP BY group_id HAVING NOT EXISTS "
            f"(SELECT 1 FROM listing WHERE group_id = later.group_id AND number < :low AND {self._test})"
        )
        return [self._group(identity, number) for number, identity in self._newest(query, count, before)]

    def _newest(self, query: str, count: int, before: int | None) -> list[Any]:
        rows: list[Any] = []
        for low, high in self._strides(before):
            limited = f"{query} ORDER BY 1 DESC LIMIT {count - len(rows)}"
            rows += self._query(limited, low=low, high=high, **self._arguments)
            if len(rows) == count:
                break
        return rows

    def _strides(self, before: int | None) -> Iterator[tuple[int, int]]:
        scope = "listing" if self._wanted.group is None else "listing WHERE group_id = :group"
        ends = f"SELECT (SELECT min(number) FROM {scope}), (SELECT max(number) FROM {scope})"
        ((first, high),) = self._query(ends, group=self._wanted.group)
        if first is None:
            return
        high = high if before is None else min(high, before - 1)
        # An incident that stays open can be far older than the rest, so each stride starts at a real one.
        below = "SELECT max(number) FROM listing WHERE number <= :high"
        while (high := self._query(below, high=high)[0][0] or 0) >= first:
            yield high - STRIDE + 1, high
            high -= STRIDE
            time.sleep(_PAUSE_S)

    def _group(self, identity: str, number: int) -> Group:
        members = "FROM listing WHERE group_id = :group"
        ((size, first, latest),) = self._query(
            f"SELECT count(*), min(number), (SELECT json_group_array(number) FROM "
            f"(SELECT number {members} ORDER BY number DESC LIMIT {MOST_MEMBERS - 1})) {members}",
            group=identity,
        )
        given = [verdict for verdict, group in self._marked.values() if group == identity]
        counts = {verdict: given.count(verdict) for verdict in sorted(set(given))}
        return Group(identity, number, self._messages([first, *json.loads(latest)]), size, counts)

    def _messages(self, numbers: list[int]) -> list[Message]:
        clause = "WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number"
        rows = self._store.select(Incident, clause, json.dumps(numbers))
        return [json.loads(row.message) | {"verdict": self._verdicts.get(row.id)} for row in rows]

    def _query(self, query: str, **arguments: object) -> list[Any]:
        return self._store.read(partial(_fetch, query, arguments))


def _fetch(query: str, arguments: dict[str, object], db: sqlite3.Connection) -> list[Any]:
    return db.execute(query, arguments).fetchall()
