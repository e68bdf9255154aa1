"""Adds footage to what a bundle takes for normal, without the footage that it was trained on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import MOST_SIGHTINGS, Excused, SightingList
from oddwatch.edge.frames import Clip
from oddwatch.edge.kinds import Addition
from oddwatch.edge.landmarks import ReferenceView
from oddwatch.edge.recognition import ANY_HOUR
from oddwatch.edge.results import Health
from oddwatch.edge.text import duration
from oddwatch.edge.training.fitting import Trained
from oddwatch.edge.training.folds import FOLDS
from oddwatch.edge.training.passes import Map, Passes, Progress
from oddwatch.edge.training.reference import fit_reference
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.training.trials import Incident, Trial, try_clip
from oddwatch.edge.view import View
from oddwatch.kernels.sightings import has_alike

EXAMPLE_S = 900.0
"""Footage up to this long shows false alarms, which become examples. Longer footage counts like the first,
so that the oddities in it stay odd."""
ABOUT_S = 2.0
"""How far a time may be from an incident that it means. Recorders' names have whole seconds."""
_ROUNDS = 3
"""An incident can hide another, which shows only once the first is quiet."""
_HIDDEN_S = 10.0
"""How long before or after the first the hidden one may be, such as the trajectory of a fast thing."""


class Mark(NamedTuple):
    """When the owner saw a false alarm, in the times of an `Incident`."""

    clip: int
    from_s: float
    until_s: float

    def means(self, incident: Incident) -> bool:
        return incident.is_open(self.clip, self.from_s - ABOUT_S, self.until_s + ABOUT_S)


class NothingStrangeError(InputError):
    """No incident is open at a mark."""

    def __init__(self, mark: Mark, trial: Trial) -> None:
        super().__init__("nothing is strange at that time")
        self.mark = mark
        near = (each for each in trial.frozen if each.clip == mark.clip)
        self.nearest = min(near, key=lambda each: abs(each.start_s - mark.from_s), default=None)
        earlier = [
            health for clip, time_s, health in trial.healths if clip == mark.clip and time_s <= mark.until_s
        ]
        self.health: Health = earlier[-1] if earlier else "starting"


class Corrected(NamedTuple):
    """A bundle with more taken for normal, and what came of playing the footage to it."""

    bundle: Bundle
    notes: tuple[str, ...]
    clips: Sequence[Clip]
    before: Sequence[Incident]
    now: Sequence[Incident]
    """With `before`, all the events that the footage raises."""
    taught: Sequence[Incident] = ()
    failed: Sequence[Incident] = ()
    """Those of `now` that should be quiet."""


def extend(
    base: Bundle, clips: Sequence[Clip], *, map: Map = map, progress: Progress | None = None
) -> Corrected:
    """Return `base` with these clips of its view learned as normal too. Its thresholds stay as they are."""
    passes, view = Passes(map, progress), _view_of(base)
    if not clips:
        raise InputError("there is no footage to add; give at least one video")
    edges = base.outlook.edges if base.outlook else None
    clips, folds, notes = passes.summarise(lambda _: view, clips, edges)
    summary = Summary.merged(view, folds)
    is_example = summary.seconds <= EXAMPLE_S
    play = partial(_play, passes, clips, is_example)
    before, bundle = play(base), _with_addition(base, Addition(summary, is_example))
    notes.append(f"Added {duration(summary.seconds)} of footage.")
    if not is_example:
        return Corrected(bundle, tuple(notes), clips, before.raised, play(bundle).raised)
    bundle, taught, now = _quietened(bundle, before, play, lambda _: True)
    return Corrected(bundle, tuple(notes), clips, before.raised, now, taught, now)


def teach(
    base: Bundle,
    clips: Sequence[Clip],
    marks: Sequence[Mark],
    *,
    map: Map = map,
    progress: Progress | None = None,
) -> Corrected:
    """Return `base` with the incidents at the marks as examples. The rest of the clips teaches nothing."""
    play = partial(_play, Passes(map, progress), clips, True)
    before, marked = play(base), list[Incident]()
    for mark in marks:
        if not (found := list(filter(mark.means, before.frozen + before.raised))):
            raise NothingStrangeError(mark, before)
        marked += found
    others = [each for each in before.frozen + before.raised if each not in marked]

    def is_meant(incident: Incident) -> bool:
        """What is left of a marked incident may come well before or after its mark."""
        is_left = any(_overlap(incident, each, _HIDDEN_S) for each in marked)
        is_left = is_left and not any(_is_same(incident, other) for other in others)
        return is_left or any(mark.means(incident) for mark in marks)

    bundle, taught, now = _quietened(base, before, play, is_meant)
    return Corrected(bundle, (), clips, before.raised, now, taught, list(filter(is_meant, now)))


