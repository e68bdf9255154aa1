"""Learns a camera's usual routes."""

from dataclasses import replace
from random import Random

import numpy as np

from oddwatch.edge.examples import routes_of
from oddwatch.edge.kinds import Addition
from oddwatch.edge.scene import Scene
from oddwatch.edge.tracker import WINDOW_S, is_reliable
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks, describe
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.training.tracks import fit_tracks
from oddwatch.edge.view import FASTEST_HZ, View

CALIBRATION = "own"
LEAST_TRACKS = 20
LEAST_SHARE = 0.5
"""Where less of the tracked time is in reliable tracks, even those are too often wrong."""
_KEPT_POINTS = 100_000
_MOST_NEW_NODES = 64
_QUIET = 0.3
"""A harmless route is learned until it scores under this share of the level."""


class TrackSummary:
    """A sample of the reliable tracks."""

    def __init__(self, view: View) -> None:
        self.paths = Reservoir(_KEPT_POINTS)
        self.tracked_s = self.reliable_s = 0.0
        """The summed durations of all tracks, and of the reliable ones."""

    def learn(self, scene: Scene, keys: Random) -> None:
        paths, tracked_s = scene.use_tracker().take_ended()
        self.tracked_s += tracked_s
        for path in filter(is_reliable, paths):
            self.reliable_s += path[-1, 0] - path[0, 0]
            self.paths.add(keys.random(), path)


new_summary = TrackSummary


def fit(summary: Summary) -> TrackModel | str:
    """The model's alarm holds the peaks of held-out tracks, and the footage that they stand for."""
    seen: TrackSummary = summary.parts["tracks"]
    paths, share = seen.paths.items(), seen.reliable_s / max(seen.tracked_s, 1)
    if len(paths) < LEAST_TRACKS or share < LEAST_SHARE:
        return (
            f"Trajectories are left out: {len(paths)} reliable tracks cover {share:.0%} of the movement, "
            f"and it takes {LEAST_TRACKS} that cover {LEAST_SHARE:.0%}. Crowds and close views give few."
        )
    strays = routes_of(summary.examples, "real")
    labels = np.arange(len(paths) + len(strays)) >= len(paths)
    model = fit_tracks(Tracks.of([*paths, *strays]), labels, window_s=WINDOW_S)
    sampled = sum(path[-1, 0] - path[0, 0] for path in paths) / seen.reliable_s
    return replace(
        model, alarm=model.alarm and replace(model.alarm, seconds=float(summary.seconds * sampled))
    )


def add(model: TrackModel, addition: Addition) -> TrackModel:
    """Put a node on each stretch of an example's tracks that is far from all others.

    Such a node has no say in the ELM's output.
    """
    paths = [*addition.summary.parts["tracks"].paths.items(), *addition.routes]
    if not (addition.is_example and paths and model.window_s and model.alarm):
        return model
    # A live track may be judged at any of its points.
    steps, quiet = round(model.window_s * FASTEST_HZ), _QUIET * model.alarm.level
    X = describe(Tracks.of(paths), model.window_s, sliding=True, steps=steps).X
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
