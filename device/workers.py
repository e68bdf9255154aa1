"""Spreading clips over the cores, once that repays starting the workers."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from logging.handlers import BufferingHandler
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from oddwatch.device.footage import VideoClip

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_BIG_BYTES = 25_000_000
_PATIENCE_S = 15.0
_MAX_WORKERS = 8  # Each holds its own copy of Numba and the decoders.


class ClipMap:
    """A lazy, ordered `map`.

    Big footage goes to workers at once. A quiet camera packs hours into a small file, so work that has
    gone on for `patience_s` moves to them too.
    """

    def __init__(self, clips: Sequence[VideoClip], patience_s: float = _PATIENCE_S) -> None:
        self._workers = min(len(clips), cpu_count(), _MAX_WORKERS)
        size = sum(clip.path.stat().st_size for clip in clips if clip.path.is_file())
        self._patience_s = 0.0 if size >= _BIG_BYTES else patience_s

    def __call__(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        waiting = list(items)[::-1]
        while waiting and (self._patience_s > 0 or self._workers < 2 or len(waiting) < 2):
            started_s = time.monotonic()
            outcome = function(waiting.pop())
            self._patience_s -= time.monotonic() - started_s
            yield outcome
        if waiting:
            parallel = Parallel(self._workers, return_as="generator")
            jobs = (delayed(_keeping_logs)(function, item) for item in reversed(waiting))
            for outcome, records in parallel(jobs):
                for record in records:
                    logging.getLogger(record.name).handle(record)
                yield outcome


def _keeping_logs(function: Callable[[Item], Outcome], item: Item) -> tuple[Outcome, list[logging.LogRecord]]:
    """Run in a worker, and leave it to the main process to show what was logged."""
    log, handler = logging.getLogger("oddwatch"), BufferingHandler(sys.maxsize)
    log.addHandler(handler)
    try:
        return function(item), handler.buffer
    finally:
        log.removeHandler(handler)
