"""Whole commands: `scan` against decoding, two cores against one, and ten times the footage. Needs Linux."""

import io
import shutil
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2

from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from tests.benchmarks.timing import Row, best_times
from tests.data import DATA, cost, oddwatch

SAME_MEMORY = 1.1


def encode(path, frames, size, kbps):
    """Write at 10 frames a second, so that every frame is analysed."""
    options = {"crf": "10", "maxrate": f"{kbps}k", "bufsize": f"{kbps}k"}
    write_video(path, (cv2.resize(frame.luma, size) for frame in frames), 10, options=options)
    return path


def substream(folder):
    """Return the campus clip, or without the data a drawn street of that size."""
    if DATA:
        return DATA / "video/campus-640x360.mp4"
    frames = (frame for clip in ordinary_clips() for frame in clip.frames())
    return encode(folder / "street-640x360.mp4", islice(frames, 800), (640, 360), 512)


def decode(video):
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass


def scan_here(model, video):
    """Run the command in this process, which leaves out start-up."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()):
        assert main(["scan", str(model), str(video)]) == 0


def against_decoding(folder, model, video):
    frames = islice(find_clips([video])[0].frames(), 400)
    large = encode(folder / "1080p.mp4", frames, (1920, 1080), 4000)
    for name, path, most in (f"`{video.name}`", video, 1.25), ("1080p at 4 Mbit/s", large, 1.15):
        calls = partial(scan_here, model, path), partial(decode, path)
        ours, theirs = best_times(*calls, rounds=3, clock=time.process_time)
        what = f"`scan` of {name}, processor time against decoding alone"
        measured = f"{ours / theirs:.3f}x ({ours:.2f} s against {theirs:.2f} s)"
        yield Row(what, f"at most {most}x", measured, ours / theirs <= most)


def copies(folder, video, count):
    clips = folder / f"{count}-clips"
    clips.mkdir(exist_ok=True)
    for number in range(count):
        shutil.copyfile(video, clips / f"{number:02}.mp4")
    return clips


def scaling(folder, video, count, command, *arguments):
    """Run on `count` copies of the video with one core and with two, and on a tenth of them."""
    few, many = (copies(folder, video, number) for number in (count // 10, count))
    short, long = (cost(command, *arguments, clips, cores=1) for clips in (few, many))
    both = cost(command, *arguments, many, cores=2)
    gain, growth = long.seconds / both.seconds, long.seconds / short.seconds
    measured = f"{gain:.2f}x ({both.seconds:.1f} s against {long.seconds:.1f} s)"
    yield Row(f"`{command}` on {count} clips, two cores against one", "1.7x", measured, gain >= 1.7)
    what = f"`{command}` on {count} clips against {count // 10}"
    yield Row(f"{what}, time", "at most 11x", f"{growth:.1f}x", growth <= 11)
    measured = f"{long.peak_mb:.0f} MB against {short.peak_mb:.0f} MB"
    yield Row(
        f"{what}, peak memory",
        f"at most {SAME_MEMORY}x",
        measured,
        long.peak_mb <= SAME_MEMORY * short.peak_mb,
    )


def run():
    (help_s,) = best_times(partial(oddwatch, "--help"), rounds=5)
    yield Row("`oddwatch --help`", "0.3 s", f"{help_s:.2f} s", help_s <= 0.3)
    with TemporaryDirectory() as name:
        folder = Path(name)
        video, model, spare = substream(folder), folder / "model.npz", folder / "spare.npz"
        oddwatch("train", video, "-o", model)
        yield from against_decoding(folder, model, video)
        yield from scaling(folder, video, 40, "scan", model, "--scores", folder / "scores.csv")
        yield from scaling(folder, video, 20, "train", "-o", spare)
        if DATA:
            seconds = cost("train", DATA / "video/ped1/train", "-o", spare, cores=1).seconds
            yield Row("`train` on Ped1, one core", "15 s", f"{seconds:.1f} s", seconds <= 15)
