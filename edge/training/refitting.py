"""Fits a learning camera's next bundle to its periods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import MOST_SIGHTINGS, Example, Excused, SightingList, routes_of, sightings_of
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Addition
from oddwatch.edge.matching import same_view
from oddwatch.edge.recognition import ANY_HOUR, ROUTINE_HOURS
from oddwatch.edge.text import DAY_S
from oddwatch.edge.tracks.training import add as add_routes
from oddwatch.edge.training.fitting import calibrate, fit, hide_clock
from oddwatch.edge.training.periods import HOUR_S, MEMORY_S, Period, Span, cutoffs_for_storing, joined
from oddwatch.edge.training.scores import Scores
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import View
from oddwatch.kernels.sightings import HOUR, NO_HOUR, count_days, has_alike

ROUTINE_DAYS = 3
_DAYS_APART_S = 16 * HOUR_S
"""Two times at about one hour are on separate days if they are this far apart."""
_TOGETHER_S = 30
LEAST_SCORED_S, _LEAST_SPARSE_S = 180, 60
"""The first thresholds rest on so much scored footage, or on less where that is all that an hour gave."""
_SPARE = 1.25
"""Periods keep this many times their share of each sample, so that it can fill again as others go."""
_MOST_RISE = 3.0
"""Once a day of footage backs a threshold, another that is so many times higher would blind its cue."""
_FEW_PEAKS, _LONE_EVENTS = 50, 8
"""Among so few peaks, up to so many that raised events set no threshold."""
_REAL_SIGHTINGS = 3
"""A period has the like of a real incident if so many of its sightings are like that one's."""


class Lesson(NamedTuple):
    """What a refit needs beside the periods."""

    working: Bundle
    """The bundle in use. Its actions and harmless sightings are kept."""
    view: View
    """What it ignores stays ignored, since a hidden clock shows no ticks to be found by."""
    false_alarms_per_day: float
    examples: Sequence[Example] = ()
    insist: bool = False
    """Whether to take even much higher thresholds, since the scene itself must have changed."""
    ready: bool = False
    """Whether the working bundle raises events."""


class Refit(NamedTuple):
    """The outcome."""

    bundle: Bundle | None
    """None if the working one is to stay."""
    ready: bool
    """Otherwise it raises no event, and only scores the footage that comes next."""
    cutoffs: Mapping[str, float]
    footage_s: float
    """Further periods need only sample under `cutoffs`, which hold for this much footage."""
    sightings: Floats
    """All that were strange in it, without their hours."""


def refit(spans: Sequence[Span], read: Callable[[Span], Period], lesson: Lesson) -> Refit:
    """Fit to the periods at these spans. Raises InputError if the result is plainly worse."""
    whole = _gathered(spans, read, lesson)
    summary, sightings = whole.summary, whole.sightings.copy()
    cutoffs = {path: _SPARE * cutoff for path, cutoff in cutoffs_for_storing(summary).items()}
    sightings[:, HOUR] = NO_HOUR
    return Refit(*_next_bundle(whole, lesson), cutoffs, summary.seconds, _distinct(sightings))


def _next_bundle(whole: Period, lesson: Lesson) -> tuple[Bundle | None, bool]:
    """Return the first two fields of a `Refit`."""
    summary, working, routines = whole.summary, lesson.working, _routines(whole)
    excused = working.excused or Excused()
    if lesson.ready and 2 * whole.span.footage_s < min(_footage_s(working), MEMORY_S):
        # A model that the owner gave stays until the camera has seen half as much.
        both = replace(excused, routines=_distinct(np.vstack([excused.routines, routines])))
        return replace(working, excused=both) if len(routines) else None, True

    hide_clock(summary)
    scored_s, is_sparse = max(summary.scores.seconds.values(), default=0), whole.span.end_s > HOUR_S
    if scored_s < (_LEAST_SPARSE_S if is_sparse else LEAST_SCORED_S):
        if lesson.ready:
            return None, True
        return replace(fit(summary, for_scoring=True).bundle, actions=working.actions), False
    summary.scores = _without_lone_events(summary.scores, working)
    bundle = calibrate(fit(summary), summary, lesson.false_alarms_per_day).bundle
    bundle = replace(bundle, actions=working.actions, excused=replace(excused, routines=routines))
    if bundle.tracks:
        harmless = Addition(Summary(lesson.view), True, routes_of(lesson.examples, "harmless"))
        bundle = replace(bundle, tracks=add_routes(bundle.tracks, harmless))
    if working.tracks and not working.tracks.window_s:  # It is of a tracker's files, and not of this footage.
        bundle = replace(bundle, tracks=working.tracks)
    if lesson.ready:
        _check_no_worse(bundle, working, lesson.insist)
    return bundle, True


