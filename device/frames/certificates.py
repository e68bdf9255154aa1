"""Encrypted connections to cameras, checked against the system's authorities or else a pin.

FFmpeg cannot do this: it has no pins, and its check refuses a certificate that is expired or names another
host, as those of most cameras do.
"""

import hashlib
import logging
import os
import re
import shlex
import socket
import ssl
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from oddwatch.device.frames.private import make_private_folder
from oddwatch.device.live.state import state_home
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

# A pin file is one line: a SHA-256 fingerprint, after this word if an authority vouched for it.
_AUTHORITY = "authority "
_PIN = re.compile(rf"({_AUTHORITY})?[0-9A-F]{{2}}(:[0-9A-F]{{2}}){{31}}")
_LEGACY_SERVER_CONNECT = 0x4  # OpenSSL's option, which `ssl` names from Python 3.12.


class UntrustedError(InputError):
    """A server was sent nothing, because it cannot be shown to be the camera."""


def pin_folder(state: Path | None = None) -> Path:
    """Where pins are kept, given the state folder that the owner chose. All commands share the default."""
    return (state or state_home()) / "camera-certificates"


class Certificates:
    """The pins in `folder`, a file for each host and port. They are read afresh for every connection."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    def connect(self, host: str, port: int, timeout_s: float) -> ssl.SSLSocket:
        """Return a connection that has passed the check. Raises UntrustedError or OSError."""
        file = self._folder / f"{host.lower().rstrip('.')}_{port}"
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        known = self._read(file, address)
        if known and not known.startswith(_AUTHORITY):
            # Tried first, to spare a self-signed camera a failed handshake before every good one.
            connection = _handshake(self._any_certificate, host, port, timeout_s)
            if _fingerprint(connection) == known:
                return connection
            connection.close()
        try:
            connection = _handshake(self._authorities, host, port, timeout_s)
            vouched, objection = _AUTHORITY, ""
        except ssl.SSLError as error:
            if known and known.startswith(_AUTHORITY) and not isinstance(error, ssl.SSLCertVerificationError):
                raise  # A broken handshake says nothing about the certificate.
            connection = _handshake(self._any_certificate, host, port, timeout_s)
            vouched, objection = "", getattr(error, "verify_message", "")
        try:
            shown = vouched + _fingerprint(connection)
            if known is None or (vouched and shown != known):
                self._write(file, shown, replace=bool(vouched))
                known = self._read(file, address)  # Another process may have come first.
                if not vouched and shown == known:
                    log.info("Pinned the certificate of %s, SHA-256 %s.", address, shown)
            if not vouched and shown != known:
                raise _changed(address, known or "", shown, objection, file)
        except UntrustedError:
            connection.close()
            raise
        return connection

    @cached_property
    def _authorities(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # From Python 3.13, this would refuse many a home-made authority.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.set_ciphers("DEFAULT:@SECLEVEL=2")  # Python's own list lacks the only ones of some cameras.
        return context

    @cached_property
    def _any_certificate(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Old cameras have short keys and old protocols. Others still agree on the best that they know.
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.options |= _LEGACY_SERVER_CONNECT
        return context

    def _read(self, file: Path, address: str) -> str | None:
        try:
            pin = file.read_text("ascii", errors="replace").strip()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable(error) from None
        if not _PIN.fullmatch(pin):
            raise UntrustedError(
                f"The pinned certificate of {address} is damaged, so no password was sent. "
                f"To trust the one that the camera shows next, run: rm {shlex.quote(str(file))}"
            )
        return pin

    def _write(self, file: Path, pin: str, *, replace: bool) -> None:
        try:
            for folder in make_private_folder(self._folder):
                _give_to_folders_owner(folder)
            with tempfile.TemporaryDirectory(dir=self._folder) as drafts:
                draft = Path(drafts, "pin")
                draft.touch(0o600)
                with draft.open("w") as output:
                    print(pin, file=output, flush=True)
                    os.fsync(output.fileno())
                if replace:
                    draft.replace(file)
                else:
                    with suppress(FileExistsError):
                        os.link(draft, file)
            _give_to_folders_owner(file)
            entries = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(entries)
            finally:
                os.close(entries)
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> UntrustedError:
        return UntrustedError(
            f"Cannot keep camera certificates in {self._folder} ({error.strerror}), so no password was sent: "
            "let this user read and write that folder."
        )


def _handshake(context: ssl.SSLContext, host: str, port: int, timeout_s: float) -> ssl.SSLSocket:
    with socket.create_connection((host, port), timeout_s) as plain:
        return context.wrap_socket(plain, server_hostname=host.rstrip("."))


def _fingerprint(connection: ssl.SSLSocket) -> str:
    """As browsers and `openssl x509 -fingerprint -sha256` show it."""
    certificate = connection.getpeercert(binary_form=True)
    assert certificate is not None  # No anonymous cipher is offered.
    return hashlib.sha256(certificate).digest().hex(":").upper()


def _changed(address: str, known: str, shown: str, objection: str, file: Path) -> UntrustedError:
    vouched = known.startswith(_AUTHORITY)
    what = f"no longer passes the system's authorities ({objection})" if vouched else "has changed"
    return UntrustedError(
        f"The certificate of {address} {what}, so no password was sent. "
        f"Its SHA-256 fingerprint was {known.removeprefix(_AUTHORITY)}, and is now {shown}. "
        f"If that is your camera's, trust it by running: rm {shlex.quote(str(file))}"
    )


def _give_to_folders_owner(path: Path) -> None:
    """`sudo oddwatch doctor` must not leave pins that the service cannot read."""
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
