"""`Pipeline.step` with all models on, against OpenCV's MOG2 background subtraction, per analysed frame."""

from dataclasses import replace

import cv2
import numpy as np

from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.actions.training import describe_clip, fit_actions
from oddwatch.edge.training.camera import train
from tests.benchmarks.timing import best_times, ratio_row
from tests.data import DATA
from tests.gestures import example


def with_all_models(clips):
    actions = [
        (name, describe_clip(example(name, seed))) for name in ("wave", "jump", "walk") for seed in range(6)
    ]
    bundle = replace(train(clips).bundle, actions=fit_actions(actions))
    assert bundle.motion and bundle.change and bundle.tracks
    return bundle


def against_mog2(what, bundle, frames, target, alert_on=()):
    size = bundle.view.width, bundle.view.height
    # MOG2 is handed its frames already scaled; the pipeline scales its own.
    small = [cv2.resize(frame.luma, size, interpolation=cv2.INTER_AREA) for frame in frames]
    pipeline = Pipeline(bundle, settings=Settings(alert_on=alert_on))
    subtractor = cv2.createBackgroundSubtractorMOG2()
    analysed = sum(pipeline.step(*frame).analysed for frame in frames)

    def ours():
        for frame in frames:
            pipeline.step(*frame)

    def theirs():
        for picture in small:
            subtractor.apply(picture)

    ours_s, theirs_s = best_times(ours, theirs, rounds=5)
    row = ratio_row(
        f"{what}, against MOG2 at {size[0]}x{size[1]}", ours_s / analysed, theirs_s / len(frames), target
    )
    return row._replace(measured=f"{row.measured}; {analysed / ours_s:,.0f} frames a second")


def scenes():
    """Yield what to call each scene, its bundle, its frames and its target."""
    campus = find_clips([DATA / "video/campus-640x360.mp4"])
    bundle, frames = with_all_models(campus), list(campus[0].frames())
    yield "`campus-640x360.mp4`", bundle, frames, 5

    rng, empty = np.random.default_rng(0), np.median([frame.luma for frame in frames[::25]], axis=0)
    noisy = [np.clip(rng.normal(empty, 1.5), 0, 255).astype(np.uint8) for _ in range(31)]
    still = [frame._replace(luma=noisy[number % 31]) for number, frame in enumerate(frames)]
    yield "The same view empty, with sensor noise", bundle, still, 8

    frames = [frame for clip in find_clips([DATA / "video/ped1/test"]) for frame in clip.frames()]
    yield "Ped1's test clips", with_all_models(find_clips([DATA / "video/ped1/train"])), frames, 3


def run():
    cv2.setNumThreads(1)
    for what, bundle, frames, target in scenes() if DATA else ():
        yield against_mog2(what, bundle, frames, target)
        yield against_mog2(f"{what}, with `--alert-on`", bundle, frames, None, ("wave",))
