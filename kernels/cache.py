"""Compiled kernels on disk.

Numba's own cache overlooks a change to a callee in another file, raises on a damaged file or with nowhere to
write, and lets two processes give one file to two signatures. Here each signature has its own file, sealed by
a digest of its content and of every kernel's source. A file that is stale, damaged or half written fails
that one check, and is compiled and written again.
"""

import hashlib
import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, config, serialize
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).resolve().parent
_SEAL_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """Where kernels are kept. All are read, and the first that can be written is."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "oddwatch")]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return [_SOURCES / "__pycache__", *([home / "oddwatch"] if home.is_absolute() else [])]


def _stamp() -> bytes:
    """A digest of all that compiled code depends on, but for the processor."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    sources = [path.read_bytes() for path in sorted(_SOURCES.glob("[!.]*.py"))]
    return hashlib.sha256(b"\0".join([repr(versions).encode(), *sources])).digest()


_STAMP = _stamp()
used: set[Path] = set()
"""The folders that hold this process's kernels."""
unsaved: set[str] = set()
"""The kernels that no folder would take."""


class KernelCache:
    """One kernel's files, behind the interface that a Numba dispatcher expects of its cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source = Path(inspect.getfile(function)).resolve()
        # A kernel may be defined outside this folder.
        self._stamp = _STAMP + hashlib.sha256(self._source.read_bytes()).digest()
        self.cache_path = str(folders()[0])

    def _name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        where = self._source, function.__module__, function.__qualname__
        key = repr((where, signature, codegen.magic_tuple(), config.BOUNDSCHECK)).encode()
        digest = hashlib.sha256(key + serialize.dumps(closure)).hexdigest()[:24]
        return f"{self._source.stem}.{function.__name__}.{digest}.kernel"

    def _seal(self, name: str, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + name.encode() + content).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None if no folder has a sound one."""
        # Loading needs only Numba's runtime. Readying its whole compiler would also import SciPy.
        rtsys.initialize(context)
        name = self._name(signature, context.codegen())
        for folder in folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                seal, content = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
                if seal == self._seal(name, content):
                    used.add(folder)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep a compiled kernel, if there is anywhere to."""
        # Addresses hold only in this process, and sources that changed under it may be a mix of two versions.
        if compiled.library.has_dynamic_globals or _stamp() != _STAMP:
            return
        name, content = self._name(signature, compiled.codegen), serialize.dumps(compiled._reduce())
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(self._seal(name, content) + content)
                used.add(folder)
                return
        if not unsaved:
            log.warning(
                "Kernels cannot be saved, which slows every start: set NUMBA_CACHE_DIR to a writable folder."
            )
        unsaved.add(name)
