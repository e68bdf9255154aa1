"""Getting the kernels ready before a camera's first frame."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddwatch.edge.backend import Backend
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Frame
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.regions import hot_spots
from oddwatch.edge.stillness import StillnessCheck
from oddwatch.edge.view import View


def warm_up(bundle: Bundle, backend: Backend | None = None) -> None:
    """Compile or load every kernel that a pipeline on this bundle will call."""
    # Without a reference view these pictures are not taken for another camera's.
    pipeline = Pipeline(replace(bundle, outlook=None), backend=backend)
    _play(pipeline)
    if pipeline.classifier:
        pipeline.classifier.classify((20, 8, 44, 32))
    for cue in pipeline.cues.values():
        cue.detector.warm_up()
    pipeline.scene.coarse_change()
    StillnessCheck(pipeline.scene).warm_up()
    pipeline.recogniser.warm_up()
    hot_spots(np.ones((2, 2), np.float32), 2, 1.0, 1.0)
    # A trained model finds the pictures foreign, and then does not look at what stays in them.
    _play(Pipeline(Bundle(bundle.view)))


def _play(pipeline: Pipeline) -> None:
    for frame in made_up_frames(pipeline.scene.view):
        pipeline.step(*frame)


def made_up_frames(view: View) -> Iterator[Frame]:
    """Yield something that moves across a texture, and then a jolt."""
    texture = np.random.default_rng(0).integers(0, 256, (view.height // 4 + 6, view.width // 4 + 6), np.uint8)
    texture = texture.repeat(4, axis=0).repeat(4, axis=1)
    picture = texture[: view.height, : view.width].copy()
    period_s = max(1 / view.rate_hz, 0.4)
    for index in range(22):
        picture[8:32, index : 24 + index] = texture[-24:, -24:]
        yield Frame(picture, index * period_s)
    yield Frame(np.roll(picture, 1, axis=1), 22 * period_s)
