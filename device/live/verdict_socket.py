"""Reaching a state folder's verdicts from another process, whether or not `run` holds the folder.

`run` answers on a Unix socket in the folder, which only its owner can open. A connection carries one line
of JSON each way: a method of `Verdicts` with its arguments, then its `result` or an `error`.
"""

import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, get_args

from oddwatch.device.live.state import InUseError, open_state
from oddwatch.device.store.verdicts import Verdicts
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

Method = Literal["give", "given", "recent", "matching"]
ANSWER_S = 15.0
"""How long `ask` waits for a process that holds the folder."""
_NAME = "socket"
_REQUEST_S, _REQUEST_BYTES = 2.0, 4096
_RETRY_S = 0.05


def ask(folder: Path, method: Method, *arguments: object) -> Any:
    """Call a method of the folder's `Verdicts`: in the `run` that holds it, or else here."""
    deadline = time.monotonic() + ANSWER_S
    # The holder may be a run that is starting or stopping, or another command, and none of those listens.
    while time.monotonic() < deadline:
        try:
            return _ask_run(folder, [method, *arguments])
        except (FileNotFoundError, ConnectionRefusedError):
            pass
        except PermissionError:
            raise InputError(f"Cannot open {folder}: give this command as the user who owns it.") from None
        except (OSError, json.JSONDecodeError):
            break
        with suppress(InUseError), open_state(folder, visit=True) as state:
            return getattr(Verdicts(state.store), method)(*arguments)
        time.sleep(_RETRY_S)
    raise InputError(f"The oddwatch that uses {folder} does not answer: restart it, and try again.")


def _ask_run(folder: Path, request: list[object]) -> Any:
    with socket.socket(socket.AF_UNIX) as link, _address(folder) as address:
        link.settimeout(ANSWER_S)
        link.connect(address)
        _send(link, request)
        with link.makefile("rb") as lines:
            reply = json.loads(lines.readline())
    if "error" in reply:
        raise InputError(reply["error"])
    return reply["result"]


@contextmanager
def answering(folder: Path, verdicts: Verdicts) -> Iterator[None]:
    """Answer `ask` from a thread. The caller holds the folder, so any socket in it is a dead process's."""
    path = folder / _NAME
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            if path.is_socket():
                path.unlink()
            with _address(folder) as address:
                listener.bind(address)
            stack.callback(_remove, path)
            path.chmod(0o600)  # Nobody can connect before `listen`.
            listener.listen()
        except OSError as error:  # A full disk, or FAT, is no reason to stop watching.
            text = "Cannot make %s (%s), so `oddwatch verdict` will work only once this has stopped."
            log.warning(text, path, error.strerror)
        else:
            thread = threading.Thread(None, _serve, "verdicts", [listener, verdicts], daemon=True)
            thread.start()
            stack.callback(thread.join, _REQUEST_S)
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
        yield


def _serve(listener: socket.socket, verdicts: Verdicts) -> None:
    with suppress(OSError):  # Shutting the listener down ends the wait.
        while True:
            link, _ = listener.accept()
            with link, suppress(OSError), link.makefile("rb") as lines:
                link.settimeout(_REQUEST_S)
                _send(link, _reply(verdicts, lines.readline(_REQUEST_BYTES)))


def _reply(verdicts: Verdicts, request: bytes) -> dict[str, object]:
    try:
        method, *arguments = json.loads(request)
        if method not in get_args(Method):
            raise ValueError(method)
        return {"result": getattr(verdicts, method)(*arguments)}
    except InputError as error:
        return {"error": str(error)}
    except Exception:  # One bad request must not silence all later ones.
        log.exception("A request about verdicts could not be handled.")
        return {"error": "The running oddwatch could not handle that: see its log, and restart it."}


def _send(link: socket.socket, content: object) -> None:
    link.sendall(json.dumps(content).encode() + b"\n")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A name for the socket that fits an address's 108 bytes, however long the folder's is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_NAME}"
    finally:
        os.close(descriptor)
