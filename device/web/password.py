"""The page's password, and the key that signs its sessions."""

import hmac
import logging
import os
import secrets
from pathlib import Path
from typing import NamedTuple

from oddwatch.edge.errors import InputError
from oddwatch.export.atomic import write_whole

log = logging.getLogger(__name__)

VARIABLE = "ODDWATCH_WEB_PASSWORD"
PASSWORD_FILE, KEY_FILE = "web-password", "web-key"


class Credentials(NamedTuple):
    """What a login is checked against."""

    password: bytes
    key: bytes
    """Random, so that a stolen cookie is no help in guessing the password."""

    @property
    def session_key(self) -> bytes:
        """It changes with the password, which ends every session."""
        return hmac.digest(self.key, b"session " + self.password, "sha256")

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies among a host's ports, so each state folder has its own name."""
        return "oddwatch-" + hmac.digest(self.key, b"cookie", "sha256").hex()[:8]

    def matches(self, guess: bytes) -> bool:
        """The time taken tells nothing of the password, not even its length."""
        return hmac.compare_digest(
            *(hmac.digest(self.key, text, "sha256") for text in (guess, self.password))
        )


def load_credentials(folder: Path, configured: str | None) -> Credentials:
    """Take the site file's password, or else the environment's, or else one that is kept in `folder`."""
    password = os.fsencode(configured or os.environ.get(VARIABLE, ""))
    if not password:
        password = _kept_secret(folder / PASSWORD_FILE, 12)
        log.info("The web page's password is in %s.", folder / PASSWORD_FILE)
    return Credentials(password, _kept_secret(folder / KEY_FILE, 32))


def _kept_secret(path: Path, random_bytes: int) -> bytes:
    try:
        secret = path.read_bytes().strip() if path.exists() else b""
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}): check its owner, or delete it.") from None
    if not secret:
        secret = secrets.token_hex(random_bytes).encode()
        path.unlink(missing_ok=True)  # An empty file would pass on its permissions.
        write_whole(path, secret + b"\n", private=True)
    return secret
