"""The peaks of the incidents that detectors would raise in some footage, which thresholds are set from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.flatten import Arrays
from oddwatch.edge.frames import Floats
from oddwatch.edge.incidents import HOLD_S, RELEASE
from oddwatch.edge.kinds import Context, Finding
from oddwatch.edge.pipeline import Pipeline

KEPT_PEAKS = 2000
KEPT_ODDITIES = 12


class PeakFinder:
    """Finds the top score of each incident that a stream of scores would raise at some threshold."""

    def __init__(self) -> None:
        self.found: list[float] = []
        self._top, self._high_s, self._trough = 0.0, 0.0, 0.0

    def add(self, score: float, time_s: float) -> bool:
        """Take the next raw score, and return whether it is the highest of its incident so far."""
        if not self._top:
            # The slope down from one peak is not another.
            self._trough = min(self._trough, score)
            if RELEASE * score <= self._trough:
                return False
        highest = score > self._top
        if score >= RELEASE * self._top:
            self._top, self._high_s = max(self._top, score), time_s
        elif time_s - self._high_s >= HOLD_S:
            self.found.append(self._top)
            self._top, self._trough = 0.0, score
        return highest

    def finish(self) -> Floats:
        """Return all the peaks."""
        return np.array([*self.found, self._top] if self._top else self.found, np.float32)


class Oddity(NamedTuple):
    """Where and when an incident peaked."""

    score: float
    """The detector's raw score."""
    kind: str
    clip: int
    """The clip's number among those of one training run."""
    time_s: float
    finding: Finding


class Scores(NamedTuple):
    """The highest peaks of each kind, highest first."""

    seconds: float = 0.0
    held_out: Mapping[str, Floats] = {}
    """By models that had not seen the footage."""
    final: Mapping[str, Floats] = {}
    """By the model that will be used."""
    oddities: Sequence[Oddity] = ()
    """Those of the highest `held_out` peaks of each kind. They point into the footage, so are not stored."""

    def joined(self, other: "Scores") -> "Scores":
        """Return the outcome of both pieces of footage."""
        return Scores(
            self.seconds + other.seconds,
            _pooled(self.held_out, other.held_out),
            _pooled(self.final, other.final),
            _strangest([*self.oddities, *other.oddities]),
        )

    def peaks(self, kind: str) -> Floats:
        """Return the higher at each rank: a rare habit that the folds learned may escape the final fit."""
        lists = [peaks.get(kind, np.zeros(0, np.float32)) for peaks in (self.held_out, self.final)]
        longest = max(map(len, lists))
        higher: Floats = np.maximum(*(np.pad(peaks, (0, longest - len(peaks))) for peaks in lists))
        return higher

    def arrays(self) -> Arrays:
        """Return what `from_arrays` needs."""
        peaks = {f"peaks/{kind}": self.peaks(kind) for kind in self.held_out}
        return {"scored_s": np.array(self.seconds), **peaks}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Scores":
        peaks = {name.removeprefix("peaks/"): arrays[name] for name in arrays if name.startswith("peaks/")}
        return cls(float(arrays["scored_s"]), peaks)


def _pooled(*parts: Mapping[str, Floats]) -> dict[str, Floats]:
    kinds = {kind: [part[kind] for part in parts if kind in part] for each in parts for kind in each}
    return {kind: np.sort(np.concatenate(lists))[::-1][:KEPT_PEAKS] for kind, lists in kinds.items()}


def _strangest(oddities: list[Oddity]) -> list[Oddity]:
    oddities.sort(key=lambda oddity: (oddity.kind, -oddity.score))
    kinds = groupby(oddities, lambda oddity: oddity.kind)
    return [oddity for _, alike in kinds for oddity in islice(alike, KEPT_ODDITIES)]


class ScoreRecorder:
    """Follows a pipeline's detectors, and beside them those of a `final` bundle on the same scene."""

    def __init__(self, pipeline: Pipeline, final: Bundle | None = None, clip: int = 0) -> None:
        self._pipeline, self._clip, self._seconds = pipeline, clip, 0.0
        self._held_out: dict[str, PeakFinder] = defaultdict(PeakFinder)
        self._oddities: dict[tuple[str, int], Oddity] = {}
        self._final = {
            kind.name: (detector, PeakFinder())
            for kind, model in (final.models() if final else ())
            if kind.from_footage and kind.training().CALIBRATION == "held out and final"
            if (detector := kind.scoring().build(model, Context(pipeline.scene, pipeline.settings)))
        }

    def record(self, time_s: float) -> None:
        """Call it after each frame that the pipeline has analysed."""
        pipeline = self._pipeline
        if pipeline.incidents:
            self._seconds += pipeline.scene.interval_s
        for detector, finder in self._final.values():
            finder.add(detector.score(pipeline.scene), time_s)
        for kind, tracker in pipeline.incidents.items():
            finder, score = self._held_out[kind], tracker.level_to_raise
            if finder.add(score, time_s):
                oddity = Oddity(score, kind, self._clip, time_s, tracker.detector.finding())
                self._oddities[kind, len(finder.found)] = oddity

    def scores(self) -> Scores:
        """Return what was recorded."""
        held_out = {kind: finder.finish() for kind, finder in self._held_out.items()}
        final = {kind: finder.finish() for kind, (_, finder) in self._final.items()}
        return Scores().joined(Scores(self._seconds, held_out, final, [*self._oddities.values()]))
