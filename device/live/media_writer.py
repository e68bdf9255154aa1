"""The one thread that does all disk work for snapshots and clips. Nothing waits for it."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path

from oddwatch.device.live.media_files import MediaFiles

log = logging.getLogger(__name__)

_FLUSH_S = 5.0


class MediaWriter:
    """Does jobs in order. Nothing is made or started until there is one."""

    def __init__(self, folder: Path, quota_mb: float) -> None:
        self.failures = 0
        """Snapshots and clips that were lost or cut short."""
        self.for_page = False
        """Whether to save, too, what only the web page needs."""
        self._folder = folder
        self._quota_bytes = quota_mb * 1e6
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @cached_property
    def files(self) -> MediaFiles:
        """Made in a job, since that reads the whole folder."""
        return MediaFiles(self._folder, self._quota_bytes)

    def submit(self, job: Callable[[], object]) -> None:
        """Have `job` done after those before it."""
        self._jobs.put(job)
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="media", daemon=True)
                self._thread.start()

    def call(self, job: Callable[[], object]) -> None:
        """Like `submit`, but wait for the job, and raise what it raises. It is not for a camera's threads."""
        done = Future[object]()

        def run() -> None:
            try:
                done.set_result(job())
            except Exception as error:
                done.set_exception(error)

        self.submit(run)
        done.result()

    def flush(self) -> None:
        """Wait a few seconds at most for the jobs so far."""
        if self._thread is not None:
            done = threading.Event()
            self.submit(done.set)
            done.wait(_FLUSH_S)

    def failed(self, cause: object) -> None:
        """Count a loss and log it."""
        self.failures += 1
        message = "A snapshot or clip in %s was lost or cut short (%s), %d so far."
        log.warning(message, self._folder, cause, self.failures)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception as error:  # One bad file must not end the saving for every camera.
                self.failed(getattr(error, "strerror", None) or repr(error))


class Backlog:
    """Submits jobs for as long as those that are waiting hold under `most_bytes`."""

    def __init__(self, writer: MediaWriter, most_bytes: int) -> None:
        self._writer, self._most_bytes = writer, most_bytes
        # Each count has one thread that writes it at a time.
        self._submitted = self._started = 0

    def submit(self, job: Callable[[], None], size: int) -> bool:
        """Return whether the job was taken. One that was not counts as a loss."""

        def run() -> None:
            self._started += size
            job()

        if self._submitted - self._started >= self._most_bytes:
            self._writer.failed("the disk is too slow")
            return False
        self._submitted += size
        self._writer.submit(run)
        return True
