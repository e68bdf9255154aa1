"""What a camera has learned of one view, in a folder: its periods and its working model."""

import io
import logging
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from oddwatch.device.frames.private import make_private_folder
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.periods import MEMORY_S, Period, Span, joined, runs
from oddwatch.edge.view import View
from oddwatch.export.atomic import write_whole
from oddwatch.export.bundles import load, save

log = logging.getLogger(__name__)

FORMAT = 1
"""Of a period's file. Every later release must read every earlier format."""


class History:
    """Each file is written whole or not at all, and a period's name is its span."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.model_path = folder, folder / "model.npz"

    def model(self) -> Bundle | None:
        """Return the stored model, unless there is none or it is damaged."""
        try:
            return load(self.model_path) if self.model_path.exists() else None
        except InputError:
            log.error("%s is damaged; it is fitted again from what the camera has seen.", self.model_path)
            return None

    def keep_model(self, bundle: Bundle) -> None:
        """Raises InputError or OSError if it cannot be stored."""
        make_private_folder(self.folder)
        save(bundle, self.model_path)
        self.model_path.chmod(0o600)

    def since_s(self) -> float:
        """Return the Unix time at which the camera was found turned to this view, or 0."""
        with suppress(OSError, ValueError):
            return float((self.folder / "since").read_text())
        return 0.0

    def begin(self, wall_s: float) -> None:
        """Make the folder, with that time in it. It is made with its first period otherwise."""
        with suppress(InputError, OSError):
            make_private_folder(self.folder)
            write_whole(self.folder / "since", str(wall_s).encode(), private=True)

    def spans(self) -> list[Span]:
        """List the periods in order. One that a crash left beside the merger that holds it is passed over."""
        spans: list[Span] = []
        for span in sorted(self._files(), key=lambda span: (span.start_s, -span.end_s)):
            if not spans or span.start_s >= spans[-1].end_s:
                spans.append(span)
        return spans

    def view(self) -> View | None:
        """Return the working size and rate of the periods, if any can be read."""
        for span in self.spans():
            with suppress(InputError):
                width, height, rate_hz = self._arrays(span)["view"].tolist()
                return View(int(width), int(height), rate_hz)
        return None

    def add(self, period: Period) -> None:
        """Raises InputError or OSError if it cannot be stored."""
        view, content = period.summary.view, io.BytesIO()
        header = {"format": np.array(FORMAT), "view": np.array([view.width, view.height, view.rate_hz])}
        np.savez_compressed(content, allow_pickle=False, **header, **period.arrays())
        make_private_folder(self.folder)
        write_whole(self._path(period.span), content.getbuffer(), private=True)

    def read(self, span: Span, view: View) -> Period:
        """A damaged period is logged and removed, and reads as empty."""
        try:
            return Period.from_arrays(span, view, self._arrays(span))
        except _Damaged:
            log.error("%s was damaged, so that footage is forgotten.", self._path(span))
            self._path(span).unlink(missing_ok=True)
            return Period.empty(span, view)

    def tidy(self, view: View, cutoffs: Mapping[str, float]) -> None:
        """Forget what is too old, and merge periods as they age, keeping only their share of each sample."""
        spans = self.spans()
        kept = [span for span in spans if spans[-1].end_s - span.end_s < MEMORY_S]
        self._remove(self._files() - set(spans) | set(spans) - set(kept))
        for run in runs(kept):
            if len(run) > 1:
                merged = Period.empty(joined(run), view)
                merged.summary.thin(cutoffs)
                for span in run:
                    merged.merge(self.read(span, view))
                self.add(merged)
                self._remove(set(run))

    def forget_periods(self) -> None:
        """Keep only the model."""
        self._remove(self._files())

    def _arrays(self, span: Span) -> dict[str, np.ndarray]:
        try:
            arrays = dict(np.load(io.BytesIO(self._path(span).read_bytes()), allow_pickle=False))
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, NotImplementedError) as error:
            raise _Damaged from error
        if "format" not in arrays:
            raise _Damaged
        if arrays["format"] > FORMAT:
            raise InputError(f"{self._path(span)} is from a newer oddwatch; upgrade, or delete that folder")
        return arrays

    def _files(self) -> set[Span]:
        names = (path.stem.split("-") for path in self.folder.glob("*-*-*-*.npz"))
        return {Span(*map(int, name)) for name in names if len(name) == 4 and "".join(name).isdecimal()}

    def _remove(self, spans: set[Span]) -> None:
        for span in spans:
            self._path(span).unlink(missing_ok=True)

    def _path(self, span: Span) -> Path:
        return self.folder / f"{'-'.join(map(str, span))}.npz"


class _Damaged(InputError):
    """A period's file fails its checksums."""
