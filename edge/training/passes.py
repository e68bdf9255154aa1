"""Passes over the footage, spread by the caller's `map` and reported to its progress bar."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes, Clip, Floats
from oddwatch.edge.landmarks import Landmarks, contrast, edge_map
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.text import listed
from oddwatch.edge.training.folds import FOLDS, FoldedClip
from oddwatch.edge.training.scores import ScoreRecorder, Scores
from oddwatch.edge.training.summary import Summariser, Summary
from oddwatch.edge.view import FASTEST_HZ, View

Outcome = TypeVar("Outcome")
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`: it must yield its results in input order."""
Progress = Callable[[str, int, int], None]
Look = tuple[int, Bytes]
"""A clip's number and its typical picture."""
FIRST_FRAMES = 30
"""So many tell a stream's rate."""
_CANDIDATES = 9
_KEPT_LOOKS = 128


class Passes(NamedTuple):
    """How work is spread and shown."""

    map: Map
    progress: Progress | None

    def each(self, stage: str, function: Callable[[Any], Outcome], items: Sequence[Any]) -> Iterator[Outcome]:
        """Yield the function's outcome for each item, in order."""
        if self.progress:
            self.progress(stage, 0, len(items))
        for done, outcome in enumerate(self.map(function, items), 1):
            if self.progress:
                self.progress(stage, done, len(items))
            yield outcome

    def summarise(
        self, view_of: Callable[[Clip], View], clips: Sequence[Clip], edges: Floats | None = None
    ) -> "Summarised":
        """Sum up the clips that show the view with these `edges`, or else the one that most of them show.

        `view_of` gives the working picture for the first clip that is kept.
        """
        first = next((clip for clip in clips if next(clip.frames(), None)), None)
        if first is None:
            raise InputError("none of the footage can be read; check that its files are still there")
        view = view_of(first)
        folds = [Summary(view) for _ in range(FOLDS)]
        # A sample of all the footage goes first and settles the view, so later looks need not be kept.
        stride = math.ceil(len(clips) / _KEPT_LOOKS)
        order = sorted(_folded(clips), key=lambda clip: clip.number % stride)

        def looks() -> Iterator[Look]:
            outcomes = self.each("Watching", partial(summarise_clip, view), order)
            for clip, (summaries, picture) in zip(order, outcomes, strict=True):
                for fold, summary in summaries.items():
                    folds[fold].merge(summary)
                if picture is not None:
                    yield clip.number, picture

        strangers = _other_views(view, looks(), edges)
        if not strangers:
            return Summarised(clips, folds, [])
        names = listed([clips[number].name for number in strangers])
        if 2 * len(strangers) >= len(clips):
            raise InputError(
                f"another view is shown by {names}; a model is for one camera that has not moved"
            )
        kept = [clip for number, clip in enumerate(clips) if number not in strangers]
        rest = self.summarise(view_of, kept, edges)
        return rest._replace(notes=[f"Left out for showing another view: {names}.", *rest.notes])

    def score(
        self, stage: str, clips: Sequence[Clip], judges: Sequence[Bundle | None], final: Bundle | None = None
    ) -> Scores:
        """Score each fold of the clips with the bundle at its place in `judges`, and with the `final` one."""
        return reduce(Scores.joined, self.each(stage, partial(_score_clip, judges, final), _folded(clips)))


class Summarised(NamedTuple):
    """The clips that were used, each fold's summary, and what the owner should know."""

    clips: Sequence[Clip]
    folds: list[Summary]
    notes: list[str]


def choose_view(clip: Clip) -> View:
    """Return the working size and rate for footage that starts like this clip."""
    shapes, times_s = zip(
        *((frame.luma.shape, frame.time_s) for frame in islice(clip.frames(), FIRST_FRAMES)), strict=True
    )
    return view_for(shapes[0], times_s)


def view_for(shape: tuple[int, ...], times_s: Sequence[float]) -> View:
    """Return the same for pictures of this shape that come at these times."""
    interval_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0
    return View.for_source(shape[1], shape[0], 1 / interval_s if interval_s > 0 else FASTEST_HZ)


def _folded(clips: Sequence[Clip]) -> list[FoldedClip]:
    return [FoldedClip(clip, number, len(clips)) for number, clip in enumerate(clips)]


def summarise_clip(view: View, clip: FoldedClip) -> tuple[dict[int, Summary], Bytes | None]:
    """Return a summary of each fold in one clip, and the clip's typical picture if it has any."""
    pipeline, summaries, fold = Pipeline(Bundle(view)), dict[int, Summary](), None
    summariser = Summariser(pipeline, seed=clip.number)
    for fold, frames in clip.stretches():
        summary = summariser.play(frames)
        if summaries.setdefault(fold, summary) is not summary:
            summaries[fold].merge(summary)
    if fold is None:
        return {}, None
    summaries[fold].merge(summariser.play((), last=True))
    pictures = [picture for each in summaries.values() for picture in each.pictures.settled.items()[:5]]
    return summaries, np.median(pictures or [pipeline.scene.small_picture], axis=0).astype(np.uint8)


def _score_clip(judges: Sequence[Bundle | None], final: Bundle | None, clip: FoldedClip) -> Scores:
    scores = Scores()
    for fold, frames in clip.stretches():
        if judge := judges[fold]:
            pipeline = Pipeline(judge)
            recorder = ScoreRecorder(pipeline, final, clip.number)
            for frame in frames:
                if pipeline.step(*frame).analysed:
                    recorder.record(frame.time_s)
            scores = scores.joined(recorder.scores())
    return scores


def _other_views(view: View, looks: Iterator[Look], edges: Floats | None) -> list[int]:
    """Use up `looks`, and return the clips whose picture is clear, yet is not the view in its place."""
    sample = list(islice(looks, _KEPT_LOOKS))
    if not sample:
        return []
    least_contrast = 0.3 * np.median([contrast(picture) for _, picture in sample])

    def is_clear(look: Look) -> bool:
        return bool(contrast(look[1]) > least_contrast)

    def mismatches(reference: Floats, among: Iterable[Look]) -> list[int]:
        landmarks = Landmarks(reference, watched_cells(view, ()))
        return [number for number, picture in among if not landmarks.locate(picture).is_in_place(view.width)]

    clear = list(filter(is_clear, sample))
    if not clear:
        return _other_views(view, looks, edges)
    if edges is None:
        candidates = (edge_map(picture) for _, picture in clear[:: len(clear) // _CANDIDATES + 1])
        edges = min(candidates, key=lambda candidate: len(mismatches(candidate, clear)))
    return sorted(mismatches(edges, chain(clear, filter(is_clear, looks))))
