"""Ending a read that FFmpeg's own time-out would let go on for ever."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Watchdog:
    """The reader says when its next packet is due, and another thread checks. It has no thread of its own.

    FFmpeg's time-out is satisfied by a packet of any track, and does not apply to a USB camera at all.
    """

    def __init__(self) -> None:
        self.has_cut = False
        """Whether the present connection was cut."""
        self._lock = threading.Lock()
        self._cut: Callable[[], None] | None = None
        self._due_at = math.inf

    @property
    def is_guarding(self) -> bool:
        """Whether the present connection can be cut."""
        return self._cut is not None

    @contextmanager
    def guarding(self, cut: Callable[[], None]) -> Iterator[None]:
        """Guard one connection, whose reads `cut` makes fail."""
        with self._lock:
            self._cut, self._due_at = cut, math.inf
        try:
            yield
        finally:
            with self._lock:
                self._cut, self.has_cut = None, False

    def expect_within(self, limit_s: float) -> None:
        """Set when the next packet is due."""
        self._due_at = time.monotonic() + limit_s

    def check(self) -> None:
        """Cut the connection if its packet is overdue."""
        with self._lock:
            if time.monotonic() > self._due_at:
                self._cut_now()

    def cut(self) -> None:
        """Cut the connection, if there is one."""
        with self._lock:
            self._cut_now()

    def _cut_now(self) -> None:
        if self._cut:
            self.has_cut = True
            self._cut()
