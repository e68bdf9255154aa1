"""`Pipeline.step` against OpenCV's MOG2 background subtraction, per analysed frame."""

import cv2

from oddwatch.device.footage import find_clips
from oddwatch.edge import Pipeline
from oddwatch.edge.training.camera import train
from tests.benchmarks.timing import best_times, ratio_row
from tests.data import DATA


def against_mog2(what, bundle, frames, target):
    view = bundle.view
    # MOG2 is handed its frames already scaled; the pipeline scales its own.
    small = [
        cv2.resize(frame.luma, (view.width, view.height), interpolation=cv2.INTER_AREA) for frame in frames
    ]
    pipeline, subtractor = Pipeline(bundle), cv2.createBackgroundSubtractorMOG2()
    analysed = sum(pipeline.step(*frame).analysed for frame in frames)

    def ours():
        for frame in frames:
            pipeline.step(*frame)

    def theirs():
        for picture in small:
            subtractor.apply(picture)

    ours_s, theirs_s = best_times(ours, theirs, rounds=5)
    what = f"{what}, against MOG2 at {view.width}x{view.height}"
    return ratio_row(what, ours_s / analysed, theirs_s / len(frames), target)


def run():
    if DATA:
        cv2.setNumThreads(1)
        campus = find_clips([DATA / "video/campus-640x360.mp4"])
        yield against_mog2("`campus-640x360.mp4`", train(campus).bundle, list(campus[0].frames()), 2)
