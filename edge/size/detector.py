"""Judges the size and build of what moves."""

import math
from functools import partial
from operator import itemgetter

import numpy as np

from oddwatch.edge.areas import gap
from oddwatch.edge.cues import RELEASE
from oddwatch.edge.frames import Region
from oddwatch.edge.kinds import Context, Detector, Finding
from oddwatch.edge.motion.features import USUAL_REASON
from oddwatch.edge.scene import Scene
from oddwatch.edge.size.model import SizeModel
from oddwatch.kernels.flow import CELL
from oddwatch.kernels.pieces import SCORE, VERDICT_COLUMNS, judge_pieces
from oddwatch.kernels.tracking import LEAST_CELLS
from oddwatch.kernels.trails import FORGET_S

LARGE = "larger than what usually moves here"
GLIDING = "rolls or glides, unlike what usually moves here"
_PLAINLY_LARGER = math.log(2)


def build(model: SizeModel, context: Context) -> Detector:
    return SizeDetector(model, context)


class SizeDetector(Detector):
    """Scores each piece of steady motion against those that training saw at its place."""

    doubt = 1.5

    def __init__(self, model: SizeModel, context: Context) -> None:
        rows, columns = context.scene.view.cells
        self._usual, self._motion = model.usual, context.cues.get("motion")
        self._notable = RELEASE * model.alarm.level
        self._memory = np.zeros((rows, columns, 4), np.float32)
        self._verdicts = np.zeros((rows * columns // LEAST_CELLS, VERDICT_COLUMNS), np.float32)
        self._means = np.zeros((len(self._verdicts), 4))
        self._count, self._idle_s, self._discount = 0, 0.0, 1.0

    def score(self, scene: Scene) -> float:
        self._count = 0
        if scene.moving < LEAST_CELLS:
            self._idle_s += scene.interval_s
            return 0.0
        if self._idle_s:
            self._memory *= math.exp(-self._idle_s / FORGET_S)
            self._idle_s = 0.0
        pieces = scene.pieces()
        self._count = len(pieces.rows)
        top = judge_pieces(
            scene.flow.cells,
            scene.moving,
            pieces.owners,
            pieces.rows,
            self._usual,
            scene.interval_s,
            self._memory,
            self._means,
            self._verdicts,
        )
        if self._motion and top > self._notable:
            top = self._without_recurring(self._motion.detector)
        # Fewer frames than in training catch less of a swinging leg, and everything looks steadier.
        # Sparse ones may even catch each step at the same point.
        fewer = max(scene.interval_s * scene.view.rate_hz, 1)
        self._discount = fewer if scene.sparse else math.sqrt(fewer)
        return top / self._discount

    def _without_recurring(self, motion: Detector) -> float:
        """Clear the scores of the pieces that keep coming back, and return the highest that is left."""
        highest = 0.0
        for piece, (left, top, right, bottom, score, _) in enumerate(self._verdicts[: self._count].tolist()):
            if score > self._notable and motion.has_discounted(
                (CELL * left, CELL * top, CELL * right, CELL * bottom)
            ):
                self._verdicts[piece, SCORE] = 0
            else:
                highest = max(highest, score)
        return highest

    def findings(self, least: float) -> list[Finding]:
        found: list[Finding] = []
        verdicts = sorted(self._verdicts[: self._count].tolist(), key=itemgetter(SCORE), reverse=True)
        for left, top, right, bottom, score, larger in verdicts:
            if not score or (found and score / self._discount < least):
                break
            box = CELL * left, CELL * top, CELL * right, CELL * bottom
            found.append(Finding(score / self._discount, box, partial(self._reason, box, larger)))
        return found

    def _reason(self, box: Region, larger: float) -> str:
        """What is plainly odd in how a thing moves says more than its build: a cyclist is fast above all."""
        if motion := self._motion:
            for finding in motion.findings():
                is_odd = motion.scaled(finding.score) >= RELEASE and not gap(box, finding.box)
                if is_odd and (reason := finding.reason()) != USUAL_REASON:
                    return reason
        return LARGE if larger > _PLAINLY_LARGER else GLIDING

    def forget(self) -> None:
        self._memory[:], self._count = 0, 0
