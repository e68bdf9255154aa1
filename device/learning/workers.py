"""Where a learning camera's slow work is done."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from oddwatch.device.learning.history import History
from oddwatch.device.learning.refit import RefitProcess, refit_here
from oddwatch.edge.backend import Backend
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.refitting import Lesson, Refit
from oddwatch.edge.warm_up import warm_up


class Foreground:
    """At once, for recordings, which wait."""

    def store(self, job: Callable[[], None]) -> None:
        job()

    def wait(self) -> None:
        pass

    def refit(self, history: History, lesson: Lesson) -> Future[Refit]:
        future = Future[Refit]()
        try:
            future.set_result(refit_here(history, lesson))
        except InputError as error:
            future.set_exception(error)
        return future


class Background:
    """On two threads and in one child process, which all of a site's cameras share."""

    def __init__(self, backend: Backend | None) -> None:
        self._backend, self._process = backend, RefitProcess()
        self._writer, self._fitter = ThreadPoolExecutor(1, "summaries"), ThreadPoolExecutor(1, "refits")

    def store(self, job: Callable[[], None]) -> None:
        self._writer.submit(job)

    def wait(self) -> None:
        self._writer.submit(bool).result()

    def refit(self, history: History, lesson: Lesson) -> Future[Refit]:
        return self._fitter.submit(self._refit, history, lesson)

    def close(self) -> None:
        """Drop the refits, and finish storing."""
        self._process.close()
        self._fitter.shutdown(cancel_futures=True)
        self._writer.shutdown()

    def _refit(self, history: History, lesson: Lesson) -> Refit:
        self.wait()
        result = self._process(history, lesson)
        if result.bundle:
            warm_up(result.bundle, self._backend)
        return result
