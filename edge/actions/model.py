"""The frozen model that names actions."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oddwatch.edge.actions.dictionary import UNKNOWN, Dictionary, Labels
from oddwatch.edge.frames import Floats
from oddwatch.edge.view import View
from oddwatch.kernels.gestures import LENGTH

DESCRIPTOR = 1
"""The edition of the descriptor that `MotionHistory` makes."""


class Classification(NamedTuple):
    """An action's name, which is "unknown" from a distance of 1."""

    action: str
    distance: float


@dataclass(frozen=True, eq=False)
class ActionModel:
    """A dictionary of actions."""

    dictionary: Dictionary = field(metadata={"inline": True})
    descriptor: int | None = None
    """The edition of the descriptor that it learned from; None for a user's own features."""

    alarm: ClassVar[None] = None
    least_level: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        if self.for_camera and (self.descriptor != DESCRIPTOR or len(self.dictionary.centre) != LENGTH):
            raise ValueError("its actions were learned from another descriptor")

    def fits(self, view: View | None) -> bool:
        return True

    @property
    def for_camera(self) -> bool:
        """Whether it was trained on clips, and so can judge video."""
        return self.descriptor is not None

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the actions."""
        return self.dictionary.classes

    def classify(self, descriptors: ArrayLike) -> Classification:
        """Judge one descriptor (p,), or all those of a clip (windows, p).

        Windows vote, the closer the louder, and the distance is the least among the winner's.
        """
        return self.vote(*self.dictionary.nearest(np.atleast_2d(descriptors)))

    def vote(self, labels: Labels, distances: Floats) -> Classification:
        """Finish `classify` from each window's class and distance, wherever they were computed."""
        label, distance = labels[0], distances[0]
        if len(labels) > 1:
            label = np.bincount(labels, 1 / (distances**4 + 1e-12)).argmax()
            distance = distances[labels == label].min(initial=np.inf)
        share = float(distance / np.float32(self.dictionary.reach))
        return Classification(self.classes[label] if share < 1 else UNKNOWN, share)
