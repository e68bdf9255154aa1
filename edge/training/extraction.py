"""Tracks from footage, with no model."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Clip, Doubles
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.tracker import is_reliable
from oddwatch.edge.training.passes import choose_view

_LEAST_S = 1.0


def extract_tracks(clip: Clip) -> Iterator[Doubles]:
    """Yield each reliable track as it ends: (points, 3) frame number, x and y in the source's pixels."""
    if next(clip.frames(), None) is None:
        return
    pipeline = Pipeline(Bundle(choose_view(clip)))
    scene, tracker = pipeline.scene, pipeline.scene.use_tracker()
    times_s: list[float] = []

    def ended() -> Iterator[Doubles]:
        zoom = np.divide(scene.scaler.source_size, (scene.view.width, scene.view.height))
        for path in tracker.take_ended()[0]:
            if is_reliable(path, _LEAST_S):
                frames = [bisect_left(times_s, time_s) for time_s in path[:, 0]]
                yield np.column_stack([frames, path[:, 1:] * zoom])

    for frame in clip.frames():
        times_s.append(frame.time_s)
        if pipeline.step(*frame).analysed:
            yield from ended()
    pipeline.interrupt("end")
    yield from ended()
