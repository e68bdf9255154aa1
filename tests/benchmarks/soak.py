"""Many RTSP cameras in one process, all learning: drops, processor, memory, and the delay of an event.

Each of the two sites runs for `ODDWATCH_SOAK_S` seconds, 600 by default. A busy camera loops a drawn street
with two incidents in 27 s. A still one shows that street for 12 s in every 120. A `new` message's `time` is
when its frame's packet arrived, which gives the delay.
"""

import json
import os
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.demo.street import Street, cyclist, eastward, walker, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.benchmarks.commands import decode
from tests.benchmarks.timing import Row, best_times
from tests.device.sites import as_process, metrics, write_site
from tests.servers import Mediamtx, Mosquitto, RtspCamera, Subscriber, free_port, wait_for
from tests.still_cameras import send

SIZE, FPS = (640, 360), 10


def usage(pid):
    """The processor seconds and resident MB of a process."""
    fields = _status(pid)
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def children_s(pid):
    """The processor seconds of the processes that it has started and waited for."""
    return sum(map(int, _status(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def _status(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def total(port, name):
    return sum(value for key, value in metrics(port).items() if key.startswith(name + "{"))


class Outcome(NamedTuple):
    share: float
    """Of a core."""
    refit_share: float
    memory_mb: np.ndarray
    """For each second."""
    fps: float
    asleep: float
    dropped: float
    delays_ms: list


def soak(folder, sources, broker, seconds):
    folder.mkdir()
    port, model = free_port(), folder.parent / "street.npz"
    cameras = {f"cam{n}": {"model": model, "source": url, "learn": True} for n, url in enumerate(sources)}
    with as_process(write_site(folder, cameras, broker.url, metrics_port=port)) as process:
        wait_for(lambda: sum(v for k, v in metrics(port).items() if '"ok"' in k) == len(sources), 300)
        with Subscriber(broker.port, topics=["oddwatch/+/+/events"]) as subscriber:
            before = [total(port, name) for name in ("frames_total", "still_frames_total")]
            began, samples = time.monotonic(), [usage(process.pid)]
            while time.monotonic() < began + seconds:
                time.sleep(1)
                samples.append(usage(process.pid))
            elapsed_s, refits_s = time.monotonic() - began, children_s(process.pid)
            frames, still = np.subtract(
                [total(port, "frames_total"), total(port, "still_frames_total")], before
            )
        dropped = total(port, "dropped_frames_total") + total(port, "damaged_frames_total")
    offset_s = time.time() - time.monotonic()
    heard = [(message.timestamp + offset_s, json.loads(message.payload)) for message in subscriber.messages]
    delays_ms = [1000 * (at - event["time"]) for at, event in heard if event["type"] == "new"]
    cpu_s, memory_mb = np.transpose(samples)
    shares = (cpu_s[-1] - cpu_s[0]) / elapsed_s, refits_s / elapsed_s
    return Outcome(*shares, memory_mb, frames / elapsed_s / len(sources), still / frames, dropped, delays_ms)


def busy_video(path):
    write_video(path, replace(staged_clip(), size=SIZE, fps=FPS).pictures(), FPS, options={"bf": "0"})
    return path


def still_video(path):
    actors = walker(eastward(), 50, speed=29), cyclist(westward(margin=18), start_s=54)
    return send(path, Street(120, actors, size=SIZE, fps=FPS, noise=0).pictures(), FPS, kbps=512)


@contextmanager
def site(folder, video, count):
    """Yield the cameras' addresses and the broker. Real cameras are not in step, so each starts elsewhere."""
    with av.open(video) as container:
        keyframes = [n for n, packet in enumerate(container.demux(video=0)) if packet.is_keyframe]
    with ExitStack() as stack:
        broker, server = Mosquitto(folder / f"broker-{count}"), Mediamtx(folder / f"server-{count}")
        for program in broker, server:
            stack.callback(program.stop)
            program.start()
        sources = [f"{server.url}{index}" for index in range(count)]
        for index, url in enumerate(sources):
            stack.enter_context(RtspCamera(video, url, keyframes[index * len(keyframes) // count]))
            time.sleep(0.037)
        yield sources, broker


def rows(folder, video, count, seconds, most_share, most_delay_ms):
    with site(folder, video, count) as (sources, broker):
        alone = soak(folder / f"one-of-{count}", sources[:1], broker, min(seconds / 30, 20))
        outcome = soak(folder / f"all-{count}", sources, broker, seconds)
    (decoding_s,) = best_times(partial(decode, video), rounds=2, clock=time.process_time)
    with av.open(video) as container:
        decoding = count * decoding_s / (container.duration / av.time_base)
        what = (
            f"**{count} {video.stem} cameras** at {container.bit_rate / 1000:.0f} kbit/s, for {seconds:g} s"
        )
    measured = f"{outcome.dropped:g}, at {outcome.fps:.2f} fps each; {outcome.asleep:.0%} asleep"
    yield Row(
        f"{what}: frames dropped or damaged", "0", measured, not outcome.dropped and outcome.fps > 0.98 * FPS
    )
    yield Row(
        "Cores, for watching and summing up",
        f"{most_share:g}",
        f"{outcome.share:.2f}; decoding every frame from a file takes {decoding:.2f}",
        outcome.share <= most_share,
    )
    yield Row("Cores, for their first refits, in idle time", "reported", f"{outcome.refit_share:.2f}")
    added_mb = (outcome.memory_mb.max() - alone.memory_mb.max()) / (count - 1)
    measured = f"{added_mb:.1f} MB ({outcome.memory_mb.max():.0f} MB in all)"
    yield Row("Memory for each added camera", "15 MB", measured, added_mb <= 15)
    _, second, _, last = map(np.median, np.array_split(outcome.memory_mb, 4))
    growth = last / second - 1
    yield Row("Growth of memory, second quarter to last", "1%", f"{growth:+.2%}", growth <= 0.01)
    median, high = np.percentile(outcome.delays_ms, [50, 99])
    measured = f"{high:,.1f} ms (median {median:.1f} ms, {len(outcome.delays_ms)} incidents)"
    yield Row(
        "Deciding frame to subscriber, 99th percentile",
        f"{most_delay_ms:,} ms",
        measured,
        high <= most_delay_ms,
    )


def run():
    seconds = float(os.environ.get("ODDWATCH_SOAK_S", 600))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save(train(ordinary_clips()).bundle, folder / "street.npz")
        yield from rows(folder, still_video(folder / "still.mp4"), 100, seconds, 1, 2000)
        yield from rows(folder, busy_video(folder / "busy.mp4"), 32, seconds, 0.5, 20)
