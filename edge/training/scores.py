"""The peaks of the incidents that detectors would raise in some footage, which thresholds are set from."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.cues import RELEASE, Cue
from oddwatch.edge.flatten import Arrays
from oddwatch.edge.frames import Floats, Region
from oddwatch.edge.incidents import HOLD_S
from oddwatch.edge.kinds import Context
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
    box: Region
    reason: str


class Scores(NamedTuple):
    """The highest peaks of each kind, highest first."""

    seconds: Mapping[str, float] = {}
    """How much footage each kind has scored."""
    held_out: Mapping[str, Floats] = {}
    """By models that had not seen the footage."""
    final: Mapping[str, Floats] = {}
    """By the model that will be used."""
    oddities: Sequence[Oddity] = ()
    """Those of the highest `held_out` peaks of each kind. They point into the footage, so are not stored."""

    def joined(self, other: "Scores") -> "Scores":
        """Return the outcome of both pieces of footage."""
        return Scores(
            {
                kind: self.seconds.get(kind, 0) + other.seconds.get(kind, 0)
                for kind in {**self.seconds, **other.seconds}
            },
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
        return {f"scored_s/{kind}": np.array(seconds) for kind, seconds in self.seconds.items()} | peaks

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Scores":
        peaks = {name.removeprefix("peaks/"): arrays[name] for name in arrays if name.startswith("peaks/")}
        return cls({kind: float(arrays[f"scored_s/{kind}"]) for kind in peaks}, peaks)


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
        self._pipeline, self._clip = pipeline, clip
        self._seconds: dict[str, float] = defaultdict(float)
        self._held_out: dict[str, PeakFinder] = defaultdict(PeakFinder)
        self._oddities: dict[str, dict[int, Oddity]] = defaultdict(dict)
        self._least_oddity: dict[str, float] = {}
        self._final = {
            kind.name: (detector, PeakFinder())
            for kind, model in (final.models() if final else ())
            if kind.from_footage and kind.training().CALIBRATION == "held out and final"
            if (detector := kind.scoring().build(model, Context(pipeline.scene, pipeline.settings)))
        }

    def record(self, time_s: float) -> None:
        """Call it after each frame that the pipeline has analysed."""
        pipeline = self._pipeline
        for detector, finder in self._final.values():
            finder.add(detector.score(pipeline.scene), time_s)
        for kind, cue in pipeline.cues.items():
            finder = self._held_out[kind]
            self._seconds[kind] += pipeline.scene.interval_s * cue.detector.judging
            if finder.add(cue.raw, time_s) and cue.raw > self._least_oddity.get(kind, 0):
                self._note_oddity(cue, time_s, len(finder.found))

    def _note_oddity(self, cue: Cue, time_s: float, peak: int) -> None:
        kind, kept = cue.kind.name, self._oddities[cue.kind.name]
        for finding in cue.detector.findings(math.inf)[:1]:
            kept[peak] = Oddity(cue.raw, kind, self._clip, time_s, finding.box, finding.reason())
        if len(kept) > KEPT_ODDITIES:
            self._least_oddity[kind] = kept.pop(min(kept, key=lambda peak: kept[peak].score)).score

    def scores(self) -> Scores:
        """Return what was recorded."""
        held_out = {kind: finder.finish() for kind, finder in self._held_out.items()}
        final = {kind: finder.finish() for kind, (_, finder) in self._final.items()}
        oddities = [oddity for kept in self._oddities.values() for oddity in kept.values()]
        return Scores().joined(Scores(self._seconds, held_out, final, oddities))
