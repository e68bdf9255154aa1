"""The online weights by place, which quieten what keeps happening at one spot."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from oddwatch.edge.frames import Doubles, Region
from oddwatch.kernels.activity import BLOCK
from oddwatch.kernels.recurrence import AROUND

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
            left, top, right, bottom = (int(edge // BLOCK) for edge in box)
            around = np.s_[
                max(top - AROUND, 0) : bottom + AROUND + 2, max(left - AROUND, 0) : right + AROUND + 2
            ]
            for memory in self.memories.values():
                memory[around] = 0
