"""Where the web page listens."""

import re
from typing import NamedTuple

from oddwatch.edge.errors import InputError

_FORM = re.compile(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9.-]{1,253})):)?([0-9]{1,5})")


class Listen(NamedTuple):
    """An address of this machine."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_listen(value: object) -> Listen:
    """Read `[HOST:]PORT`. Without a host, only this machine can connect."""
    found = _FORM.fullmatch(str(value))
    if not found or not 1 <= int(found[3]) <= 65535:
        raise InputError(
            "the web page's address is PORT or HOST:PORT, with a port from 1 to 65535; "
            "give 8080 for this machine alone, or 0.0.0.0:8080 for its whole network"
        )
    return Listen(found[1] or found[2] or "127.0.0.1", int(found[3]))
