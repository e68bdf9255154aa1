"""What lets a decoder sleep: whether a scene is at rest, and whether two of its pictures show the same."""

import math

import numpy as np

from oddwatch.edge.frames import Bytes, Frame
from oddwatch.edge.scaler import Scaler
from oddwatch.edge.scene import Scene
from oddwatch.kernels.flow import measure_change
from oddwatch.kernels.steadying import sift
from oddwatch.kernels.stillness import count_unlike

REST_S = 1.5
"""A scene is at rest when nothing has moved for this long."""
_LEAST_MOVING, _LEAST_CHANGED = 3, 2
"""So many cells with flow, or changed between two checks, are more than noise."""
_NOISY_SHARE, _NOISE_TIMES = 0.05, 3
"""Noise is everywhere and a thing is not. A cell has changed if it differs far more than all but a few."""
_LEAST_GATE, _MOST_GATE = 60, 160
"""In a cell's summed grey levels. Where noise asks for more than the second, its look decides."""
_MOST_NOISE = 400
"""A difference that is this large all over is no noise."""


class Rest:
    """Follows a scene, and knows since when nothing has moved in it."""

    def __init__(self) -> None:
        self._since_s, self._had_flow = math.inf, False

    def disturb(self) -> None:
        """Start counting again from the next picture."""
        self._since_s = math.inf

    def follow(self, scene: Scene, time_s: float) -> None:
        """Take in a measured picture. Flow in just one is a keyframe's fresh noise."""
        has_flow, activity = scene.moving >= _LEAST_MOVING, scene.activity
        if (has_flow and self._had_flow) or (activity and activity.lasting) or time_s < self._since_s:
            self._since_s = time_s
        self._had_flow = has_flow

    def has_lasted(self, time_s: float) -> bool:
        """Whether the scene is at rest."""
        return time_s - self._since_s >= REST_S


class StillnessCheck:
    """A `Stillness` that compares pictures at a scene's working size, in its watched cells."""

    def __init__(self, scene: Scene) -> None:
        self.wants_repeats = False
        """Whether an exact repeat is news, as it is from a camera that always shows noise."""
        self._repeated: dict[str, bool] = {}
        self._scaler, self._shape = Scaler(scene.view), (scene.view.height, scene.now.shape[1])
        self._change, self._width = np.zeros_like(scene.flow.change), scene.view.width
        self._watched = np.zeros(self._change.shape, np.uint8)
        self._watched[:, : scene.watched.shape[1]] = scene.watched
        self._noise_rank = self._change.size - 1 - int(_NOISY_SHARE * scene.watched.sum())

    def shrunk(self, frame: Frame) -> Bytes:
        picture = np.zeros(self._shape, np.uint8)
        self._scaler(frame.luma, frame.limited_range, picture)
        return picture

    def differ(self, picture: Bytes, other: Bytes) -> bool:
        return self._differ(picture, other, "keyframes")

    def has_marks(self, picture: Bytes, background: Bytes | None) -> bool:
        if background is None:
            greys = np.sort(picture[::8, : self._width : 8], axis=None)
            background = np.full_like(picture, greys[len(greys) // 2])
        return self._differ(picture, background, "marks")

    def _differ(self, picture: Bytes, other: Bytes, comparison: str) -> bool:
        measure_change(picture, other, self._change)
        repeats = not sift(self._change, self._watched)[2]
        # An encoder that is short of bits may repeat a picture at the same point of every group.
        repeated, self._repeated[comparison] = self._repeated.get(comparison), repeats
        if repeats:
            return self.wants_repeats and not repeated
        noise = int(np.partition(self._change, self._noise_rank, axis=None)[self._noise_rank])
        sure = max(_NOISE_TIMES * noise, _LEAST_GATE)
        unlike = count_unlike(picture, other, self._width, self._change, _MOST_GATE, sure, noise**2 / 2)
        return unlike >= _LEAST_CHANGED or noise > _MOST_NOISE

    def warm_up(self) -> None:
        """Call the kernels."""
        self.differ(np.zeros(self._shape, np.uint8), np.ones(self._shape, np.uint8))
