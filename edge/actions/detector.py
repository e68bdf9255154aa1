"""Says what an actor is doing, and raises the actions that the owner listed."""

import math
from collections.abc import Collection

import numpy as np

from oddwatch.edge.actions.model import ActionModel, Verdict
from oddwatch.edge.actions.recorder import Recorder
from oddwatch.edge.alarms import GLIMPSE_S, Finding, Region, paint
from oddwatch.edge.backend import Backend
from oddwatch.edge.frames import Floats
from oddwatch.edge.results import Kind
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracks.tracker import Tracker

MOST_ACTORS = 6
"""Actors are looked at in turn, and in a crowd only the largest."""
_CONFIRMATIONS = 3


class Witness:
    """Keeps the last seconds of motion, and classifies a region of them when asked."""

    def __init__(self, model: ActionModel, scene: Scene, backend: Backend | None = None) -> None:
        self._nearest = backend.nearest(model.dictionary) if backend else model.dictionary.nearest
        self._model, self.recorder = model, Recorder(scene)

    def verdict(self, box: Region) -> Verdict | None:
        """Classify the actor that is in `box` now, unless it has moved too little."""
        descriptor = self.recorder.describe(box)
        return None if descriptor is None else self._model.vote(*self._nearest(descriptor[None]))

    def action(self, box: Region) -> str | None:
        """Return the verdict's action alone."""
        verdict = self.verdict(box)
        return None if verdict is None else verdict.action


class ActionDetector:
    """Scores from 1 to 2, higher for a closer match, once a listed action is seen several times running."""

    kind: Kind = "action"
    level = 1.0

    def __init__(
        self, witness: Witness, tracker: Tracker, wanted: Collection[str], cells: tuple[int, int]
    ) -> None:
        self._witness, self._tracker, self._wanted, self._cells = witness, tracker, wanted, cells
        self._waited_s = self._score = 0.0
        self._streaks: dict[str, int] = {}
        self._finding = Finding((0, 0, 0, 0), "")
        self._turn, self._suspect = 0, self._finding.box

    def score(self, scene: Scene) -> float:
        self._waited_s += scene.interval_s
        if self._waited_s >= GLIMPSE_S:
            self._waited_s, self._score = 0.0, self._judge() if scene.moving or self._streaks else 0.0
        return self._score

    def _judge(self) -> float:
        seen = [
            (verdict.distance, verdict.action, box)
            for box in self._next_boxes()
            if (verdict := self._witness.verdict(box)) and verdict.action in self._wanted
        ]
        self._suspect = min(seen)[2] if seen else self._suspect
        earlier = self._streaks
        self._streaks = {action: streak - 1 for action, streak in earlier.items() if streak > 1}
        self._streaks |= {
            action: min(earlier.get(action, 0) + 1, 2 * _CONFIRMATIONS) for _, action, _ in seen
        }
        confirmed = [sighting for sighting in seen if self._streaks[sighting[1]] >= _CONFIRMATIONS]
        if not confirmed:
            return 0.0
        distance, action, box = min(confirmed)
        self._finding = Finding(box, f"looks like {action}", action=action)
        return 2 - distance

    def _next_boxes(self) -> list[Region]:
        """Return the actor whose turn it is, and where a listed action was just seen or has moved to."""
        # Limbs that swing to and fro keep breaking their tracks, so the busiest spot may have to do.
        boxes = self._tracker.boxes()[:MOST_ACTORS] or list(filter(None, [self._witness.recorder.busiest()]))
        if not boxes:
            return []
        self._turn += 1
        chosen = {boxes[self._turn % len(boxes)]}
        if self._streaks:
            chosen.add(min(boxes, key=lambda box: math.dist(box, self._suspect)))
            chosen.add(self._suspect)
        return sorted(chosen)

    def finding(self) -> Finding:
        return self._finding

    def heat(self) -> Floats:
        return paint(np.zeros(self._cells, np.float32), self._finding.box, self._score)

    def forget(self) -> None:
        self._score, self._streaks = 0.0, {}
