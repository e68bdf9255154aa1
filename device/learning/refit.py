"""One refit of a stored history: in this process, or in one of its own that gives way to all else."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from oddwatch.device.learning.history import History
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.refitting import Lesson, Refit, refit
from oddwatch.edge.warm_up import warm_up

log = logging.getLogger(__name__)

TIMEOUT_S = 3600.0
"""It runs at the lowest priority, so a busy machine can make it slow."""
_CHILD = "import os; os.nice(19); from oddwatch.device.learning.refit import main; main()"
_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")


def refit_here(history: History, lesson: Lesson) -> Refit:
    """Fit, and then tidy the history. Raises InputError or OSError if the working model should stay."""
    if not (spans := history.spans()):
        raise InputError("no summary could be stored")
    cutoffs = {}
    try:
        result = refit(spans, partial(history.read, view=lesson.view), lesson)
        cutoffs = dict(result.cutoffs)
        return result
    finally:
        with suppress(InputError, OSError):  # A full disk spoils only the merging, which is tried again.
            history.tidy(lesson.view, cutoffs)


class RefitProcess:
    """Does the same in a child, which cannot hold up a camera, and takes its memory with it."""

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), False
        self._child: subprocess.Popen[bytes] | None = None

    def __call__(self, history: History, lesson: Lesson) -> Refit:
        with self._lock:
            if self._closed:
                raise InputError("oddwatch is stopping")
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
            )
        with child:
            try:
                answer, said = child.communicate(pickle.dumps((history, lesson)), TIMEOUT_S)
            except subprocess.TimeoutExpired:
                child.kill()
                raise InputError("it took too long") from None
        lines = said.decode(errors="replace").splitlines()
        if child.returncode:
            raise InputError(lines[-1] if child.returncode > 0 and lines else "it was killed")
        for line in lines:
            log.warning("%s", line)
        result: Refit = pickle.loads(answer)
        return result

    def close(self) -> None:
        """End any refit, and refuse more."""
        with self._lock:
            self._closed = True
            if self._child:
                self._child.kill()


def main() -> None:
    """The child's work."""
    with suppress(OSError):  # When memory runs out, this is the process to kill.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        result = refit_here(*pickle.load(sys.stdin.buffer))
    except InputError as error:
        sys.exit(str(error))
    # This proves that the model runs, and leaves its kernels in the cache for the parent.
    if result.bundle:
        warm_up(result.bundle)
    pickle.dump(result, sys.stdout.buffer)
