"""What commands show: tables on stdout, and errors, logs and progress on stderr."""

import math
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from oddwatch.device.cli.logs import show_logs as show_logs
from oddwatch.device.cli.logs import sparing_logs as sparing_logs
from oddwatch.device.frames.reading import on_share_read
from oddwatch.device.urls import looks_like_url

_OPTION_NAME = re.compile(r"^(--[\w-]+=|-\w)")
_BARE_ADDRESS = re.compile(r"\w+://[\w.-]*(:\d+)?/?")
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
