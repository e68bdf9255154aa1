"""The public benchmark data, and the command line as figures are measured through it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import numpy as np

from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Pipeline
from oddwatch.export import load

DATA = Path(os.environ["ODDWATCH_DATA"]).resolve() if os.environ.get("ODDWATCH_DATA") else None
_COMMAND = sys.executable, "-m", "oddwatch.device.cli"


def oddwatch(*arguments):
    """Run a command that must succeed, and return its standard output."""
    done = subprocess.run([*_COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def evaluate(model, name, *options):
    """Return the figures of a model on one video set's test clips."""
    folder = DATA / "video" / name
    return json.loads(
        oddwatch("evaluate", model, folder / "test", "--labels", folder / "labels.csv", "--json", *options)
    )


def training_footage(name, folder):
    """Return the folder to train a set on. The office's hours are linked into `folder` under their dates."""
    return dated_office("train", folder) if name == "office" else DATA / "video" / name / "train"


def dated_office(part, folder):
    (dated := Path(folder, part)).mkdir(exist_ok=True)
    for clip in (DATA / "video/office" / part).glob("*.mp4"):
        day, hour = clip.stem.split("-")
        (dated / f"2020-11-{10 + int(day)}T{hour}-00-00.mp4").symlink_to(clip)
    return dated


def evaluate_ordinary(model, *options):
    """Return the figures of a model on the office's ordinary day."""
    with TemporaryDirectory() as folder:
        return json.loads(oddwatch("evaluate", model, dated_office("ordinary", folder), "--json", *options))


def events_at_night(model):
    """Return the events in each of the ordinary day's four busiest daytime hours, if it began at 03:00."""
    daytime = [DATA / f"video/office/ordinary/07-{hour:02}.mp4" for hour in range(8, 20)]
    busiest = sorted(daytime, key=lambda clip: clip.stat().st_size)[-4:]
    at_night = "--json", "--start", "2020-11-17T03:00"
    return [json.loads(oddwatch("evaluate", model, clip, *at_night))["events"] for clip in busiest]


def events(model, name):
    """Return the last message of each incident in a video set's test clips."""
    lines = oddwatch("scan", model, DATA / "video" / name / "test").splitlines()
    return [message for message in map(json.loads, lines) if message["type"] == "end"]


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    """Of all the command's processes together."""


def cost(*arguments, cores=2):
    """Run a command that must succeed on that many cores, and return what it took. Needs Linux."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "--cpu-list", allowed, *_COMMAND, *map(str, arguments)]
    started_s, peak = time.monotonic(), 0
    with TemporaryFile() as log, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as process:
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(0.05)
        log.seek(0)
        assert process.returncode == 0, log.read().decode()
    return Cost(time.monotonic() - started_s, peak / 1e6)


def _resident_bytes(pid):
    """Of a process and its descendants. Pages that they share count for each."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return own + sum(map(_resident_bytes, children.split()))


def mask_overlap(model):
    """Of the ped1 frames with a pixel mask and an open incident, the share whose box touches the mask."""
    bundle, hits = load(model), []
    with np.load(DATA / "video/ped1/masks.npz") as masks:
        for name in masks:
            pipeline, (clip,) = Pipeline(bundle), find_clips([DATA / f"video/ped1/test/{name}.mp4"])
            for frame, mask in zip(clip.frames(), masks[name], strict=True):
                if (box := pipeline.step(*frame).box) and mask.any():
                    hits.append(mask[box[1] : box[3], box[0] : box[2]].any())
    return sum(map(int, hits)) / max(len(hits), 1)
