"""The package's log on stderr. Code just logs; repeats are left out here, and nowhere else.

A record's `extra` may hold:

- `once`: show this text only the first time, as training reads each file repeatedly;
- `about`: count it apart from other records of the same line of code, in place of its camera;
- `incomplete`: the result lacks part of the input, so the exit status is 1.
"""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

BURST, WINDOW_S = 5, 600.0
"""A long-running command shows this many lines of a kind in this time."""


class Throttle(logging.Filter):
    """Leaves out repeats. While `sparing`, it also limits each kind of line, and names the line's camera."""

    def __init__(self) -> None:
        super().__init__()
        self.sparing = False
        self._lock = threading.Lock()
        self._shown: set[str] = set()
        self._windows: dict[tuple[str, str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        thread = record.threadName or ""
        camera = f"{thread.removeprefix('camera ')}: " if thread.startswith("camera ") else ""
        text = camera + record.getMessage().removeprefix(camera)
        with self._lock:
            if getattr(record, "once", False):
                if text in self._shown:
                    return False
                self._shown.add(text)
            if not self.sparing:
                return True
            note = self._count((getattr(record, "about", camera), record.pathname, record.lineno))
        record.msg, record.args = text + (note or ""), ()
        return note is not None

    def _count(self, kind: tuple[str, str, int]) -> str | None:
        """What to add to the next line of `kind`, or None to leave it out."""
        now = time.monotonic()
        since, count = self._windows.get(kind, (now, 0))
        if now - since >= WINDOW_S:
            self._windows[kind] = now, 1
            return f" ({count - BURST} such lines were left out.)" if count > BURST else ""
        self._windows[kind] = since, count + 1
        if count + 1 == BURST:
            return " (More such lines are left out for a while.)"
        return "" if count < BURST else None


class Stderr(logging.Handler):
    """Prints the records that its `throttle` passes."""

    def __init__(self) -> None:
        super().__init__()
        self.incomplete = False
        """Whether a record, shown or not, said that the result lacks part of the input."""
        self.throttle = Throttle()
        self.addFilter(self.throttle)

    def handle(self, record: logging.LogRecord) -> bool:
        self.incomplete |= getattr(record, "incomplete", False)
        return super().handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is looked up each time, since a progress bar replaces it to keep lines above itself.
        print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def show_logs() -> Iterator[Stderr]:
    """Send the package's log to stderr."""
    log, handler = logging.getLogger("oddwatch"), Stderr()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)


@contextmanager
def sparing_logs() -> Iterator[None]:
    """Within `show_logs`, keep a fault that repeats for months from filling the disk."""
    throttles = [each.throttle for each in logging.getLogger("oddwatch").handlers if isinstance(each, Stderr)]
    for throttle in throttles:
        throttle.sparing = True
    try:
        yield
    finally:
        for throttle in throttles:
            throttle.sparing = False
