"""Ctrl-C and SIGTERM as a request to stop in good order."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def on_stop_signal(stop: Callable[[int], None]) -> Iterator[None]:
    """Call `stop` with the signal's number. Python allows that in the main thread only."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                stack.callback(signal.signal, number, signal.signal(number, lambda got, _: stop(got)))
        yield


@contextmanager
def exit_on_stop_signal() -> Iterator[None]:
    """End the process at once with status 0, except within an inner `on_stop_signal`.

    It is for work that leaves nothing to put in order. An exception would not do: imports and the compiler
    swallow some, and Python runs no handler until a long call into the compiler returns. So a thread listens.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with on_stop_signal(lambda _: os._exit(0)):
        handlers = {int(number): signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

        def listen() -> None:
            with open(reader, "rb", buffering=0) as numbers:
                while got := numbers.read(1):
                    if got[0] in handlers and signal.getsignal(got[0]) is handlers[got[0]]:
                        os._exit(0)

        threading.Thread(target=listen, name="signals", daemon=True).start()
        earlier = signal.set_wakeup_fd(writer)
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
            os.close(writer)
