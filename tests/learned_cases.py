"""The towel and the headlights of the public cases, looped, and what comes after them."""

import copy
from functools import cache

import numpy as np

from oddwatch.device.demo.street import walker
from oddwatch.device.frames.video_file import VideoFile
from oddwatch.edge import Pipeline
from tests import data

CROSSINGS = ((160, 135), (245, 130)), ((245, 130), (170, 130)), ((215, 165), (215, 100))
"""Ways over the towel, in Ped1's pixels."""


@cache
def frames_of(name):
    """Decode a file, which is named from the folder above the data."""
    return [
        f._replace(luma=f.luma.copy(), colour=None) for f in VideoFile(data.DATA.parent / name, 10).frames()
    ]


def events(pipeline, frames, start_s=0.0):
    """Return every report."""
    steps = (pipeline.step(f.luma, start_s + n / 10, f.limited_range) for n, f in enumerate(frames))
    return [event for result in steps for event in result.events]


def looped(bundle, name, **options):
    """Return the pipeline after ten minutes, how many incidents opened, and when one was last reported."""
    pipeline, frames = Pipeline(bundle, **options), frames_of(f"cases/{name}.mp4")
    reports = events(pipeline, frames * (6000 // len(frames)))
    return pipeline, sum(event.type == "new" for event in reports), max(event.time for event in reports)


def caught_after(pipeline, frames):
    """Whether something moving raises an event, under the weights that the pipeline has learned."""
    later = Pipeline(pipeline.bundle, state=copy.deepcopy(pipeline.state))
    return any(event.kind != "change" for event in events(later, frames, 600))


def crossing(way, speed):
    """Yield the towel's frames with a walker on that way."""
    person = walker([(x * 320 / 238, y * 180 / 158) for x, y in way], 5, speed, seed=3)
    for number, frame in enumerate(frames_of("cases/towel.mp4")[:330]):
        picture = frame.luma.astype(np.float32)
        if person.start_s <= number / 10 <= person.end_s:
            person.draw(picture, number / 10)
        yield frame._replace(luma=picture.clip(0, 255).astype(np.uint8))
