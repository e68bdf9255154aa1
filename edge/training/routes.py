"""Fits the trajectory model to the tracks of a survey."""

from dataclasses import replace

from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.tracks.tracker import WINDOW_S
from oddwatch.edge.training.survey import Survey
from oddwatch.edge.training.tracks import fit_tracks

LEAST_TRACKS = 20
LEAST_SHARE = 0.5
"""Where less of the tracked time is in reliable tracks, even those are too often wrong."""


def why_no_routes(survey: Survey) -> str | None:
    """Say why the survey's tracks will not do, if they will not."""
    count, share = len(survey.paths.items()), survey.reliable_s / max(survey.tracked_s, 1)
    if count >= LEAST_TRACKS and share >= LEAST_SHARE:
        return None
    return (
        f"Trajectories are left out: {count} reliable tracks cover {share:.0%} of the movement, and it takes "
        f"{LEAST_TRACKS} that cover {LEAST_SHARE:.0%}. Crowds and close views give few."
    )


def fit_routes(survey: Survey) -> TrackModel:
    """Return a model whose alarm holds the peaks of held-out tracks, and the footage that they stand for."""
    paths = survey.paths.items()
    model = fit_tracks(Tracks.of(paths), window_s=WINDOW_S)
    sampled = sum(path[-1, 0] - path[0, 0] for path in paths) / survey.reliable_s
    return replace(model, alarm=model.alarm and replace(model.alarm, seconds=float(survey.seconds * sampled)))
