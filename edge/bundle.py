"""Everything that scoring depends on, frozen into one record."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.change.model import ChangeModel, tile_grid
from oddwatch.edge.flatten import Flat, flatten
from oddwatch.edge.landmarks import Outlook
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.view import View


@dataclass(frozen=True, eq=False)
class Bundle:
    """A camera's trained models. `oddwatch.edge.flatten` says what a part may hold."""

    view: View | None = None
    motion: MotionModel | None = None
    change: ChangeModel | None = None
    outlook: Outlook | None = None
    tracks: TrackModel | None = None
    actions: ActionModel | None = None
    false_alarms_per_day: float | None = None
    """What the alarms of a camera's parts are set for, together."""

    def __post_init__(self) -> None:
        # The kernels check no bounds, so every map must fit the view that they will be run on.
        view, habits = self.view, self.motion and self.motion.habits
        fits = [
            not habits or (view and habits.speed.shape == view.cells),
            not self.change or (view and self.change.patterns.shape[:2] == tile_grid(view)),
            not self.outlook
            or (view and self.outlook.edges.shape == (view.height // 2 - 2, view.width // 2 - 2)),
        ]
        if self.false_alarms_per_day is not None and not self.false_alarms_per_day > 0:
            raise ValueError("false alarms a day must be above 0")
        if not all(fits):
            raise ValueError("a model does not fit the working size")

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the content, in hex. It is the same in every file format."""
        return content_hash(flatten(self))


def content_hash(flat: Flat) -> str:
    """SHA-256 over the manifest and each array's name, dtype, shape and values."""
    arrays = sorted(flat.arrays.items())
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays]
    digest = hashlib.sha256(json.dumps([flat.manifest, layout], sort_keys=True).encode())
    for _, array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
