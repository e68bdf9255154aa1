"""The online weights by place, which quieten what keeps happening at one spot."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from oddwatch.edge.frames import Doubles, Region
from oddwatch.edge.settled import DWELL_S
from oddwatch.kernels.activity import BLOCK
from oddwatch.kernels.recurrence import AROUND, BEGAN_S, FADE_S, LULL_S, MOST_TAU, STIRRED_S

if TYPE_CHECKING:
    from oddwatch.edge.scene import Scene

EXACTLY = "motion itself"
"""The memory of when each block was strange itself, since motion's weights spread far."""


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

    def to_bytes(self, time_s: float) -> bytes | None:
        """Return what `restore` needs, unless all will have faded by that time."""
        latest_s = max((memory[..., -1, STIRRED_S].max() for memory in self.memories.values()), default=0)
        if not latest_s or abs(time_s - latest_s) > MOST_TAU * FADE_S:
            return None
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **self.memories)
        return content.getvalue()

    def restore(self, content: bytes) -> None:
        """Undo `to_bytes`, before any detector has asked for its memory."""
        self.memories = dict(np.load(io.BytesIO(content), allow_pickle=False))

    def forget(self, boxes: Iterable[Region]) -> None:
        """Drop what was learned in and around boxes in working pixels."""
        for box in boxes:
            for memory in self.memories.values():
                memory[blocks_under(box, AROUND + 1)] = 0

    def is_restless(self, box: Region, time_s: float) -> bool:
        """Whether something in the box has been moving strangely, without a lull, for `DWELL_S`."""
        if "motion" not in self.memories:
            return False
        times_s = self.memories["motion"][blocks_under(box)][..., -1, :]
        ages_s = abs(time_s - times_s)
        ongoing = (ages_s[..., STIRRED_S] < LULL_S) & (ages_s[..., BEGAN_S] > DWELL_S)
        own_s = self.memories[EXACTLY][blocks_under(box)][..., 0, STIRRED_S]
        return bool(ongoing.any() and (abs(time_s - own_s) < DWELL_S).mean() >= 0.5)


def blocks_under(box: Region, margin: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns of blocks under a box in working pixels, and so many more each way."""
    left, top = (max(math.floor(edge / BLOCK) - margin, 0) for edge in box[:2])
    right, bottom = (math.ceil(edge / BLOCK) + margin for edge in box[2:])
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
