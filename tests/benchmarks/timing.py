"""What every benchmark shares: a row of the table, and a fair clock."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One line of the table."""

    what: str
    target: str
    measured: str
    met: bool = True


def ratio_row(what: str, ours_s: float, theirs_s: float, target: float | None) -> Row:
    """Say how many times faster than a peer oddwatch is. Without a target the ratio is only reported."""
    ratio = theirs_s / ours_s
    measured = f"{ratio:.2f}x ({ours_s * 1e6:,.1f} us against {theirs_s * 1e6:,.1f} us)"
    return Row(what, f"{target:g}x" if target else "reported", measured, ratio >= (target or 0))


def best_times(
    *calls: Callable[[], object],
    rounds: int = 40,
    burst_s: float = 0.002,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Return the least seconds that each call took.

    The calls take turns, so that a busy spell hits all alike. Short ones repeat for `burst_s` in each turn.
    """
    for call in calls:
        call()
    repeats = [max(1, int(burst_s / min(_time(call, 1, clock), _time(call, 1, clock)))) for call in calls]
    turns = [[_time(*pair, clock) for pair in zip(calls, repeats, strict=True)] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]


def _time(call: Callable[[], object], repeats: int, clock: Callable[[], float]) -> float:
    start = clock()
    for _ in range(repeats):
        call()
    return (clock() - start) / repeats
