"""Serving the page beside the cameras.

Waitress reads requests and writes replies in one loop, so a slow viewer holds none of the threads.
"""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from oddwatch.device.live.listen import Listen
from oddwatch.device.web.app import MOST_REQUEST_BYTES, create_app
from oddwatch.device.web.memory import IdleMemory
from oddwatch.device.web.password import load_credentials
from oddwatch.device.web.running import Running
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

THREADS = 6
MOST_CONNECTIONS = 200
IDLE_S = 30
"""A connection that has been silent for this long is closed."""
_STOP_S = 0.5


@contextmanager
def serving(listen: Listen, password: str | None, folder: Path, service: Running) -> Iterator[None]:
    """Answer at `listen`. `folder` is the state folder, which keeps a password if none is configured."""
    with _bind(listen) as listener:
        app = create_app(service, load_credentials(folder, password))
        # It would warn of every request that waits for a thread, and of every viewer that hangs up.
        logging.getLogger("waitress").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            app,
            channels,
            sockets=[listener],
            threads=THREADS,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=IDLE_S,
            cleanup_interval=5,
            max_request_header_size=32_000,
            max_request_body_size=2 * MOST_REQUEST_BYTES,
            log_socket_errors=False,
            ident="oddwatch",
        )
        app.before_request_funcs[None].insert(0, (memory := IdleMemory()).note_request)
        thread = threading.Thread(target=_loop, args=[channels, memory], name="web", daemon=True)
        thread.start()
        log.info("The web page is at http://%s/.", listen)
        try:
            yield
        finally:
            app.extensions["converter"].close()
            server.task_dispatcher.shutdown(timeout=_STOP_S)
            server.trigger.pull_trigger(partial(wasyncore.close_all, channels))
            thread.join(_STOP_S)


def _loop(channels: dict[int, Any], memory: IdleMemory) -> None:
    while channels:
        wasyncore.loop(timeout=5, use_poll=True, map=channels, count=1)
        memory.release_if_due()


def _bind(listen: Listen) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    listener = socket.socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(listen)
        listener.listen()
    except (OSError, TypeError) as error:  # The latter is for a name that cannot be a host's.
        listener.close()
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"Cannot serve the web page at {listen} ({cause}): give a free port of this machine."
        ) from None
    return listener
