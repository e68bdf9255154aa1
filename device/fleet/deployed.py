"""A camera's deployed model, kept across restarts."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from oddwatch.device.fleet.deploy_messages import Chunk, Token
from oddwatch.device.frames.private import make_private_folder
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.export.atomic import replacing, write_whole
from oddwatch.export.bundles import load

log = logging.getLogger(__name__)

Swap = Callable[[Bundle], None]


class _Record(BaseModel):
    """The contents of `deployed.json`."""

    version: Literal[1]
    counter: int
    file: Token
    hash: Token
    configured: Token
    """The hash of the configured model that the deployed one took over from."""


class DeployedModel:
    """The bundle as it was sent, and a record that names it. Replacing the record commits a change."""

    def __init__(self, folder: Path, camera: str, configured: Bundle) -> None:
        self.counter = 0
        """Of the last transfer that was stored."""
        self.running = configured.hash
        self._folder, self._camera, self._configured = folder, camera, configured.hash
        self._record = folder / "deployed.json"

    def restore(self) -> Bundle | None:
        """The stored model, unless it is damaged or the owner has configured another since."""
        try:
            record = _Record.model_validate_json(self._record.read_bytes())
            self.counter = record.counter
            if record.configured != self._configured:
                log.warning(
                    "%s: the configured model has changed, and replaces the deployed model %s.",
                    self._camera,
                    record.hash[:8],
                )
                self._record.unlink()
                self._keep_only(None)
                return None
            bundle = _load(self._path(record.file), record.hash)
        except FileNotFoundError:
            return None
        except (OSError, InputError, ValidationError):
            log.warning(
                "%s: the deployed model in %s is damaged or from a newer oddwatch; "
                "using the configured model. Deploy it again.",
                self._camera,
                self._folder,
            )
            return None
        log.info("%s: using the deployed model %s.", self._camera, bundle.hash[:8])
        self.running = bundle.hash
        return bundle

    def install(self, content: bytes, chunk: Chunk, swap: Swap) -> None:
        """Store the bundle and swap it in. If it cannot be stored, loaded or swapped, nothing changes."""
        record = _Record(
            version=1,
            counter=chunk.ticket.counter,
            file=chunk.ticket.nonce,
            hash=chunk.hash,
            configured=self._configured,
        )
        path = self._path(record.file)
        make_private_folder(self._folder)
        write_whole(path, content, private=True)
        try:
            bundle = _load(path, chunk.hash)
            with replacing(self._record, private=True) as file:
                # A full disk shows before the swap, and a crash in the swap leaves the old record.
                file.write(record.model_dump_json().encode())
                file.flush()
                os.fsync(file.fileno())
                try:
                    swap(bundle)
                except OSError as error:  # `replacing` would take it for its own.
                    raise InputError(str(error)) from error
                self.running = bundle.hash
        except Exception:
            path.unlink()
            raise
        self._keep_only(path)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.bundle"

    def _keep_only(self, kept: Path | None) -> None:
        with suppress(OSError):
            for path in {*self._folder.glob("*.bundle"), *self._folder.glob(".*.tmp")}:
                if path != kept:
                    path.unlink()


def _load(path: Path, expected_hash: str) -> Bundle:
    try:
        bundle = load(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), "the bundle")) from error
    if bundle.hash != expected_hash:
        raise InputError("the bundle does not have the hash that was signed")
    return bundle
