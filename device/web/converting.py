"""Copies of the clips that a browser cannot play, made when they are first asked for."""

import logging
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from oddwatch.device.frames import playable
from oddwatch.device.live.media import Media
from oddwatch.device.live.media_files import COPY, DRAFT

log = logging.getLogger(__name__)

_CHUNK_BYTES = 256_000


class ConversionError(Exception):
    """The message says why, for the owner."""


class Converter:
    """Converts one clip at a time, in a process that has only the time which the cameras leave.

    The copy is written like any file of the media folder, and so is under the quota from its first byte.
    """

    def __init__(self, media: Media) -> None:
        self._media, self._lock = media, threading.Lock()
        self._busy = self._closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._failures: dict[Path, str] = {}

    def ask(self, clip: Path) -> None:
        """Start on `clip`, unless one is under way. If its last try failed, raise ConversionError once."""
        with self._lock:
            if cause := self._failures.pop(clip, None):
                raise ConversionError(f"This clip could not be converted for the browser: {cause}.")
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, args=[clip], name="converter", daemon=True).start()

    def close(self) -> None:
        """Give up the clip that is under way."""
        with self._lock:
            self._closed = True
            if self._process:
                self._process.kill()

    def _work(self, clip: Path) -> None:
        try:
            self._convert(clip)
        except (OSError, ConversionError) as error:
            self._failures[clip] = cause = getattr(error, "strerror", None) or str(error)
            if not self._closed:
                log.warning("Cannot convert %s for the web page: %s.", clip, cause)
        finally:
            self._busy = False

    def _convert(self, clip: Path) -> None:
        files, call, opened = self._media.files, self._media.call, ExitStack()
        with self._lock, clip.open("rb") as source:
            if self._closed or clip.with_suffix(COPY).exists():
                return
            # -P keeps the script's own folder, with modules named like others, off the path.
            command = [sys.executable, "-P", playable.__file__]
            self._process = process = subprocess.Popen(
                command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        draft = clip.with_suffix(DRAFT)
        try:
            with process:  # Leaving early closes the pipe, which ends the process.
                call(lambda: opened.enter_context(files.hold(clip)))
                call(lambda: opened.enter_context(files.create(clip.parent.name, draft.name)))
                output: IO[bytes] = process.stdout  # type: ignore[assignment]
                while chunk := output.read(_CHUNK_BYTES):
                    call(partial(files.append, draft, chunk))
            if process.returncode:
                raise ConversionError("it is damaged or empty")
            call(opened.close)
            call(partial(files.rename, draft, clip.with_suffix(COPY)))
        finally:
            call(opened.close)
            call(partial(files.discard, draft))
