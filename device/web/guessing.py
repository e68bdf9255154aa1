"""Slowing down those who guess the password. A guess that comes too soon is refused, so nothing waits."""

import ipaddress
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

FREE_GUESSES, GUESS_S = 5, 12.0
"""An address has so many wrong guesses, and earns another after this long."""
SHARED_GUESSES, SHARED_GUESS_S = 30, 2.0
"""The same for all those together that have never given the right password."""
MOST_ADDRESSES = 1024


@dataclass
class _Allowance:
    """A token bucket, kept as the time at which it is full again."""

    most: int
    refill_s: float
    full_at: float = -math.inf

    def wait_s(self, now: float) -> float:
        return max(0.0, self.full_at - now - (self.most - 1) * self.refill_s)

    def spend(self, now: float) -> None:
        self.full_at = max(self.full_at, now) + self.refill_s


class TooSoonError(Exception):
    """The guess was not looked at."""

    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)


class Guesses:
    """Counts wrong passwords. Any thread may use it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._shared = _Allowance(SHARED_GUESSES, SHARED_GUESS_S)
        self._strangers: OrderedDict[str, _Allowance] = OrderedDict()
        self._known: OrderedDict[str, _Allowance] = OrderedDict()

    def check(self, address: str, is_right: Callable[[], bool]) -> bool:
        """Return what `is_right` says, or raise TooSoonError without asking it."""
        source = _source(address)
        with self._lock:
            now, known = self._clock(), source in self._known
            own = self._known.get(source) or self._strangers.get(source) or _Allowance(FREE_GUESSES, GUESS_S)
            allowances = [own] if known else [own, self._shared]
            if wait_s := max(allowance.wait_s(now) for allowance in allowances):
                raise TooSoonError(wait_s)
            right = is_right()
            for allowance in () if right else allowances:
                allowance.spend(now)
            table = self._known if right or known else self._strangers
            table[source] = own
            table.move_to_end(source)
            if len(table) > MOST_ADDRESSES:
                table.popitem(last=False)
            return right


def _source(address: str) -> str:
    """One machine can have any address in its IPv6 network."""
    if ":" not in address:
        return address
    parsed = ipaddress.IPv6Address(address)
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
