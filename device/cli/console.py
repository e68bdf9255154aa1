"""What commands show: tables on stdout, and errors, logs and progress on stderr."""

import logging
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from oddwatch.device.frames.reading import on_share_read
from oddwatch.device.urls import looks_like_url

_OPTION_NAME = re.compile(r"^(--[\w-]+=|-\w)")
_BARE_ADDRESS = re.compile(r"\w+://[\w.-]*(:\d+)?/?")
LOG_BURST, LOG_WINDOW_S = 5, 600.0
INTERRUPTED = 130


def print_table(rows: Mapping[str, object]) -> None:
    """Print names and values in two columns."""
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:<{width}}  {value}")


def wrote_model(path: Path, model_hash: str) -> str:
    """The last line of a command that saves a bundle."""
    return f"Wrote {path}, model {model_hash[:8]}."


def complain(message: str, arguments: Sequence[str]) -> None:
    """Print an error as one line, without any argument that may be a URL with a password.

    A URL typed in the wrong place comes back in messages about paths and options, in several spellings.
    """
    for argument in sorted(arguments, key=len, reverse=True):
        value = _OPTION_NAME.sub("", argument)
        if looks_like_url(value) and not (_BARE_ADDRESS.fullmatch(value) or os.path.exists(value)):
            for spelling in (value, repr(value)[1:-1], str(Path(value))):
                message = message.replace(spelling, "<URL>")
    line = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in message)
    print(f"oddwatch: {line}", file=sys.stderr)


class _Handler(logging.Handler):
    """Shows a record that is marked `once` only the first time, as training reads each file repeatedly."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()
        self.incomplete = False
        """Whether a record said that the result lacks part of the input."""

    def emit(self, record: logging.LogRecord) -> None:
        self.incomplete |= getattr(record, "incomplete", False)
        if getattr(record, "once", False):
            if record.getMessage() in self._shown:
                return
            self._shown.add(record.getMessage())
        # `sys.stderr` is looked up each time, since a progress bar replaces it to keep lines above itself.
        print(self.format(record), file=sys.stderr, flush=True)


class _Sparing(logging.Filter):
    """Names the camera that a line is about, and passes `LOG_BURST` lines of a kind in `LOG_WINDOW_S`."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._windows: dict[tuple[str, str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        thread = record.threadName or ""
        camera = f"{thread.removeprefix('camera ')}: " if thread.startswith("camera ") else ""
        kind, now = (getattr(record, "about", camera), record.pathname, record.lineno), time.monotonic()
        with self._lock:
            since, count = self._windows.get(kind, (now, 0))
            held = 0
            if now - since >= LOG_WINDOW_S:
                held, since, count = max(count - LOG_BURST, 0), now, 0
            self._windows[kind] = since, count + 1
        note = f" ({held} such lines were left out.)" if held else ""
        if count == LOG_BURST - 1:
            note = " (More such lines are left out for a while.)"
        record.msg, record.args = f"{camera}{record.getMessage()}{note}", ()
        return count < LOG_BURST


@contextmanager
def sparing_logs() -> Iterator[None]:
    """Keep a fault that repeats for months from filling the disk."""
    handlers, sparing = list(logging.getLogger("oddwatch").handlers), _Sparing()
    for handler in handlers:
        handler.addFilter(sparing)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(sparing)


@contextmanager
def show_logs() -> Iterator[_Handler]:
    """Send the package's log to stderr."""
    log, handler = logging.getLogger("oddwatch"), _Handler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)


@contextmanager
def sure_ctrl_c() -> Iterator[None]:
    """Make Ctrl-C end in KeyboardInterrupt, even where compiled code swallows or replaces it."""
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    pressed, hook = False, sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def again(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
        elif not pressed:
            hook(unraisable)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = again
    try:
        yield
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = hook
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `progress(stage, done, total)`, which draws only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn

    with Progress(
        SpinnerColumn(),
        *Progress.get_default_columns(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        # The default forgets a step after 30 s, and so gives no time left when steps take longer.
        speed_estimate_period=math.inf,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("Starting", total=None)
        steps = 0

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal steps
            if stage != bar.tasks[0].description or done < steps:
                bar.reset(task, description=stage)
            steps = done
            bar.update(task, completed=done, total=total)

        token = on_share_read.set(lambda share: bar.update(task, completed=steps + share))
        try:
            yield progress
        finally:
            on_share_read.reset(token)
