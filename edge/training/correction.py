"""Adds footage to what a bundle takes for normal, without the footage that it was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter

from oddwatch.edge.areas import Flags
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.change.model import MOST_PATTERNS, ChangeModel
from oddwatch.edge.change.training import learn_patterns
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Clip, Floats
from oddwatch.edge.landmarks import ReferenceView
from oddwatch.edge.look.training import with_thumbnails
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.motion.model import Habits, MotionModel
from oddwatch.edge.motion.training import MotionSummary, learn_habits
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.size.training import with_sizes
from oddwatch.edge.text import duration
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks, describe
from oddwatch.edge.training.added_visits import with_hours, with_visits
from oddwatch.edge.training.combinations import fit_combinations
from oddwatch.edge.training.fitting import Trained
from oddwatch.edge.training.folds import FOLDS
from oddwatch.edge.training.passes import Map, Passes, Progress
from oddwatch.edge.training.reference import fit_reference
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.view import FASTEST_HZ
from oddwatch.kernels.appearance import NOTICED, PATTERN_UNIT
from oddwatch.kernels.blocks import DIRECTIONS, OCTAVE_BINS, SLOWEST, SPEED_BINS

EXAMPLE_S = 900.0
"""Footage up to this long is an example of a false alarm, and is learned until it is quiet. Longer footage
counts like the first, so that the oddities in it stay odd."""
_EMPHASES = (1, 4, 16, 64)
_QUIET = 0.6
_MOST_COMBINATIONS, _MOST_NEW_NODES = 256, 64
_USUAL_FEATURES = 4 * DIRECTIONS
"""The bands up to the usual speed. What lies beyond is better learned by place than for the whole view."""


class _Trial(NamedTuple):
    events: int
    top_motion: float
    hot: Flags
    size: Floats
    """Each cell's highest score for size, as a share of the level."""


def extend(
    base: Bundle, clips: Sequence[Clip], *, map: Map = map, progress: Progress | None = None
) -> Trained:
    """Return `base` with these clips of its view learned as normal too. Its thresholds stay as they are."""
    if not (base.view and base.motion and base.motion.habits):
        raise InputError("--more needs a --base that was trained on video; make one with `oddwatch train`")
    if not clips:
        raise InputError("there is no footage to add; give at least one video")
    passes, view, motion = Passes(map, progress), base.view, base.motion
    clips, folds, notes = passes.summarise(
        lambda _: view, clips, base.outlook.edges if base.outlook else None
    )
    summary = Summary.merged(view, folds)
    moved: MotionSummary = summary.parts["motion"]

    def trial(bundle: Bundle) -> _Trial:
        events, tops, hot, sizes = zip(*passes.each("Checking", partial(_try, bundle), clips), strict=True)
        return _Trial(sum(events), max(tops), np.any(hot, axis=0), np.max(sizes, axis=0))

    before = trial(base)
    is_example = summary.seconds <= EXAMPLE_S
    too_large = before.size * is_example / _QUIET
    bundle = replace(
        base,
        size=base.size and with_sizes(base.size, summary, too_large),
        change=base.change and _with_looks(base.change, summary),
        look=base.look and with_thumbnails(base.look, summary),
        presence=base.presence and with_visits(base.presence, summary, is_example),
        hour=base.hour and with_hours(base.hour, summary, is_example),
        outlook=base.outlook and _widened(base.outlook, fit_reference(summary.pictures, view)),
        tracks=_with_routes(base.tracks, summary) if base.tracks and is_example else base.tracks,
    )
    # The next such scene will differ a little, so what was strange is spread out, and learned with a margin.
    habits, near = base.motion.habits, maximum_filter(before.hot, 5)
    rare = near[..., None] & _rare_bins(habits)
    strange = gaussian_filter(moved.seconds * rare, (3, 3, 0))

    def emphasised(times: float, anywhere: bool = False) -> Bundle:
        loosened = _loosened(habits, moved.seconds, times * strange, near)
        return replace(bundle, motion=_with_motion(motion, loosened, moved, anywhere))

    if not is_example or before.top_motion < _QUIET:
        bundle = emphasised(0)
    else:
        enough = next((times for times in _EMPHASES if trial(emphasised(times)).top_motion < _QUIET), None)
        bundle = emphasised(8 * enough) if enough else emphasised(_EMPHASES[-1], anywhere=True)
    counts = f"{before.events} before, {trial(bundle).events} now"
    notes.append(f"Added {duration(summary.seconds)} of footage. Events in it: {counts}.")
    return Trained(bundle, tuple(notes), clips)


def with_oddities(extended: Trained, base: Bundle, passes: Passes) -> Trained:
    """Add the moments that `base` found strangest in the clips that extended it."""
    return extended._replace(oddities=passes.score("Reviewing", extended.clips, [base] * FOLDS).oddities)


