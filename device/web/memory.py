"""Giving back the memory that requests have used, once nobody is looking."""

import ctypes
import gc
import math
import time

IDLE_S = 5.0
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""Options of `mallopt`."""
_SPARE_BYTES, _HEAP_BYTES = 1 << 18, 32 << 20


class IdleMemory:
    """The C library keeps what each of the server's threads has freed, unless it is asked to let go."""

    def __init__(self) -> None:
        self._due_at = math.inf
        self._libc = libc if hasattr(libc := ctypes.CDLL(None), "malloc_trim") else None  # Only glibc has it.
        if self._libc:
            # `malloc_trim` cannot reach the end of a thread's heap, where tens of MB may otherwise stay.
            self._libc.mallopt(_TRIM_THRESHOLD, _SPARE_BYTES)
            # That stops this limit from rising by itself, and a frame would be mapped anew each time.
            self._libc.mallopt(_MMAP_THRESHOLD, _HEAP_BYTES)

    def note_request(self) -> None:
        """Any thread may call this."""
        self._due_at = time.monotonic() + IDLE_S

    def release_if_due(self) -> None:
        """Act once after each spell of requests."""
        if time.monotonic() < self._due_at:
            return
        self._due_at = math.inf
        gc.collect()
        if self._libc:
            self._libc.malloc_trim(0)
