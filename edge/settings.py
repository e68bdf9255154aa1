"""What may differ between two cameras that share a bundle."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

from oddwatch.edge.areas import Polygon, checked_polygon
from oddwatch.edge.errors import InputError

LEAST_SENSITIVITY, MOST_SENSITIVITY = 0.25, 4.0


@dataclass(frozen=True)
class Settings:
    """Areas are in fractions of the view, from its top left, in any form that the site file takes."""

    online: bool = True
    """Whether the weights go on learning."""
    ignore: tuple[Polygon, ...] = ()
    zones: Mapping[str, Polygon] = field(default_factory=dict)
    """Events name the zones that they touch."""
    alert_on: tuple[str, ...] = ()
    """Actions that raise an event by themselves."""
    sensitivity: float = 1.0
    """Multiplies every score."""

    def __post_init__(self) -> None:
        if not LEAST_SENSITIVITY <= self.sensitivity <= MOST_SENSITIVITY:
            raise InputError(f"sensitivity must be from {LEAST_SENSITIVITY:g} to {MOST_SENSITIVITY:g}")
        if not all(isinstance(name, str) and name.strip() for name in self.zones):
            raise InputError("every zone needs a name")
        zones = {name: checked_polygon(corners, f"zone {name!r}") for name, corners in self.zones.items()}
        object.__setattr__(
            self, "alert_on", tuple(unicodedata.normalize("NFC", name) for name in self.alert_on)
        )
        object.__setattr__(self, "zones", zones)
        object.__setattr__(
            self, "ignore", tuple(checked_polygon(area, "an ignored area") for area in self.ignore)
        )
