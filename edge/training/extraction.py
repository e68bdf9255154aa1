"""Tracks from footage, with no model."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Clip, Doubles
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.tracks.tracker import Tracker, is_reliable
from oddwatch.edge.training.survey import choose_view

_LEAST_S = 1.0


def extract_tracks(clip: Clip) -> Iterator[Doubles]:
    """Yield each reliable track as it ends: (points, 3) frame number, x and y in the source's pixels."""
    pipeline = Pipeline(Bundle(choose_view(clip)))
    scene, tracker = pipeline.scene, Tracker(pipeline.scene)
    times_s: list[float] = []

    def in_source(paths: list[Doubles]) -> Iterator[Doubles]:
        zoom = np.divide(scene.scaler.source_size, (scene.view.width, scene.view.height))
        for path in paths:
            if is_reliable(path, _LEAST_S):
                frames = [bisect_left(times_s, time_s) for time_s in path[:, 0]]
                yield np.column_stack([frames, path[:, 1:] * zoom])

    for frame in clip.frames():
        times_s.append(frame.time_s)
        if pipeline.step(*frame).analysed:
            yield from in_source(tracker.step())
    yield from in_source(tracker.finish())
