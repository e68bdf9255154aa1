"""What a kind of detector is made of. `oddwatch.edge.bundle.Bundle` lists the kinds.

Each is a package in `edge/`, named like its part of the bundle:

- `model.py` has the frozen `Model`.
- `detector.py` has its `Detector`, and is a `Scoring`.
- `training.py` has what it adds to a summary and how it is fitted, and is a `Training`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from random import Random
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, cast

import numpy as np

from oddwatch.edge.frames import Doubles, Floats, Region
from oddwatch.kernels.flow import CELL

if TYPE_CHECKING:
    from oddwatch.edge.actions.classifier import ActionClassifier
    from oddwatch.edge.backend import Backend
    from oddwatch.edge.incidents import IncidentTracker
    from oddwatch.edge.motion.combinations import Weights
    from oddwatch.edge.scene import Scene
    from oddwatch.edge.settings import Settings
    from oddwatch.edge.training.summary import Summary
    from oddwatch.edge.view import View

JUDGE_EVERY_S = 0.45
"""For what changes too slowly to be judged in every frame, such as a track or an action."""


@dataclass(frozen=True, eq=False)
class Alarm:
    """A detector's threshold, with the evidence that it was set from."""

    level: float
    """The detector's raw score that is reported as 1.0."""
    peaks: Floats
    """(n,) the highest raw scores of separate incidents in held-out footage, highest first."""
    seconds: float
    """How much held-out footage there was."""

    def __post_init__(self) -> None:
        if not (0 < self.level < np.inf and 0 <= self.seconds < np.inf and self.peaks.ndim == 1):
            raise ValueError("an alarm needs a positive level, a length of footage and a list of peaks")


UNCALIBRATED = Alarm(2.0**100, np.zeros(0, np.float32), 0.0)
"""An alarm that never fires, for a model whose level is yet to be found."""


class Model(Protocol):
    """A frozen dataclass that `oddwatch.edge.flatten` can store."""

    @property
    def alarm(self) -> Alarm | None:
        """None for a model that takes no share of the false alarms."""

    @property
    def least_level(self) -> float:
        """The raw score under which no threshold is set, however uniform the footage was."""

    def fits(self, view: View | None) -> bool:
        """Whether its maps have the view's size. The kernels check no bounds."""


class Finding(NamedTuple):
    """What a detector is reacting to, in working pixels."""

    box: Region
    reason: str
    path: Doubles | None = None
    """(points, 2) x and y."""
    action: str | None = None


class Detector(ABC):
    """Applies one model to one scene."""

    level = 1.0
    """The raw score that opens an incident."""

    @abstractmethod
    def score(self, scene: Scene) -> float:
        """Return the raw score of the scene's latest picture."""

    @abstractmethod
    def finding(self) -> Finding:
        """Say what the latest score is about."""

    def heat(self, cells: tuple[int, int], score: float) -> Floats:
        """Return the raw score of each cell. By default, the latest `score` fills the finding's box."""
        heat = np.zeros(cells, np.float32)
        left, top, right, bottom = (max(round(edge / CELL), 0) for edge in self.finding().box)
        heat[top:bottom, left:right] = score
        return heat

    def forget(self) -> None:  # noqa: B027
        """Drop what depends on the latest pictures, after a break in the stream."""

    def warm_up(self) -> None:
        """Call the kernels that ordinary pictures leave unused."""
        self.finding()


class Context(NamedTuple):
    """What a detector may be built with."""

    scene: Scene
    settings: Settings
    backend: Backend | None = None
    weights: Weights | None = None
    classifier: ActionClassifier | None = None
    incidents: Mapping[str, IncidentTracker] = {}
    """Of the kinds that are listed earlier."""


class Scoring(Protocol):
    """A kind's `detector.py`."""

    def build(self, model: Any, context: Context) -> Detector | None:
        """Return None if this model, with these settings, does not judge video."""


class SummaryPart(Protocol):
    """What one kind keeps of footage. Each attribute is a `Reservoir`, or a float or array that adds up."""

    def learn(self, scene: Scene, keys: Random) -> None:
        """Take in the scene's latest picture. `keys` draws the keys for reservoirs."""


class Training(Protocol):
    """A kind's `training.py`."""

    new_summary: Callable[[View], SummaryPart]
    CALIBRATION: Literal["held out", "held out and final", "own"]
    """Which models' scores set its level. With "own", `fit` finds the peaks itself."""

    def fit(self, summary: Summary) -> Model | str:
        """Return the model, or a sentence on why there is none."""


class Kind(NamedTuple):
    """A kind of detector. Its modules load on first use, so that scoring never imports training."""

    name: str
    """As in events."""
    part: str
    """The name of its package, and of its part of a bundle."""
    from_footage: bool
    """Whether `train` learns it. Otherwise it is taught by a command of its own."""

    def scoring(self) -> Scoring:
        return cast(Scoring, import_module(f"oddwatch.edge.{self.part}.detector"))

    def training(self) -> Training:
        return cast(Training, import_module(f"oddwatch.edge.{self.part}.training"))
