"""Learns a camera's usual routes."""

from dataclasses import replace
from random import Random

from oddwatch.edge.scene import Scene
from oddwatch.edge.tracker import WINDOW_S, is_reliable
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training.reservoir import Reservoir
from oddwatch.edge.training.summary import Summary
from oddwatch.edge.training.tracks import fit_tracks
from oddwatch.edge.view import View

CALIBRATION = "own"
LEAST_TRACKS = 20
LEAST_SHARE = 0.5
"""Where less of the tracked time is in reliable tracks, even those are too often wrong."""
_KEPT_POINTS = 100_000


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
    model = fit_tracks(Tracks.of(paths), window_s=WINDOW_S)
    sampled = sum(path[-1, 0] - path[0, 0] for path in paths) / seen.reliable_s
    return replace(
        model, alarm=model.alarm and replace(model.alarm, seconds=float(summary.seconds * sampled))
    )
