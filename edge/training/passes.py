"""Passes over the footage, spread by the caller's `map` and reported to its progress bar."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes, Clip, Floats
from oddwatch.edge.landmarks import Landmarks, contrast, edge_map
from oddwatch.edge.training.folds import FOLDS, Part
from oddwatch.edge.training.survey import Survey, survey_part
from oddwatch.edge.view import View

Outcome = TypeVar("Outcome")
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`: it must yield its results in input order."""
Progress = Callable[[str, int, int], None]
Look = tuple[int, Bytes]
"""A clip's number and its typical picture."""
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

    def survey(
        self, view_of: Callable[[Clip], View], clips: Sequence[Clip], edges: Floats | None = None
    ) -> "Surveyed":
        """Survey the clips that show the view with these `edges`, or else the one that most of them show.

        `view_of` gives the working picture for the first clip that is kept.
        """
        view = view_of(clips[0])
        parts = [Part(clip, number, len(clips)) for number, clip in enumerate(clips)]
        folds = [Survey(view) for _ in range(FOLDS)]
        # A sample of all the footage goes first and settles the view, so later looks need not be kept.
        stride = math.ceil(len(parts) / _KEPT_LOOKS)
        order = sorted(parts, key=lambda part: part.number % stride)

        def looks() -> Iterator[Look]:
            for surveys, part in zip(
                self.each("Watching", partial(survey_part, view), order), order, strict=True
            ):
                for fold, survey in surveys.items():
                    folds[fold].merge(survey)
                pictures = [each for survey in surveys.values() for each in survey.settled.items()[:5]]
                pictures += [survey.glimpse for survey in surveys.values() if survey.glimpse is not None]
                if pictures:
                    yield part.number, np.median(pictures, axis=0).astype(np.uint8)

        strangers = _other_views(view, looks(), edges)
        if not strangers:
            return Surveyed(parts, folds, [])
        names = ", ".join(clips[number].name for number in strangers[:5])
        names += f" and {len(strangers) - 5} more" if len(strangers) > 5 else ""
        if 2 * len(strangers) >= len(clips):
            raise InputError(
                f"another view is shown by {names}; a model is for one camera that has not moved"
            )
        rest = self.survey(
            view_of, [clip for number, clip in enumerate(clips) if number not in strangers], edges
        )
        return rest._replace(notes=[f"Left out for showing another view: {names}.", *rest.notes])


class Surveyed(NamedTuple):
    """The clips that were used, each fold's survey, and what the owner should know."""

    parts: list[Part]
    folds: list[Survey]
    notes: list[str]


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
