"""URLs as people type them, with passwords that are not escaped and must never be shown."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, unquote

from oddwatch.edge.errors import InputError

Login = tuple[str | None, str | None]
"""A user and password."""

_ADDRESS = re.compile(
    r"(?P<host>\[[0-9a-fA-F:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::(?P<port>[0-9]{1,5}))?(?P<tail>[/?].*)?"
)


@dataclass(frozen=True, repr=False)
class Url:
    """A parsed URL. As text it is only scheme, host and port: cameras take passwords in paths, too."""

    scheme: str
    host: str
    port: int | None
    tail: str
    """The path and query."""
    user: str | None
    password: str | None

    def __repr__(self) -> str:
        return f"{self.scheme}://{self._address}"

    @property
    def _address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    def logins(self) -> list[Login]:
        """User and password as typed and then, if that differs, with percent escapes undone."""
        typed = self.user, self.password
        unescaped = self.user and unquote(self.user), self.password and unquote(self.password)
        return list(dict.fromkeys([typed, unescaped]))

    def with_login(self, login: Login) -> str:
        """The whole URL, escaped so that the server gets this login exactly."""
        return f"{self.scheme}://{escaped_login(login)}{self._address}{self.tail}"

    def password_fields(self) -> list[str]:
        """Each "password=..." or the like in the path and query, with percent escapes undone."""
        return [
            unquote(field) for field in re.findall(r"(?i)(?:pass(?:word|wd)?|pwd?|pas)=[^&/;?]+", self.tail)
        ]

    def fingerprint(self) -> str:
        """Tells URLs apart, yet is too short to confirm a guess at a password."""
        return hashlib.sha256(self.with_login(self.logins()[0]).encode()).hexdigest()[:4]


def escaped_login(login: Login) -> str:
    """What goes between "://" and the host."""
    user, password = login
    return "" if user is None else f"{_escaped(user)}:{_escaped(password or '')}@"


def looks_like_url(text: str) -> bool:
    """Whether `text`, which names no file, may be a URL, even a mistyped one, and so may hold a password."""
    return re.search(r"://|^\s*\w{2,}(:/|//)|^(rtsp|http|mqtt)s?\W|:.*@|\w=", text, re.I) is not None


def parse_url(text: str, schemes: Collection[str], *, what: str, example: str) -> Url:
    """Parse `text`. An error speaks of `what` and shows `example`, and quotes no part of `text`."""
    scheme, separator, rest = text.strip().partition("://")
    if not separator or scheme.lower() not in schemes:
        starts = " or ".join(f"{name}://" for name in schemes)
        raise InputError(f"The {what} URL must start with {starts}, as in {example}.")
    login, address = _split_login(rest)
    if address is None or not rest.isprintable() or not 0 < int(address["port"] or 1) < 65536:
        raise InputError(f"The {what} URL has no valid host and port: write it as {example}.")
    path = re.split(r"\?\w+=", address["tail"] or "")[0]
    if (login or address["port"]) and re.search(r"@[\w-]+[.:]\w", path):
        raise InputError(
            f"The {what} URL can be read with either of two hosts: "
            "write any / or ? in the password as %2F or %3F, and any @ in the path as %40."
        )
    user, colon, password = login.partition(":")
    return Url(
        scheme.lower(),
        address["host"].strip("[]"),
        int(address["port"]) if address["port"] else None,
        address["tail"] or "",
        user if login else None,
        password if colon else None,
    )


def _split_login(rest: str) -> tuple[str, re.Match[str] | None]:
    """Split at the "@" that ends the login, though a password, a path and a query may each hold others."""
    for start in [0, *(at.end() for at in re.finditer("@", rest))]:
        address = _ADDRESS.fullmatch(rest, start)
        if address is None:
            continue
        before, at, _ = (address["tail"] or "").partition("@")
        # With a later "@", this could be the middle of a password, unless it clearly is not.
        clearly_host = re.search(r"[.:]|^localhost$", address["host"]) or not (start or address["port"])
        if not at or clearly_host or re.search(r"\?\w+=", before):
            return rest[: max(start - 1, 0)], address
    return "", None


def _escaped(text: str) -> str:
    return quote(text, safe="!$&'()*,;=")
