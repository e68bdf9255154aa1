"""32 RTSP cameras in one process: drops, processor, memory, and the delay from a frame to a subscriber.

It runs for `ODDWATCH_SOAK_S` seconds, 600 by default. Each camera loops a drawn street with two incidents in
27 s. A `new` message's `time` is when the decoder yielded its frame, which gives the delay. Decoding is most
of the work and grows with the bit rate, which `ODDWATCH_SOAK_KBPS` caps.
"""

import json
import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.benchmarks.timing import Row
from tests.device.sites import as_process, metrics, write_site
from tests.servers import Mediamtx, Mosquitto, RtspCamera, Subscriber, free_port, wait_for

CAMERAS, SIZE, FPS = 32, (640, 360), 10


def usage(pid):
    """The processor seconds and resident MB of a process."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def total(port, name):
    return sum(value for key, value in metrics(port).items() if key.startswith(name + "{"))


def soak(folder, sources, broker, seconds):
    """Return the share of a core, resident MB each second, frames, dropped frames and delays in ms."""
    folder.mkdir()
    port, model = free_port(), folder.parent / "street.npz"
    cameras = {f"cam{index}": {"model": model, "source": url} for index, url in enumerate(sources)}
    with as_process(write_site(folder, cameras, broker.url, metrics_port=port)) as process:
        wait_for(lambda: sum(v for k, v in metrics(port).items() if '"ok"' in k) == len(sources), 300)
        with Subscriber(broker.port, topics=["oddwatch/+/+/events"]) as subscriber:
            frames, began, samples = total(port, "frames_total"), time.monotonic(), [usage(process.pid)]
            while time.monotonic() < began + seconds:
                time.sleep(1)
                samples.append(usage(process.pid))
            elapsed_s = time.monotonic() - began
            fps = (total(port, "frames_total") - frames) / elapsed_s / len(sources)
        dropped = total(port, "dropped_frames_total") + total(port, "damaged_frames_total")
    offset_s = time.time() - time.monotonic()
    heard = [(message.timestamp + offset_s, json.loads(message.payload)) for message in subscriber.messages]
    delays_ms = [1000 * (at - event["time"]) for at, event in heard if event["type"] == "new"]
    cpu_s, memory_mb = np.transpose(samples)
    return (cpu_s[-1] - cpu_s[0]) / elapsed_s, memory_mb, fps, dropped, delays_ms


def run():
    seconds = float(os.environ.get("ODDWATCH_SOAK_S", 600))
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        save(train(ordinary_clips()).bundle, folder / "street.npz")
        pictures = replace(staged_clip(), size=SIZE, fps=FPS).pictures()
        cap = os.environ.get("ODDWATCH_SOAK_KBPS")
        options = {"maxrate": f"{cap}k", "bufsize": f"{cap}k"} if cap else {}
        write_video(folder / "street.mp4", pictures, FPS, options={"bf": "0", **options})
        kbps = (folder / "street.mp4").stat().st_size * 8e-3 / staged_clip().seconds
        broker, server = Mosquitto(folder / "broker"), Mediamtx(folder / "server")
        for program in broker, server:
            stack.callback(program.stop)
            program.start()
        sources = [f"{server.url}{index}" for index in range(CAMERAS)]
        for url in sources:
            stack.enter_context(RtspCamera(folder / "street.mp4", url))
            time.sleep(min(seconds / 20, 27) / CAMERAS)  # Real cameras are not in step.
        _, alone_mb, *_ = soak(folder / "one", sources[:1], broker, min(seconds / 10, 30))
        share, memory_mb, fps, dropped, delays_ms = soak(folder / "all", sources, broker, seconds)

    what = (
        f"{CAMERAS} RTSP cameras, {SIZE[0]}x{SIZE[1]} at {FPS} fps and {kbps:.0f} kbit/s, for {seconds:g} s"
    )
    whole = dropped == 0 and fps > 0.98 * FPS
    yield Row(f"{what}: frames dropped or damaged", "0", f"{dropped:g}, at {fps:.2f} fps each", whole)
    yield Row("Processor", "0.6 of a core", f"{share:.2f}", share <= 0.6)
    added_mb = (memory_mb.max() - alone_mb.max()) / (CAMERAS - 1)
    measured = f"{added_mb:.1f} MB ({memory_mb.max():.0f} MB in all)"
    yield Row("Memory for each added camera", "15 MB", measured, added_mb <= 15)
    _, second, _, last = map(np.median, np.array_split(memory_mb, 4))
    growth = last / second - 1
    yield Row("Growth of memory, second quarter to last", "1%", f"{growth:+.2%}", growth <= 0.01)
    median, high = np.percentile(delays_ms, [50, 99])
    measured = f"{high:.1f} ms (median {median:.1f} ms, {len(delays_ms)} incidents)"
    yield Row("Deciding frame to subscriber, 99th percentile", "20 ms", measured, high <= 20)
