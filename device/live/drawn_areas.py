"""The zones and ignored areas that an owner can draw, as JSON gives and takes them."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from oddwatch.edge.areas import Polygon, checked_polygon
from oddwatch.edge.errors import InputError

MOST_AREAS, MOST_CORNERS, LONGEST_NAME = 64, 2000, 60
"""The first two are for all of a camera's areas together. Its thread waits while they are applied."""

_FORM = 'Give the areas as {"zones": [{"name": "gate", "corners": [[X, Y], ...]}], "ignore": [CORNERS]}.'


class Areas(NamedTuple):
    """In fractions of the view."""

    zones: Mapping[str, Polygon]
    ignore: tuple[Polygon, ...]

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Check what a client has sent."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            raise InputError(_FORM) from None
        return cls.from_json(value)

    @classmethod
    def from_json(cls, value: object) -> Self:
        """Check what `to_json` returns."""
        match value:
            case {"zones": list(zones), "ignore": list(ignore)}:
                if (count := len(zones) + len(ignore)) > MOST_AREAS:
                    raise InputError(f"There are {count} areas: keep at most {MOST_AREAS}.")
            case _:
                raise InputError(_FORM)
        named: dict[str, Polygon] = {}
        for zone in zones:
            if not isinstance(zone, dict):
                raise InputError(_FORM)
            if (name := _checked_name(zone.get("name"))) in named:
                raise InputError(f"Two zones are named {name!r}: give each its own name.")
            named[name] = _polygon(zone.get("corners"), f"The zone {name!r}")
        hidden = tuple(_polygon(corners, f"Ignored area {at}") for at, corners in enumerate(ignore, 1))
        if (count := sum(map(len, (*named.values(), *hidden)))) > MOST_CORNERS:
            raise InputError(f"The areas have {count:,} corners in all: keep at most {MOST_CORNERS:,}.")
        return cls(named, hidden)

    def to_json(self) -> dict[str, Any]:
        zones = [{"name": name, "corners": corners} for name, corners in self.zones.items()]
        return {"zones": zones, "ignore": list(self.ignore)}

    def fingerprint(self) -> str:
        """It changes when they do, though not with their order."""
        return hashlib.sha256(
            json.dumps([sorted(self.zones.items()), sorted(self.ignore)]).encode()
        ).hexdigest()


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise InputError("A zone has no name: give it one, such as gate.")
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise InputError(f"A zone's name is too long or not plain text: use up to {LONGEST_NAME} characters.")
    return name.strip()


def _polygon(corners: object, what: str) -> Polygon:
    if not isinstance(corners, list):
        raise InputError(_FORM)
    try:
        return checked_polygon(corners, what)
    except OverflowError:  # JSON's whole numbers have no limit.
        raise InputError(_FORM) from None
    except InputError as error:
        raise InputError(f"{error}.") from None