def with_oddities(extended: Trained, base: Bundle, passes: Passes) -> Trained:
    """Add the moments that `base` found strangest in the clips that extended it."""
    return extended._replace(oddities=passes.score("Reviewing", extended.clips, [base] * FOLDS).oddities)


def _view_of(base: Bundle) -> View:
    if not base.view:
        raise InputError("--more needs a --base that was trained on video; make one with `oddwatch train`")
    return base.view


def _play(passes: Passes, clips: Sequence[Clip], also_frozen: bool, bundle: Bundle) -> Trial:
    trials = passes.each("Checking", partial(try_clip, bundle, also_frozen), list(enumerate(clips)))
    return Trial.joined(list(trials))


def _overlap(one: Incident, other: Incident, slack_s: float = 0.0) -> bool:
    return one.is_open(other.clip, other.start_s - slack_s, other.end_s + slack_s)


def _is_same(one: Incident, other: Incident) -> bool:
    """Whether incidents of two trials are about one thing."""
    alike = (has_alike(other.trace.sightings, sighting, ANY_HOUR, 1.0) for sighting in one.trace.sightings)
    return _overlap(one, other) and any(alike)


def _quietened(
    bundle: Bundle, trial: Trial, play: Callable[[Bundle], Trial], is_meant: Callable[[Incident], bool]
) -> tuple[Bundle, list[Incident], list[Incident]]:
    """Make examples of the incidents that are meant, until none is raised.

    Returns the bundle, what it was taught, and all that it still raises.
    """
    taught: list[Incident] = []
    for rounds_done in range(_ROUNDS):
        meant = list(filter(is_meant, trial.frozen + trial.raised))
        if rounds_done and not meant:
            break
        for incident in meant:
            if not any(incident.kind == each.kind and _is_same(incident, each) for each in taught):
                taught.append(incident)
        bundle = _with_examples(bundle, meant) if meant else bundle
        trial = play(bundle)
    return bundle, sorted(taught, key=lambda each: (each.clip, each.start_s)), trial.raised


def _with_examples(bundle: Bundle, incidents: Sequence[Incident]) -> Bundle:
    excused, added = bundle.excused or Excused(), SightingList(MOST_SIGHTINGS)
    for incident in incidents:
        added.add(incident.trace.sightings)
    harmless = np.vstack([excused.harmless, added.rows])
    if len(harmless) > MOST_SIGHTINGS:
        raise InputError(
            f"a model holds at most {MOST_SIGHTINGS:,} harmless sightings; "
            "train a new one on footage that includes the false alarms"
        )
    routes = [incident.trace.route for incident in incidents if len(incident.trace.route)]
    bundle = _with_addition(bundle, Addition(Summary(_view_of(bundle)), True, routes))
    return replace(bundle, excused=replace(excused, harmless=harmless))


def _with_addition(base: Bundle, addition: Addition) -> Bundle:
    parts: dict[str, Any] = {
        kind.part: kind.training().add(model, addition) for kind, model in base.models() if kind.from_footage
    }
    seen = fit_reference(addition.summary.pictures, addition.summary.view)
    return replace(base, outlook=base.outlook and _widened(base.outlook, seen), **parts)


def _widened(old: ReferenceView, new: ReferenceView | None) -> ReferenceView:
    if new is None:
        return old

    def both(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
        return min(one[0], other[0]), max(one[1], other[1])

    # Footage that is blank throughout matches its own edges, so only its contrast gives it away.
    seen = new.brightness if new.contrast < 0.3 * old.contrast else new.blank
    blank = both(old.blank, seen) if old.blank and seen else old.blank or seen
    brightness, repeat_s = both(old.brightness, new.brightness), max(old.repeat_s, new.repeat_s)
    return replace(old, brightness=brightness, blank=blank, repeat_s=repeat_s)
