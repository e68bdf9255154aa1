"""Cuts what a pipeline sees into periods, for a camera that learns."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from oddwatch.edge.areas import gap
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.examples import SightingList, no_sightings
from oddwatch.edge.frames import Floats, Frame
from oddwatch.edge.hour.model import clock_at
from oddwatch.edge.kinds import JUDGE_EVERY_S, Finding
from oddwatch.edge.pacing import GAP_S
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.recognition import ANY_HOUR
from oddwatch.edge.text import DAY_S
from oddwatch.edge.training.periods import HOUR_S, Period, Span, cutoffs_for_storing
from oddwatch.edge.training.summary import Summariser
from oddwatch.edge.view import FASTEST_HZ, LEAST_SIDE, View
from oddwatch.edge.warm_up import made_up_frames
from oddwatch.kernels.sightings import MOVING, STATE, X, Y, has_alike

FIRST_PERIOD_S = 300
"""Periods start this short, and are then as long as all the footage before them, up to an hour."""
_MOST_SIGHTINGS = 192


class Observer:
    """Follows one pipeline for as long as its working size stays. `past` spans the periods before."""

    def __init__(self, pipeline: Pipeline, past: Span) -> None:
        self.pipeline, self._summariser = pipeline, Summariser(pipeline, seed=past.end_s)
        self.age_s, self._start_s, self._earlier_s = float(past.end_s), past.end_s, past.footage_s
        self._time_s: float | None = None
        self._wall_s: float | None = past.wall_s or None
        self._sightings = SightingList(_MOST_SIGHTINGS)
        self.known = no_sightings()
        """The sightings of earlier periods."""
        self._followed: set[tuple[int, float]] = set()
        """The slot and starting time of each track that has been strange."""
        self._followed_s = -math.inf
        self._cutoffs: Mapping[str, float] = {}
        self._fitted_s = self._unfitted_s = 0.0

    @property
    def footage_s(self) -> float:
        """How much has been learned from, with the past."""
        return self._earlier_s + self._summariser.summary.seconds

    def set_cutoffs(self, cutoffs: Mapping[str, float], footage_s: float) -> None:
        """From the next period on, sample only what would get into the samples of so much footage."""
        self._cutoffs, self._fitted_s, self._unfitted_s = cutoffs, footage_s, 0.0

    def advance(self, frame: Frame, hurry: bool) -> Period | None:
        """Move the age on to a frame, whatever its health. Return the period that ends before it, if any.

        In a `hurry` a period is no longer than the first.
        """
        passed_s = min(max(frame.time_s - (self._time_s or frame.time_s), 0), GAP_S)
        if frame.wall_s and self._wall_s and frame.wall_s - self._wall_s > GAP_S and clock_at(self._wall_s):
            passed_s = min(frame.wall_s - self._wall_s, DAY_S)
        longest_s, ended = max(0 if hurry else self._earlier_s, FIRST_PERIOD_S), None
        if self._summariser.summary.seconds >= longest_s or self.age_s + passed_s >= self._start_s + HOUR_S:
            ended = self.take()
            self._start_s = round(self.age_s + passed_s)
        self.age_s, self._time_s, self._wall_s = self.age_s + passed_s, frame.time_s, frame.wall_s
        return ended

    def learn(self, frame: Frame) -> None:
        """Take in the frame that the pipeline has just analysed."""
        recogniser = self.pipeline.recogniser
        if (
            recogniser.seen
            and self.pipeline.open_incidents
            and any(map(self._is_first_time, recogniser.seen))
        ):
            self._summariser.score(frame.time_s)
        else:
            self._summariser.learn(frame.time_s)
        if (recogniser.seen or self._followed) and abs(frame.time_s - self._followed_s) >= JUDGE_EVERY_S:
            self._followed_s = frame.time_s
            self._follow_tracks()
        if recogniser.seen:
            self._sightings.add(recogniser.seen)

    def _is_first_time(self, sighting: Floats) -> bool:
        """What happened once stays odd, even in a view where it was most of the movement."""
        return bool(sighting[STATE] == MOVING) and not has_alike(self.known, sighting, ANY_HOUR, 1.0)

    def _follow_tracks(self) -> None:
        """Go on sighting what was strange for as long as it is tracked. Tomorrow another part may be."""
        scene, recogniser = self.pipeline.scene, self.pipeline.recogniser
        centres = [scene.view.width * each[[X, Y, X, Y]] for each in recogniser.seen if each[STATE] == MOVING]
        tracker, earlier, self._followed = scene.use_tracker(), self._followed, set()
        for slot in tracker.slots():
            track, box = (slot, float(tracker.path(slot)[0, 0])), tracker.box(slot)
            if track in earlier or any(not gap(box, tuple(centre)) for centre in centres):
                self._followed.add(track)
                recogniser.describe(Finding(0.0, box, str), moves=True)

    def take(self) -> Period | None:
        """End the period now, and return it unless it has no footage."""
        summary, sightings = self._summariser.take(), self._sightings.rows
        end_s = max(round(self.age_s), self._start_s + 1)
        wall_s = round(self._wall_s) if self._wall_s and clock_at(self._wall_s) else 0
        span = Span(self._start_s, end_s, round(summary.seconds), wall_s)
        self.age_s = self._start_s = end_s
        self._earlier_s, self._sightings = self._earlier_s + span.footage_s, SightingList(_MOST_SIGHTINGS)
        # The longer the footage, the smaller the share of it that its samples hold.
        self._unfitted_s += summary.seconds
        share = max(self._fitted_s, 1) / (max(self._fitted_s, 1) + self._unfitted_s)
        self._summariser.summary.thin({path: share * cutoff for path, cutoff in self._cutoffs.items()})
        if not span.footage_s:
            return None
        summary.thin(cutoffs_for_storing(summary))
        return Period(span, summary, sightings, np.full(len(sightings), float(span.start_s)))


@cache
def warm_up_summaries() -> None:
    """Compile or load the kernels that summing up calls."""
    view = View(2 * LEAST_SIDE, LEAST_SIDE, FASTEST_HZ)
    Summariser(Pipeline(Bundle(view))).play(made_up_frames(view))