def _gathered(spans: Sequence[Span], read: Callable[[Span], Period], lesson: Lesson) -> Period:
    """Merge the periods, but for those in which something real happened."""
    whole, left_out = Period.empty(joined(spans), lesson.view), _with_real(spans, read, lesson.examples)
    # Early models knew little, so their scores say little of the next one's.
    scores_from_s = whole.span.end_s - max((whole.span.end_s - whole.span.start_s) / 2, 2 * DAY_S)
    for span in spans:
        if span not in left_out:
            period = read(span)
            if span.end_s <= scores_from_s:
                period.summary.scores = Scores()
            whole.merge(period)
    whole.summary.examples = lesson.examples
    return whole


def _with_real(
    spans: Sequence[Span], read: Callable[[Span], Period], examples: Sequence[Example]
) -> set[Span]:
    """Return the periods that hold a real incident, and up to half of the footage that holds its like."""
    real = sightings_of(examples, "real")
    found = {
        span for span in spans for each in examples if each.verdict == "real" and span.holds(each.wall_s)
    }
    alike = {
        span: sum(has_alike(real, sighting, ANY_HOUR, 1.0) for sighting in read(span).sightings)
        for span in (spans if len(real) else ())
    }
    most_s = joined(spans).footage_s / 2
    for span in sorted(alike, key=lambda span: -alike[span]):
        if alike[span] >= _REAL_SIGHTINGS and sum(each.footage_s for each in found | {span}) <= most_s:
            found.add(span)
    return found


def _without_lone_events(scores: Scores, working: Bundle) -> Scores:
    """In a view with next to no peaks, one intruder would otherwise set the threshold for the next."""
    held_out, alarms = dict(scores.held_out), working.alarms()
    for name, peaks in scores.held_out.items():
        if len(peaks) < _FEW_PEAKS and name in alarms:
            held_out[name] = peaks[np.count_nonzero(peaks[:_LONE_EVENTS] >= alarms[name].level) :]
    return scores._replace(held_out=held_out)


def _routines(whole: Period) -> Floats:
    """Return the sightings whose like came on several days, at about the same hour."""
    days = np.zeros(len(whole.sightings), np.int32)
    count_days(whole.sightings, whole.sighted_s, ROUTINE_HOURS, float(_DAYS_APART_S), days)
    is_routine = days >= ROUTINE_DAYS
    # A different part of a delivery is strange each day, so what came just beside it belongs to it.
    for start_s in np.unique(whole.sighted_s[is_routine & (whole.sightings[:, HOUR] != NO_HOUR)]):
        own = whole.sighted_s == start_s
        hours = whole.sightings[own, HOUR]
        is_routine[own] = (abs(hours[:, None] - hours[is_routine[own]]) < _TOGETHER_S / HOUR_S).any(axis=1)
    return _distinct(whole.sightings[is_routine])


def _distinct(sightings: Floats) -> Floats:
    kept = SightingList(MOST_SIGHTINGS // 10)
    kept.add(sightings)
    return kept.rows.copy()


def _footage_s(bundle: Bundle) -> float:
    """Return how much footage a bundle has learned from."""
    return bundle.change.seconds if bundle.change else 0.0


def _check_no_worse(new: Bundle, working: Bundle, insist: bool) -> None:
    if working.outlook and not same_view(new, working):
        raise InputError("it does not fit the view")
    before, now = working.alarms(), new.alarms()
    for kind, _ in () if insist else new.models():
        # A kind that calibrates itself has another unit in each fit.
        if kind.from_footage and kind.training().CALIBRATION != "own" and kind.name in before:
            earlier = before[kind.name]
            if earlier.seconds >= 0.9 * DAY_S and now[kind.name].level > _MOST_RISE * earlier.level:
                raise InputError(f"its threshold for {kind.name} is over {_MOST_RISE:g} times as high")
