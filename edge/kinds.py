"""What a kind of detector is made of. `oddwatch.edge.bundle.Bundle` lists the kinds.

Each is a package in `edge/`, named like its part of the bundle:

- `model.py` has the frozen `Model`.
- `detector.py` has its `Detector`, and is a `Scoring`.
- `training.py` has what it adds to a summary and how it is fitted and added to, and is a `Training`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from random import Random
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, cast

import numpy as np

from oddwatch.edge.areas import cells_under
from oddwatch.edge.frames import Doubles, Floats, Region

if TYPE_CHECKING:
    from oddwatch.edge.actions.classifier import ActionClassifier
    from oddwatch.edge.backend import Backend
    from oddwatch.edge.cues import Cue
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
    curve: Doubles | None = None
    """(2, m) raw scores above the scores that they are reported as. Without it, they are in proportion."""

    def __post_init__(self) -> None:
        if not (0 < self.level < np.inf and 0 <= self.seconds < np.inf and self.peaks.ndim == 1):
            raise ValueError("an alarm needs a positive level, a length of footage and a list of peaks")
        if self.curve is not None and not (
            self.curve.ndim == 2
            and len(self.curve) == 2 <= self.curve.shape[1]
            and (np.diff(self.curve) > 0).all()
        ):
            raise ValueError("an alarm's curve must rise")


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
    """One place that a detector is reacting to."""

    score: float
    """The raw score of that place."""
    box: Region
    reason: Callable[[], str]
    """Says why, in words. It is called only for an incident's highest score so far, before the next frame."""
    path: Doubles | None = None
    """(points, 2) x and y in working pixels."""
    action: str | None = None
    subject: Hashable = None
    """Findings with different subjects never share an incident, even at one place."""
    sighting: Floats | None = None
    """What examples are compared by. The cue adds it."""


class Detector(ABC):
    """Applies one model to one scene."""

    moves = True
    """Whether what it finds can go elsewhere."""
    doubt = 1.0
    """Scores under the threshold are raised to this power. It is over 1 where a near miss means little."""
    judging = True
    """False while it lacks what it needs, such as the hour. That time backs no threshold."""
    gives_way = False
    """Whether it opens no incident about a moving thing that another kind's incident is already about."""

    @abstractmethod
    def score(self, scene: Scene) -> float:
        """Return the raw score of the scene's latest picture."""

    @abstractmethod
    def findings(self, least: float) -> list[Finding]:
        """Return the strangest place, with the latest score, and any others that score at least `least`."""

    def heat(self, cells: tuple[int, int]) -> Floats:
        """Return the raw score of each cell. By default, each finding's fills its box."""
        heat = np.zeros(cells, np.float32)
        for finding in self.findings(0.0)[::-1]:
            heat[cells_under(finding.box)] = finding.score
        return heat

    def has_discounted(self, box: Region) -> bool:
        """Return whether the weights by place have just quietened most of what moves in the box."""
        return False

    def take_over(self, earlier: Any) -> None:  # noqa: B027
        """Go on from the detector of this kind that judged the same scene until a change of bundle."""

    def forget(self) -> None:  # noqa: B027
        """Drop what depends on the latest pictures, after a break in the stream."""

    def warm_up(self) -> None:  # noqa: B027
        """Call the kernels that ordinary pictures leave unused."""


class Context(NamedTuple):
    """What a detector may be built with."""

    scene: Scene
    settings: Settings
    backend: Backend | None = None
    weights: Weights | None = None
    classifier: ActionClassifier | None = None
    cues: Mapping[str, Cue] = {}
    """Those that are listed earlier, by name."""

    def memory(self, name: str, grid: tuple[int, ...], channels: int) -> Doubles | None:
        """Return a cue's weights by place, or None if the weights are frozen."""
        return self.weights.places.memory(name, grid, channels) if self.weights else None


class Scoring(Protocol):
    """A kind's `detector.py`."""

    def build(self, model: Any, context: Context) -> Detector | None:
        """Return None if this model, with these settings, does not judge video."""


class SummaryPart(Protocol):
    """What one kind keeps of footage. Its public attributes are reservoirs, or numbers that add up."""

    def learn(self, scene: Scene, keys: Random) -> None:
        """Take in the scene's latest picture. `keys` draws the keys for reservoirs."""


class Addition(NamedTuple):
    """More that a trained model is to take for normal."""

    summary: Summary
    """Of footage that is normal throughout. It is empty if only some incidents are."""
    is_example: bool
    """Whether it shows false alarms. Their sightings quieten them, so a model must loosen nothing else."""
    routes: Sequence[Floats] = ()
    """Those of harmless incidents, as in a `Trace`."""


class Training(Protocol):
    """A kind's `training.py`."""

    new_summary: Callable[[View], SummaryPart]
    CALIBRATION: Literal["held out", "held out and final", "own"]
    """Which models' scores set its level. With "own", `fit` finds the peaks itself."""

    def fit(self, summary: Summary) -> Model | str:
        """Return the model, or a sentence on why there is none."""

    def add(self, model: Any, addition: Addition) -> Model:
        """Return the model with more taken for normal. Its threshold stays."""


class Kind(NamedTuple):
    """A kind of detector. Its modules load on first use, so that scoring never imports training."""

    name: str
    event: str
    """The `kind` of its events, which other detectors may share."""
    part: str
    """The name of its package, and of its part of a bundle."""
    from_footage: bool
    """Whether `train` learns it. Otherwise it is taught by a command of its own."""

    def scoring(self) -> Scoring:
        return cast(Scoring, import_module(f"oddwatch.edge.{self.part}.detector"))

    def training(self) -> Training:
        return cast(Training, import_module(f"oddwatch.edge.{self.part}.training"))
