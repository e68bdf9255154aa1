"""An office hour as 10-second files. Its pictures are tiny, so the cost of each file weighs most here."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.export import load
from tests.benchmarks.timing import Row
from tests.data import DATA, cost, oddwatch
from tests.segments import cut, frigate_path

START_S = 1_605_657_600
HOUR_S, FPS, SEGMENTS = 3600, 5, 360


def link_hours(hour, segments, folder, count):
    """Repeat the hour in both forms, and return their folders."""
    (folder / "hours").mkdir(parents=True)
    for number in range(count):
        start_s = START_S + number * HOUR_S
        os.link(hour, folder / "hours" / time.strftime("%Y-%m-%dT%H-%M-%SZ.mp4", time.gmtime(start_s)))
        for place, segment in enumerate(segments):
            os.link(segment, frigate_path(folder / "tree", start_s + place * HOUR_S // SEGMENTS))
    return folder / "hours", folder / "tree"


def run():
    if not DATA:
        return
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        hour, frames = folder / "hour.mp4", find_clips([DATA / "video/office/train/05-11.mp4"])[0].frames()
        lumas = (frame.luma for frame in frames if frame.time_s < HOUR_S - 0.01)
        write_video(hour, lumas, FPS, keyframe_interval_s=10, options={"sc_threshold": "0", "crf": "23"})
        segments = cut(hour, folder / "segments", START_S)

        levels = []
        for footage in link_hours(hour, segments, folder / "one", 1):
            oddwatch("train", footage, "-o", folder / "model.npz")
            levels.append({kind: alarm.level for kind, alarm in load(folder / "model.npz").alarms().items()})
        apart = max(abs(levels[1][kind] / level - 1) for kind, level in levels[0].items())
        yield Row(
            "Thresholds from an office hour, whole and as 360 files", "1% apart", f"{apart:.2%}", apart < 0.01
        )

        hours, tree = link_hours(hour, segments, folder / "day", 24)
        (whole_s, whole_mb), (cut_s, cut_mb) = (
            cost("scan", folder / "model.npz", form) for form in (hours, tree)
        )
        costs = f"{cut_s:.0f} s and {cut_mb:.0f} MB against {whole_s:.0f} s and {whole_mb:.0f} MB"
        measured = f"{cut_s / whole_s:.2f}x ({costs})"
        yield Row("`scan` of a day of them, against hour files", "1.5x", measured, cut_s <= 1.5 * whole_s)
