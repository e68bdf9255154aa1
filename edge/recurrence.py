"""The online weights by place, which quieten what keeps happening at one spot."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from oddwatch.edge.frames import Doubles, Region
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.activity import BLOCK
from oddwatch.kernels.recurrence import AROUND, BEGAN_S, LULL_S, ONGOING_S, STIRRED_S

if TYPE_CHECKING:
    from oddwatch.edge.scene import Scene


def clock_s(scene: Scene) -> float:
    """Return the time that the weights go by. Wall time also runs while a camera is away."""
    return float(scene.wall_s or scene.time_s or 0)


class PlaceWeights:
    """One camera's, for each cue that keeps any. They outlive a change of bundle."""

    def __init__(self) -> None:
        self.memories: dict[str, Doubles] = {}
        """The kernels' `memory`, by the name of the cue."""

    def memory(self, name: str, grid: tuple[int, ...], channels: int) -> Doubles:
        """Return a cue's memory, which starts empty, as it does for another working size."""
        shape = (*grid, channels, 2)
        if name not in self.memories or self.memories[name].shape != shape:
            self.memories[name] = np.zeros(shape)
        return self.memories[name]

    def forget(self, boxes: Iterable[Region]) -> None:
        """Drop what was learned in and around boxes in working pixels."""
        for box in boxes:
            for memory in self.memories.values():
                memory[blocks_under(box, AROUND + 1)] = 0

    def is_restless(self, box: Region, time_s: float) -> bool:
        """Whether something in the box has been moving strangely, without a lull, for `DWELL_S`."""
        if not {"motion", "presence"} <= self.memories.keys():
            return False
        # Motion's weights spread far, so those of presence say where exactly it moves.
        motion, presence = (
            self.memories[name][blocks_under(box)][..., -1, :] for name in ("motion", "presence")
        )
        ongoing = (abs(time_s - motion[..., STIRRED_S]) < LULL_S) & (time_s - motion[..., BEGAN_S] > DWELL_S)
        return bool(
            ongoing.any()
            and presence.size
            and (abs(time_s - presence[..., STIRRED_S]) < ONGOING_S).mean() >= 0.5
        )


def blocks_under(box: Region, margin: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns of blocks under a box in working pixels, and so many more each way."""
    left, top = (max(math.floor(edge / BLOCK) - margin, 0) for edge in box[:2])
    right, bottom = (math.ceil(edge / BLOCK) + margin for edge in box[2:])
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
