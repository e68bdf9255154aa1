"""`scan` of a view that is still for nine tenths of the time, against decoding every frame and no more."""

import time
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from tests.benchmarks.commands import decode, scan_here, substream
from tests.benchmarks.timing import Row, best_times
from tests.data import oddwatch
from tests.still_cameras import send

SMALL, LARGE = ((640, 360), 10, 240), ((1920, 1080), 25, 120)
"""Size, frames a second and seconds."""
CAMERAS = [
    ("640x360 H.264 at 512 kbit/s", SMALL, {"kbps": 512}, 0.4),
    ("1080p H.264 at 4 Mbit/s and 25 frames a second", LARGE, {"kbps": 4000}, 0.3),
    ("1080p H.265 at 2 Mbit/s and 25 frames a second", LARGE, {"kbps": 2000, "codec": "libx265"}, 0.3),
    ("640x360, from an encoder that looks ahead", SMALL, {"kbps": 512, "look_ahead": True}, None),
    ("640x360 at a variable rate", SMALL, {}, None),
    ("640x360 with a keyframe every 4 s", SMALL, {"kbps": 512, "keyframe_s": 4}, None),
]


def mostly_still(video, size, fps, seconds):
    """Yield the video's empty view, which is its median, with 12 s of the video itself in every 120."""
    with av.open(video) as container:
        frames = list(islice(container.decode(video=0), 800))
    median = np.median([frame.to_ndarray(format="yuv420p") for frame in frames[::12]], axis=0)
    empty = av.VideoFrame.from_ndarray(median.astype(np.uint8), "yuv420p").reformat(*size)
    for time_s in np.arange(seconds * fps) / fps:
        yield frames[int(10 * time_s) % len(frames)].reformat(*size) if 65 <= time_s % 120 < 77 else empty


def decode_keyframes(video):
    with av.open(video) as container:
        context = container.streams.video[0].codec_context
        context.thread_count, context.skip_frame = 1, "NONKEY"
        for _ in container.decode(video=0):
            pass


def run():
    with TemporaryDirectory() as name:
        folder = Path(name)
        video, model, path = substream(folder), folder / "model.npz", folder / "still.mp4"
        oddwatch("train", video, "-o", model)
        for what, (size, fps, seconds), options, most in CAMERAS:
            send(path, mostly_still(video, size, fps, seconds), fps, **options)
            calls = partial(scan_here, model, path), partial(decode, path), partial(decode_keyframes, path)
            ours, whole, keyframes = best_times(*calls, rounds=1, clock=time.process_time)
            measured = (
                f"{ours / whole:.2f}x ({ours / seconds:.2%} of a core against {whole / seconds:.2%}); "
                f"keyframes alone {keyframes / whole:.2f}x"
            )
            yield Row(what, f"at most {most}x" if most else "reported", measured, ours / whole <= (most or 9))
