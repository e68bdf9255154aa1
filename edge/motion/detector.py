"""Judges how things move."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from oddwatch.edge.frames import Doubles, Floats, Region
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.motion.combinations import Weights
from oddwatch.edge.motion.features import Blocks, reason
from oddwatch.edge.motion.model import Habits, MotionModel
from oddwatch.edge.recurrence import EXACTLY, blocks_under, clock_s
from oddwatch.edge.regions import HotSpot, hot_spots
from oddwatch.edge.scene import Scene
from oddwatch.kernels.blocks import FEATURES, warm
from oddwatch.kernels.flow import CELL
from oddwatch.kernels.recurrence import (
    ENERGY,
    KNOWN,
    MOTION_CHANNELS,
    SCRATCH_PLANES,
    discount_motion,
    mark_errors,
)

SUSTAIN_S = 0.45
"""A score counts only in part until it has lasted this long, so that a lunge or a stumble raises little."""
_SUSTAIN_FRAMES = 2
"""At a low rate it must also last this many frames."""
_SMOOTHING, _FORMAT_1_SMOOTHING = (0.1, 2 / 3), (0.2, 1 / 2)
"""For how many seconds errors are averaged, and that part. A threshold holds only for its own pair."""
_TAUGHT_FROM = 0.5
"""A place teaches the weights by place when it scores this share of the level by itself."""
_BLOCKS_OF_A_THING = 25
_BLOCK_STEP = 2 * CELL


def build(model: MotionModel, context: Context) -> Detector | None:
    return MotionDetector(model, model.habits, context) if model.habits else None


class MotionDetector(Detector):
    """Scores moving blocks with sparse combinations, and averages the errors at each place."""

    def __init__(self, model: MotionModel, habits: Habits, context: Context) -> None:
        self._model = combinations = model.combinations
        self._scene, self._weights = context.scene, context.weights
        self._score: Callable[[Floats, Weights | None], Floats] = partial(combinations.score, sparse=True)
        if context.backend:
            errors = context.backend.errors(combinations)
            self._score = lambda X, state: combinations.weigh(errors(X), state)
        self._blocks, self._squared = Blocks(habits), bool(habits.squared)
        self._heat_s, self._brief_share = _SMOOTHING if habits.squared else _FORMAT_1_SMOOTHING
        self._heat = np.zeros(self._blocks.shape, np.float32)
        self._causes = np.zeros((*self._blocks.shape, FEATURES), np.float32)
        self._recurring = context.memory("motion", self._blocks.shape, MOTION_CHANNELS)
        self._exactly = context.memory(EXACTLY, self._blocks.shape, 1)
        level = model.alarm.level if model.alarm else 1.0
        self._strange = (_TAUGHT_FROM * level) ** (3 if self._squared else 2)
        self._scratch = np.zeros((SCRATCH_PLANES, *self._blocks.shape), np.float32)
        self._notes = np.zeros((*self._blocks.shape, 2)), np.zeros((*self._blocks.shape, 2), np.uint64)
        self._discounted = False
        self._none = np.zeros(0, np.float32)
        self._clock_s = self._latest = 0.0
        self._recent: deque[tuple[float, float]] = deque()

    def score(self, scene: Scene) -> float:
        blocks = self._blocks
        count = blocks.describe(scene.flow.cells, scene.trails, scene.moving) if scene.moving else 0
        errors = self._score(blocks.X[:count], self._weights) if count else self._none
        self._discounted = False
        # Errors this small reach a quarter of the level, and nearly every frame's are.
        if count and self._recurring is not None and float(np.add.reduce(errors)) > self._strange / 8:
            self._discount(scene, self._recurring, errors)
            self._discounted = True
        self._clock_s += scene.interval_s
        norm = 0.0
        # Once all heat has faded, a still view needs nothing more.
        if count or (self._recent and self._recent[-1][1]):
            kept = math.exp(-scene.interval_s / self._heat_s)
            norm = warm(self._heat, self._causes, blocks.index, blocks.X, errors, kept, self._squared)
        self._recent.append((self._clock_s, norm))
        least = _SUSTAIN_FRAMES if scene.sparse else 1
        while len(self._recent) > least and self._clock_s - self._recent[0][0] > SUSTAIN_S:
            self._recent.popleft()
        self._latest = max(min([score for _, score in self._recent]), self._brief_share * norm)
        if scene.sparse:
            # The threshold was set on averages of this many times more frames, whose noise is less.
            self._latest /= math.sqrt(max(scene.interval_s * scene.view.rate_hz, 1))
        return self._latest

    def _discount(self, scene: Scene, memory: Doubles, errors: Floats) -> None:
        moving = scene.flow.cells[: scene.moving], scene.trails, *scene.cell_greys()
        time_s, scratch = clock_s(scene), self._scratch
        discount_motion(
            memory, *moving, self._blocks.index, errors, self._strange, time_s, scratch, *self._notes
        )
        if self._exactly is not None:
            mark_errors(scratch, self._strange / _BLOCKS_OF_A_THING, time_s, self._exactly)

    def has_discounted(self, box: Region) -> bool:
        if not self._discounted:
            return False
        sums: list[float] = np.add.reduce(self._scratch[:, *blocks_under(box, 1)], axis=(1, 2)).tolist()
        return sums[KNOWN] > sums[ENERGY] / 2

    def warm_up(self) -> None:
        if self._recurring is not None:
            self._discount(self._scene, self._recurring, self._none)

    def findings(self, least: float) -> list[Finding]:
        # Block i is centred on pixel i * _BLOCK_STEP, and reaches one step each way.
        return [
            Finding(
                spot.score,
                spot.box(_BLOCK_STEP, -_BLOCK_STEP / 2, _BLOCK_STEP / 2),
                partial(self._reason, spot),
            )
            for spot in hot_spots(self._heat, 3, self._latest, least)
        ]

    def _reason(self, spot: HotSpot) -> str:
        """Explain what made the spot hot, which may have moved on since."""
        sample = self._causes[spot.peak]
        return reason(sample, self._model.residual(sample))

    def heat(self, cells: tuple[int, int]) -> Floats:
        rows, columns = cells
        return self._heat.repeat(2, axis=0).repeat(2, axis=1)[1 : rows + 1, 1 : columns + 1]

    def forget(self) -> None:
        self._heat[:] = 0
        self._recent.clear()
