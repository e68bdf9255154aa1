"""Raises the actions that the owner listed."""

import math
from functools import partial

from oddwatch.edge.actions.classifier import ActionClassifier
from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.frames import Region
from oddwatch.edge.kinds import JUDGE_EVERY_S, Context, Detector, Finding
from oddwatch.edge.scene import Scene

MOST_ACTORS = 6
"""Actors are looked at in turn, and in a crowd only the largest."""
_CONFIRMATIONS = 3


def build(model: ActionModel, context: Context) -> Detector | None:
    wanted, classifier = context.settings.alert_on, context.classifier
    return ActionDetector(classifier, context.scene, wanted) if wanted and classifier else None


class ActionDetector(Detector):
    """Scores from 1 to 2, higher for a closer match, once a listed action is seen several times running."""

    def __init__(self, classifier: ActionClassifier, scene: Scene, wanted: tuple[str, ...]) -> None:
        self._classifier, self._wanted = classifier, wanted
        self._tracker, self._history = scene.use_tracker(), scene.use_history()
        self._waited_s = 0.0
        self._streaks: dict[str, int] = {}
        self._found: list[Finding] = []
        self._turn = 0
        self._suspect: Region = (0, 0, 0, 0)

    def score(self, scene: Scene) -> float:
        self._waited_s += scene.interval_s
        if self._waited_s >= JUDGE_EVERY_S:
            self._waited_s, self._found = 0.0, self._judge() if scene.moving or self._streaks else []
        return self._found[0].score if self._found else 0.0

    def _judge(self) -> list[Finding]:
        seen = [
            (found.distance, found.action, box)
            for box in self._next_boxes()
            if (found := self._classifier.classify(box)) and found.action in self._wanted
        ]
        self._suspect = min(seen)[2] if seen else self._suspect
        earlier = self._streaks
        self._streaks = {action: streak - 1 for action, streak in earlier.items() if streak > 1}
        self._streaks |= {
            action: min(earlier.get(action, 0) + 1, 2 * _CONFIRMATIONS) for _, action, _ in seen
        }
        return [
            Finding(2 - distance, box, partial("looks like {}".format, action), action=action)
            for distance, action, box in sorted(seen)
            if self._streaks[action] >= _CONFIRMATIONS
        ]

    def _next_boxes(self) -> list[Region]:
        """Return the actor whose turn it is, and where a listed action was just seen or has moved to."""
        # Limbs that swing to and fro keep breaking their tracks, so the busiest spot may have to do.
        boxes = self._tracker.boxes()[:MOST_ACTORS] or list(filter(None, [self._history.busiest()]))
        if not boxes:
            return []
        self._turn += 1
        chosen = {boxes[self._turn % len(boxes)]}
        if self._streaks:
            chosen.add(min(boxes, key=lambda box: math.dist(box, self._suspect)))
            chosen.add(self._suspect)
        return sorted(chosen)

    def findings(self, least: float) -> list[Finding]:
        return self._found

    def forget(self) -> None:
        self._found, self._streaks = [], {}
