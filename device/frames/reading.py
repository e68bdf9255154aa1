"""How far the current clip has been read, for a progress bar that otherwise counts whole clips."""

from collections.abc import Callable
from contextvars import ContextVar

on_share_read: ContextVar[Callable[[float], None]] = ContextVar("on_share_read", default=lambda _: None)
"""Called now and then with a share from 0 to 1."""
