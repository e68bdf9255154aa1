"""Spreading clips over the cores, once that repays starting the workers."""

import logging
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed

from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import Recording
from oddwatch.edge.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_BIG_BYTES = 8_000_000
_LONG_S = 600.0
_SERIAL_S = 5.0
_MAX_WORKERS = 8  # Each holds its own copy of Numba and the decoders.


class ClipMap:
    """A lazy, ordered `map`.

    Big or long footage goes to workers at once. Other work moves to them after `serial_s`.
    """

    def __init__(self, work: Sequence[VideoClip | Recording], serial_s: float = _SERIAL_S) -> None:
        self._workers = min(len(work), cpu_count(), _MAX_WORKERS)
        clips = [clip for each in work for clip in (each.clips if isinstance(each, Recording) else [each])]
        self._serial_s = 0.0 if self._workers > 1 and _is_big(clips) else serial_s

    def __call__(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        waiting = list(items)[::-1]
        while waiting and (self._serial_s > 0 or self._workers < 2 or len(waiting) < 2):
            started_s = time.monotonic()
            outcome = function(waiting.pop())
            self._serial_s -= time.monotonic() - started_s
            yield outcome
        if waiting:
            # Batches would leave a worker idle at the end, and hold results back.
            parallel = Parallel(self._workers, return_as="generator", batch_size=1)
            yield from spread(parallel, function, reversed(waiting))


def _is_big(clips: Sequence[VideoClip]) -> bool:
    """Looks at no more files than it takes to tell."""
    sizes = accumulate(clip.path.stat().st_size for clip in clips if clip.path.is_file())
    # A quiet camera packs hours into a small file.
    lengths_s = accumulate(clip.stated_length_s() for clip in clips)
    return any(size >= _BIG_BYTES for size in sizes) or any(sum_s >= _LONG_S for sum_s in lengths_s)


@contextmanager
def open_workers(parts: list[Recording], cluster: str | None) -> Iterator[tuple[list[Recording], Map]]:
    """The parts as the workers will find them, and a `map` over local cores or the Dask `cluster`."""
    if cluster is None:
        yield parts, ClipMap(parts)
        return
    try:
        from oddwatch.device.batch.cluster import cluster_parallel
    except ImportError:
        raise InputError("--cluster needs Dask: install it with `pip install 'oddwatch[cluster]'`.") from None
    parts = [
        replace(part, clips=[replace(clip, path=clip.path.absolute()) for clip in part.clips])
        for part in parts
    ]
    # A clip that has not been opened here may be unreadable everywhere, and is then only left out.
    opened = [
        clip
        for part in parts
        for clip in part.clips
        if clip.images or clip.known_length_s is not None or clip.if_unreadable == "raise"
    ]
    with cluster_parallel(cluster, opened) as parallel:
        yield parts, partial(spread, parallel)


def spread(
    parallel: Parallel, function: Callable[[Item], Outcome], items: Iterable[Item]
) -> Iterator[Outcome]:
    """Map over the workers of `parallel`, in order, and show here what they log."""
    with _ignoring_ctrl_c():
        results = parallel(delayed(_keeping_logs)(function, item) for item in items)
    try:
        for outcome, records in results:
            for record in records:
                logging.getLogger(record.name).handle(record)
            yield outcome
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the work that it drops.
            results.close()


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Workers inherit this as they start. They then print no traceback, and the main process ends them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _keeping_logs(function: Callable[[Item], Outcome], item: Item) -> tuple[Outcome, list[logging.LogRecord]]:
    """Run in a worker, and leave it to the main process to show what was logged."""
    log, handler = logging.getLogger("oddwatch"), BufferingHandler(sys.maxsize)
    thread = threading.get_ident()  # A cluster's worker runs several jobs at once.
    handler.addFilter(lambda record: record.thread == thread)
    log.addHandler(handler)
    try:
        return function(item), handler.buffer
    finally:
        log.removeHandler(handler)
