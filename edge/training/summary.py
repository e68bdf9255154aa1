"""What training keeps of footage: sums and samples of bounded size, from which a bundle can be fitted."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.bundle import KINDS
from oddwatch.edge.examples import Example
from oddwatch.edge.flatten import Arrays
from oddwatch.edge.frames import Frame
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.training.clock import ClockSummary, TickCounter
from oddwatch.edge.training.reference import PictureSummary
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.scores import ScoreRecorder, Scores
from oddwatch.edge.view import View


class Summary:
    """Of any length of one view's footage. To forget an hour, keep one for each and leave that one out."""

    def __init__(self, view: View) -> None:
        self.view, self.pictures, self.clock = view, PictureSummary(view), ClockSummary(view)
        self.parts: dict[str, Any] = {
            kind.part: kind.training().new_summary(view) for kind in KINDS if kind.from_footage
        }
        """What each kind keeps, by the name of its part."""
        self.scores = Scores()
        """How models that had not learned this footage scored it. They set the thresholds."""
        self.examples: Sequence[Example] = ()
        """The owner's verdicts, which a fit may use as labels. They are neither merged nor stored."""

    @property
    def seconds(self) -> float:
        """The length of the footage."""
        return self.pictures.seconds

    @classmethod
    def merged(cls, view: View, summaries: Iterable[Self]) -> Self:
        """Return one summary of all the footage behind several, which stay as they are."""
        whole = cls(view)
        for summary in summaries:
            whole.merge(summary)
        return whole

    def merge(self, other: Self) -> None:
        """Take in the summary of other footage."""
        for (_, mine, name), (_, theirs, _) in zip(self._values(), other._values(), strict=True):
            mine[name] += theirs[name]
        self.scores = self.scores.joined(other.scores)

    def samples(self) -> dict[str, Reservoir]:
        """Return the random samples, by their paths."""
        values = {path: holder[name] for path, holder, name in self._values()}
        del values["pictures/longest_repeat"]
        return {path: value for path, value in values.items() if isinstance(value, Reservoir)}

    def thin(self, cutoffs: Mapping[str, float]) -> None:
        """Keep of each sample, from now on too, only what has a key under the cutoff for its path."""
        for path, sample in self.samples().items():
            sample.cutoff = min(sample.cutoff, cutoffs.get(path, math.inf))

    def arrays(self) -> Arrays:
        """Return all but the view, as `numpy.savez` can store it."""
        arrays = self.scores.arrays()
        for path, holder, name in self._values():
            value = holder[name]
            arrays |= value.arrays(path) if isinstance(value, Reservoir) else {path: np.asarray(value)}
        return arrays

    @classmethod
    def from_arrays(cls, view: View, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Undo `arrays`."""
        summary = cls(view)
        summary.scores = Scores.from_arrays(arrays)
        for path, holder, name in summary._values():
            if isinstance(holder[name], Reservoir):
                holder[name].restore(path, arrays)
            else:
                holder[name] += arrays[path]
        return summary

    def _values(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        """Yield the path of each value that adds up, the dictionary that holds it, and its name there."""
        for prefix, part in {"pictures": self.pictures, "clock": self.clock, **self.parts}.items():
            yield from ((f"{prefix}/{name}", vars(part), name) for name in vars(part) if name[0] != "_")


class Summariser:
    """Sums up what one pipeline's scene measures and its detectors score."""

    def __init__(self, pipeline: Pipeline, seed: int = 0) -> None:
        self._pipeline, self._keys = pipeline, Random(seed)
        self._ticks = TickCounter(pipeline.scene.view)
        self._begin()

    def _begin(self) -> None:
        self.summary, self._recorder = Summary(self._pipeline.scene.view), ScoreRecorder(self._pipeline)
        """Of the frames since the last `take`, as yet without their scores."""
        self._parts = [*self.summary.parts.values(), self.summary.pictures]

    def learn(self, time_s: float) -> None:
        """Take in the frame that the pipeline has just analysed."""
        pipeline, summary = self._pipeline, self.summary
        for part in self._parts:
            part.learn(pipeline.scene, self._keys)
        summary.pictures.note_repeat(pipeline.monitor.repeats.exact_s)
        self._ticks.count(pipeline.scene, float(time_s), summary.clock)
        self.score(time_s)

    def score(self, time_s: float) -> None:
        """Take in only that frame's scores."""
        self._recorder.record(time_s)

    def take(self) -> Summary:
        """Return the summary so far, and begin another."""
        summary = self.summary
        summary.scores = self._recorder.scores()
        self._begin()
        return summary

    def play(self, frames: Iterable[Frame], *, last: bool = False) -> Summary:
        """Return the summary of the stream's next frames. After the `last`, tracks under way count too."""
        pipeline = self._pipeline
        for frame in frames:
            if pipeline.step(*frame).analysed:
                self.learn(frame.time_s)
        if last:
            pipeline.interrupt("end")
            for part in self._parts:
                part.learn(pipeline.scene, self._keys)
        return self.take()
