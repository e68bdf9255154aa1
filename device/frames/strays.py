"""Puts back timestamps that leave the stream's timeline for a frame or two."""

from typing import Generic, TypeVar

Item = TypeVar("Item")

_LONGEST_RUN = 2
"""More stamps than this on another timeline are a gap, or a clock that was set."""
_JUMP_STEPS = 3.5
_LONE_FIRST_S = 60.0
"""A first stamp so long before a steady stream is a stray, and no gap."""


class Strays(Generic[Item]):
    """Holds an item whose stamp jumps until the next two show whether the stream follows it.

    Stamps may be out of order by `slack_s`, as those of packets with B-frames are.
    """

    def __init__(self, tick_s: float, interval_s: float, slack_s: float = 0.0) -> None:
        tick_s = tick_s or 1.0
        self._interval, self._slack = interval_s / tick_s, slack_s / tick_s
        self._lone_first = _LONE_FIRST_S / tick_s
        self._last: int | None = None
        self._step = self._usual_step = 0.0
        self._passed = self._shift = 0
        self._held: list[tuple[int, Item]] = []

    def push(self, ticks: int | None, item: Item) -> list[tuple[int | None, Item]]:
        """Return the items that are now settled, in order, each with its stamp."""
        if ticks is None:
            return [*self.flush(), (None, item)]
        if self._last is None or not (self._held or self._jumps(ticks - self._last)):
            return [self._pass(ticks, item)]
        if self._held and self._returns(self._last, self._held[0][0], ticks):
            held, self._held = self._held, []
            start, step = self._last, (ticks - self._last) / (len(held) + 1)
            settled = [self._pass(start + round(n * step), each) for n, (_, each) in enumerate(held, 1)]
            return [*settled, *self.push(ticks, item)]
        self._held.append((ticks, item))
        return self._follow() if len(self._held) > _LONGEST_RUN else []

    def flush(self) -> list[tuple[int | None, Item]]:
        """Return what is held, at the end of the stream."""
        settled = []
        while self._held:
            settled += self._follow()
        return settled

    def _jumps(self, step: int) -> bool:
        return not -self._slack <= step <= _JUMP_STEPS * max(self._interval, self._usual_step) + self._slack

    def _returns(self, last: int, stray: int, ticks: int) -> bool:
        return last - self._slack <= ticks and (stray < last or ticks < stray - self._slack)

    def _follow(self) -> list[tuple[int | None, Item]]:
        """Take the first held stamp as true, and judge the others against it."""
        (ticks, item), *rest = self._held
        self._held = []
        jump = ticks - (self._last or 0)
        if self._passed == 1 and jump > self._lone_first and rest and not self._jumps(rest[0][0] - ticks):
            self._shift = round(self._interval) - jump
        settled = [self._pass(ticks, item)]
        for later in rest:
            settled += self.push(*later)
        return settled

    def _pass(self, ticks: int, item: Item) -> tuple[int | None, Item]:
        step = 0 if self._last is None else ticks - self._last
        self._usual_step, self._step, self._last = min(step, self._step), step, ticks
        self._passed += 1
        return ticks + self._shift, item