def _try(bundle: Bundle, clip: Clip) -> _Trial:
    pipeline, level = Pipeline(bundle), bundle.alarms()["motion"].level
    motion, events, top, hot = (
        pipeline.cues["motion"],
        0,
        0.0,
        np.zeros(pipeline.scene.view.cells, np.bool_),
    )
    size = np.zeros(hot.shape, np.float32)
    for frame in clip.frames():
        result = pipeline.step(*frame)
        events += sum(event.type == "new" for event in result.events)
        if result.analysed and motion.raw > level * _QUIET / 2:
            top = max(top, motion.raw / level)
            hot |= motion.detector.heat(pipeline.scene.view.cells) > 0.1 * level
        if result.analysed and bundle.size:
            size = np.maximum(size, pipeline.cues["size"].detector.heat(size.shape) / bundle.size.alarm.level)
    return _Trial(events, top, hot, size)


def _rare_bins(habits: Habits) -> Flags:
    """Return which entries of a tally are unusual, so that ordinary passers-by are not emphasised too."""
    speeds = SLOWEST * 2 ** (np.arange(1, SPEED_BINS + 1) / OCTAVE_BINS)
    rare: Flags = np.dstack([habits.against > 0, speeds > habits.speed[..., None]]) | (
        habits.astray[..., None] > 0
    )
    return rare


def _loosened(old: Habits, tally: Floats, emphasis: Floats, near: Flags) -> Habits:
    """Add a tally, and its emphasis at the `near` cells. No limit tightens, so corrections last."""
    plain, stressed = learn_habits(old.seconds + tally), learn_habits(old.seconds + tally + emphasis)
    return Habits(
        np.maximum(old.speed, np.where(near, stressed.speed, plain.speed)),
        np.minimum(old.against, np.where(near[..., None], stressed.against, plain.against)),
        np.minimum(old.astray, np.where(near, stressed.astray, plain.astray)),
        plain.seconds,
        old.squared,
    )


def _with_motion(model: MotionModel, habits: Habits, moved: MotionSummary, anywhere: bool) -> MotionModel:
    """Take the new habits, and add combinations for what is still not covered."""
    old = model.combinations
    X = moved.blocks(habits)
    energy = np.square(X)
    ordinary = anywhere | (energy[:, _USUAL_FEATURES:].sum(axis=1) < 0.1 * energy.sum(axis=1))
    uncovered = X[(old.score(X) > old.threshold) & ordinary]
    room = min(_MOST_COMBINATIONS - len(old.Q), 12)
    if len(uncovered) < 8 or room < 1:
        return replace(model, habits=habits)
    new = fit_combinations(uncovered, n_atoms=old.Q.shape[2], max_combinations=room, lam=old.threshold)
    Q, tau = np.concatenate([old.Q, new.Q]), np.concatenate([old.tau, new.tau])
    weighting = {"max_weight": old.max_weight, "reach": old.reach, "memory": old.memory}
    joined = Combinations.from_bases(Q, tau, old.threshold, old.mu, **weighting)
    return replace(model, habits=habits, combinations=joined)


def _with_looks(model: ChangeModel, summary: Summary) -> ChangeModel:
    """Give each tile the patterns that it lacks."""
    old, pictures = model.patterns, summary.pictures.settled.items()
    if not pictures:
        return model
    new = learn_patterns(pictures, old.shape[:2], least_members=1)
    cosines = new.astype(np.float32) @ old.astype(np.float32).swapaxes(2, 3) / PATTERN_UNIT**2
    new[np.square(cosines).max(axis=3) > 1 - NOTICED / 2] = 0
    patterns = np.concatenate([old, new], axis=2)
    used = patterns.any(axis=3)
    order = np.argsort(~used, axis=2, kind="stable")[..., : min(used.sum(axis=2).max(), MOST_PATTERNS)]
    patterns = np.take_along_axis(patterns, order[..., None], axis=2)
    return replace(
        model,
        patterns=patterns,
        visits=model.visits + summary.parts["change"].visits,
        seconds=model.seconds + summary.seconds,
    )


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


def _with_routes(model: TrackModel, summary: Summary) -> TrackModel:
    """Put a node on each stretch of track that is far from all others. It has no say in the ELM's output."""
    if not (model.window_s and model.alarm):
        return model
    # A live track may be judged at any of its points.
    paths, steps = Tracks.of(summary.parts["tracks"].paths.items()), round(model.window_s * FASTEST_HZ)
    X, quiet = describe(paths, model.window_s, sliding=True, steps=steps).X, 0.3 * model.alarm.level
    for _ in range(_MOST_NEW_NODES):
        raw, elm = model.raw(X), model.elm
        if raw.max(initial=0) < quiet:
            break
        node = ((model.inputs(X[[raw.argmax()]]) - elm.centre) * elm.scale).astype(np.float32)
        beta = np.concatenate([np.zeros(1, np.float32), elm.beta])
        model = replace(
            model, elm=replace(elm, nodes=np.vstack([node, elm.nodes]), beta=beta, usual=elm.usual + 1)
        )
    return model
