"""joblib over a Dask cluster whose workers see the same files."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, rpc
from joblib import Parallel
from joblib._dask import DaskDistributedBackend

from oddwatch.device.frames.footage import VideoClip
from oddwatch.edge.errors import InputError

_TIMEOUT_S = 10.0


@contextmanager
def cluster_parallel(address: str, clips: Sequence[VideoClip]) -> Iterator[Parallel]:
    """Connect to the scheduler, and check every worker before any work starts."""
    # Dask logs with tracebacks what is said here in one line.
    levels = {log: log.level for log in map(logging.getLogger, ["distributed", "distributed.client"])}
    for log in levels:
        log.setLevel(logging.CRITICAL + 1)
    try:
        with _connect(address) as client:
            _check_workers(client, clips)
            yield Parallel(-1, backend=_Backend(client=client), return_as="generator", batch_size=1)
    finally:
        for log, level in levels.items():
            log.setLevel(level)


def _connect(address: str) -> Client:
    try:
        # A Client that fails to start lingers, and prints a traceback as it is collected.
        asyncio.run(asyncio.wait_for(_greet(address), _TIMEOUT_S))
        return Client(address, timeout=_TIMEOUT_S, set_as_default=False)
    except Exception as error:  # Dask raises half a dozen types for addresses that it cannot use.
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}: "
            "give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from error


async def _greet(address: str) -> None:
    if not address.strip():
        raise ValueError("no address")
    async with rpc(address, timeout=_TIMEOUT_S) as peer:
        if (await peer.identity())["type"] != "Scheduler":
            raise ValueError("not a scheduler")


def _check_workers(client: Client, clips: Sequence[VideoClip]) -> None:
    try:
        client.wait_for_workers(1, timeout=_TIMEOUT_S)
    except TimeoutError:
        raise InputError("The Dask cluster has no workers: start some with `dask worker ADDRESS`.") from None
    version = metadata.version("oddwatch")
    for worker, theirs in client.run(metadata.version, "oddwatch", on_error="return").items():
        if theirs != version:
            raise InputError(
                f"The Dask worker {worker} lacks oddwatch {version}: install that version there."
            )
    files = [clip.path / clip.images[-1] if clip.images else clip.path for clip in clips]
    for worker, file in client.run(_first_unreadable, files).items():
        if file:
            raise InputError(
                f"The Dask worker {worker} cannot read {file}: "
                "keep the footage on storage that every worker has at the same path."
            )


def _first_unreadable(files: Sequence[Path]) -> Path | None:
    for file in files:
        try:
            file.open("rb").close()
        except OSError:
            return file
    return None


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    """joblib's own waits for ever on a job whose worker died, and leaves a cluster of one thread unused."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(2, int(super().effective_n_jobs(n_jobs)))

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        future: Future[Any] = super().submit(func, callback)
        future.add_done_callback(lambda done: callback(done.exception()) if done.exception() else None)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, KilledWorker | CancelledError):
            raise InputError(
                "The Dask cluster lost its scheduler or workers: see their logs and memory, and train again."
            )
        if isinstance(out, BaseException):
            raise out
        return super().retrieve_result_callback(out)
