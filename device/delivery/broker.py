"""Where a broker is, and how to log in to it."""

import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path

from oddwatch.device.urls import Url, parse_url
from oddwatch.edge.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_MAX_CLIENT_ID_BYTES = 65535


@dataclass(frozen=True)
class Broker:
    """As text it is only scheme, host and port. `user` and `password` take the place of those in the URL."""

    url: Url
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    """The authorities to trust, in place of the system's."""
    cert_file: Path | None = None
    key_file: Path | None = None
    """The key of `cert_file`, unless that file holds it too."""

    def __str__(self) -> str:
        return str(self.url)

    @property
    def port(self) -> int:
        """The URL's port, or the usual one for its scheme."""
        return self.url.port or _PORTS[self.url.scheme]

    @property
    def encrypted(self) -> bool:
        """Whether it is reached over TLS."""
        return self.url.scheme in ("mqtts", "wss")

    @property
    def websockets(self) -> bool:
        """Whether it is reached over WebSockets."""
        return self.url.scheme in ("ws", "wss")

    def logins(self) -> list[tuple[str | None, str | None]]:
        """The users and passwords to try, in turn."""
        logins = [(self.user or user, self.password or password) for user, password in self.url.logins()]
        return list(dict.fromkeys(logins))

    def fingerprint(self) -> str:
        """Tells brokers and logins apart, without giving a password away."""
        user, password = self.logins()[0]
        return replace(self.url, user=user, password=password).fingerprint()

    def tls_context(self) -> ssl.SSLContext:
        """A context that checks the certificate and the host name. Unusable files raise InputError."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(
                f"Cannot use ca_file {self.ca_file} ({error.strerror}): give a file of PEM certificates."
            ) from None
        if self.ca_file is not None:
            # From Python 3.13 the default also demands extensions that home-made authorities lack, such as
            # those of mosquitto-tls(7). The chain, the dates and the host name are checked without it.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file is not None:
            try:
                # Without a passphrase, OpenSSL would ask for one at the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
            except OSError as error:
                raise InputError(
                    f"Cannot use cert_file {self.cert_file} with the key in {self.key_file or 'it'} "
                    f"({error.strerror}): give a PEM certificate and its key, with no passphrase."
                ) from None
        return context


def check_client_id(text: str) -> str:
    """Return `text` if MQTT can carry it as a client id."""
    if not (text.isprintable() and 0 < len(text.encode()) <= _MAX_CLIENT_ID_BYTES):
        raise InputError(
            f"The client id {text[:60]!r} cannot be used: give 1 to {_MAX_CLIENT_ID_BYTES} bytes of text."
        )
    return text


def parse_broker(
    text: str,
    *,
    user: str | None = None,
    password: str | None = None,
    ca_file: Path | None = None,
    cert_file: Path | None = None,
    key_file: Path | None = None,
) -> Broker:
    """Parse an mqtt, mqtts, ws or wss URL and check the files, or raise InputError."""
    example = "mqtt://USER:PASSWORD@HOST:1883"
    url = parse_url(text, _PORTS, what="broker", example=example)
    broker = Broker(url, user, password, ca_file, cert_file, key_file)
    if url.tail.strip("/") and not broker.websockets:
        raise InputError(f"The broker URL takes no path or query: write it as {example}.")
    if password and not (user or url.user):
        raise InputError("The broker has a password but no user: give both.")
    if key_file and not cert_file:
        raise InputError("The broker has a key_file but no cert_file: give both.")
    if broker.encrypted:
        broker.tls_context()
    elif ca_file or cert_file:
        raise InputError(
            f"Certificates are given, but {broker} is not encrypted: start the URL with mqtts:// or wss://."
        )
    return broker
