"""The first pass over the footage: what happens where, in sums and samples of bounded size."""

import random
from collections.abc import Iterable
from itertools import islice
from typing import Self

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.change.model import tile_grid
from oddwatch.edge.frames import Bytes, Clip, Doubles, Floats, Frame
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracks.tracker import Tracker, is_reliable
from oddwatch.edge.training.folds import Part
from oddwatch.edge.training.sampling import Sample
from oddwatch.edge.view import FASTEST_HZ, View
from oddwatch.kernels.blocks import DIRECTIONS, LEAST_CELLS, SPEED_BINS, tally
from oddwatch.kernels.steadying import count_beats, count_ticks
from oddwatch.kernels.trails import Cells

_SAMPLED_CELLS = 150_000
_SAMPLED_PICTURES = 1000
_SAMPLED_POINTS = 100_000
_NEVER_S = -1e18


class Ticker:
    """Follows the changes of each cell through one clip, to count those that a clock's digit would make."""

    def __init__(self, view: View) -> None:
        self._streak = np.zeros(view.cells, np.uint8)
        self._earlier = np.zeros((2, *view.cells), np.uint16)
        self._ticked_s = np.full(view.cells, _NEVER_S)

    def step(self, scene: Scene, time_s: float, survey: "Survey") -> None:
        """Count a measured picture's changes in a survey."""
        count_ticks(scene.flow.change, self._streak, survey.ticks)
        count_beats(scene.flow.change, self._earlier, time_s, self._ticked_s, survey.beats)


class Survey:
    """What was seen in some footage."""

    def __init__(self, view: View) -> None:
        self.view, self.seconds = view, 0.0
        self.tally = np.zeros((*view.cells, DIRECTIONS + SPEED_BINS), np.float32)
        self.motion = Sample[tuple[Cells, Floats]](_SAMPLED_CELLS)
        """The moving cells and their trails, of whole frames."""
        self.settled = Sample[Bytes](_SAMPLED_PICTURES)
        self.glimpse: Bytes | None = None
        """The last picture of a clip that was too short for one to settle."""
        self.visits = np.zeros((*tile_grid(view), 3), np.float32)
        self.ticks = np.zeros((2, *view.cells), np.int32)
        """Each cell's strong changes, and those that lasted one frame."""
        self.beats = np.zeros(view.cells, np.float32)
        """How many of those were sudden, and kept a clock's time."""
        self.repeat_s = 0.0
        self.paths = Sample[Doubles](_SAMPLED_POINTS)
        self.tracked_s = self.reliable_s = 0.0
        """The summed durations of all tracks, and of the reliable ones."""

    def watch(
        self,
        pipeline: Pipeline,
        tracker: Tracker,
        ticker: Ticker,
        frames: Iterable[Frame],
        keys: random.Random,
    ) -> None:
        """Take in the next frames of a pipeline's stream."""
        scene, appearance = pipeline.scene, pipeline.appearance
        glances = appearance.count
        for frame in frames:
            if not pipeline.step(*frame).analysed:
                continue
            self._add_motion(scene, keys.random())
            self.add_paths(tracker, tracker.step(), keys)
            ticker.step(scene, float(frame.time_s), self)
            if appearance.count > glances and appearance.settled is not None:
                glances, key = appearance.count, keys.random()
                if key < self.settled.cutoff:
                    self.settled.add(key, 1, appearance.settled.copy())
        self.visits += appearance.visits
        appearance.visits[:] = 0
        self.repeat_s = max(self.repeat_s, pipeline.lookout.repeats.longest_s)

    def _add_motion(self, scene: Scene, key: float) -> None:
        self.seconds += scene.interval_s
        count = scene.moving
        if count:
            tally(scene.flow.cells, scene.trails, count, scene.interval_s, self.tally)
            if count >= LEAST_CELLS and key < self.motion.cutoff:
                self.motion.add(key, count, (scene.flow.cells[:count].copy(), scene.trails[:count].copy()))

    def add_paths(self, tracker: Tracker, paths: list[Doubles], keys: random.Random) -> None:
        """Take in the paths that a tracker has just ended."""
        self.tracked_s, tracker.tracked_s = self.tracked_s + tracker.tracked_s, 0.0
        for path in filter(is_reliable, paths):
            self.reliable_s += path[-1, 0] - path[0, 0]
            self.paths.add(keys.random(), len(path), path)

    def merge(self, other: Self) -> None:
        """Take in the survey of other footage."""
        self.seconds += other.seconds
        self.tally += other.tally
        self.motion.merge(other.motion)
        self.settled.merge(other.settled)
        self.visits += other.visits
        self.ticks += other.ticks
        self.beats += other.beats
        self.paths.merge(other.paths)
        self.tracked_s += other.tracked_s
        self.reliable_s += other.reliable_s
        self.repeat_s = max(self.repeat_s, other.repeat_s)


def choose_view(clip: Clip) -> View:
    """Return the working size and rate for footage that starts like this clip."""
    sizes, times = zip(
        *((frame.luma.shape, frame.time_s) for frame in islice(clip.frames(), 30)), strict=True
    )
    interval_s = float(np.median(np.diff(times))) if len(times) > 1 else 0
    height, width = sizes[0]
    return View.for_source(width, height, 1 / interval_s if interval_s > 0 else FASTEST_HZ)


def merged(view: View, surveys: Iterable[Survey]) -> Survey:
    """Return one survey of all the footage behind several."""
    whole = Survey(view)
    for survey in surveys:
        whole.merge(survey)
    return whole


def survey_part(view: View, part: Part) -> dict[int, Survey]:
    """Survey each fold of one clip."""
    surveys: dict[int, Survey] = {}
    pipeline, keys = Pipeline(Bundle(view)), random.Random(part.number)
    tracker, ticker, survey = Tracker(pipeline.scene), Ticker(view), None
    for fold, frames in part.stretches():
        survey = surveys.get(fold) or surveys.setdefault(fold, Survey(view))
        survey.watch(pipeline, tracker, ticker, frames, keys)
    if survey:
        survey.add_paths(tracker, tracker.finish(), keys)
        if pipeline.appearance.settled is None:
            survey.glimpse = pipeline.scene.half[:-1, : view.width // 2].copy()
    return surveys
