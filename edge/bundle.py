"""Everything that scoring depends on, frozen into one record."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property

from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.change.model import ChangeModel
from oddwatch.edge.examples import Excused
from oddwatch.edge.flatten import Flat, flatten
from oddwatch.edge.hour.model import HourModel
from oddwatch.edge.kinds import Alarm, Kind, Model
from oddwatch.edge.landmarks import ReferenceView
from oddwatch.edge.look.model import LookModel
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.presence.model import PresenceModel
from oddwatch.edge.size.model import SizeModel
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.view import View


@dataclass(frozen=True, eq=False)
class Bundle:
    """A camera's trained models. `oddwatch.edge.flatten` says what a part may hold."""

    view: View | None = None

    # This is the one list of the kinds of detector. `oddwatch.edge.kinds` says what a kind consists of.
    motion: MotionModel | None = field(default=None, metadata={"kind": "motion"})
    size: SizeModel | None = field(default=None, metadata={"kind": "size", "event": "motion"})
    change: ChangeModel | None = field(default=None, metadata={"kind": "change"})
    look: LookModel | None = field(default=None, metadata={"kind": "look", "event": "change"})
    presence: PresenceModel | None = field(default=None, metadata={"kind": "presence"})
    hour: HourModel | None = field(default=None, metadata={"kind": "hour", "event": "presence"})
    tracks: TrackModel | None = field(default=None, metadata={"kind": "trajectory"})
    actions: ActionModel | None = field(default=None, metadata={"kind": "action", "from_footage": False})

    outlook: ReferenceView | None = None
    excused: Excused | None = None
    false_alarms_per_day: float | None = None
    """What the alarms of a camera's parts are set for, together."""

    def __post_init__(self) -> None:
        if self.false_alarms_per_day is not None and not self.false_alarms_per_day > 0:
            raise ValueError("false alarms a day must be above 0")
        parts = [self.outlook, *(model for _, model in self.models())]
        if not all(part.fits(self.view) for part in parts if part):
            raise ValueError("a model does not fit the working size")

    def models(self) -> Iterator[tuple[Kind, Model]]:
        """Yield each kind that it has a model for."""
        return ((kind, model) for kind in KINDS if (model := getattr(self, kind.part)))

    def alarms(self) -> dict[str, Alarm]:
        """Return the threshold of each kind that has one, by the kind's name."""
        return {kind.name: model.alarm for kind, model in self.models() if model.alarm}

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the content, in hex. It is the same in every file format."""
        return content_hash(flatten(self))


KINDS = [
    Kind(
        part.metadata["kind"],
        part.metadata.get("event", part.metadata["kind"]),
        part.name,
        part.metadata.get("from_footage", True),
    )
    for part in fields(Bundle)
    if "kind" in part.metadata
]
EVENT_KINDS = list(dict.fromkeys(kind.event for kind in KINDS))


def content_hash(flat: Flat) -> str:
    """SHA-256 over the manifest and each array's name, dtype, shape and values."""
    arrays = sorted(flat.arrays.items())
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays]
    digest = hashlib.sha256(json.dumps([flat.manifest, layout], sort_keys=True).encode())
    for _, array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
