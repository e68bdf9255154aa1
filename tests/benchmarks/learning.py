"""Learning on the device: what it catches, how quiet it gets, and what it costs. It needs ODDWATCH_DATA."""

import json
import resource
from collections import Counter
from concurrent.futures import wait
from contextlib import closing, redirect_stdout, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from oddwatch.device.demo.street import Street
from oddwatch.device.frames.encode import write_video
from oddwatch.device.learning.workers import Background
from oddwatch.edge import Settings
from oddwatch.export import load
from tests import data
from tests.benchmarks.timing import Row
from tests.device.sites import in_thread, metrics, write_site
from tests.learned_cases import CROSSINGS, caught_after, crossing, frames_of, looped
from tests.lessons import Pupil, day_of_the_week, local, to_the_door
from tests.servers import Mediamtx, RtspCamera, free_port, wait_for


def recurring(folder):
    clips = [
        c
        for c in sorted((data.DATA / "video/ped1/train").iterdir())
        if c.stem[-3:] not in ("008", "010", "011")
    ]
    data.oddwatch("train", *clips, "-o", folder / "ped1.npz")
    bundle = load(folder / "ped1.npz")
    others = [frames_of(data.DATA / f"video/ped1/test/Test{number}.mp4") for number in ("019", "001", "003")]
    for name in "towel", "headlights":
        pipeline, count, last_s = looped(bundle, name)
        _, frozen, frozen_s = looped(bundle, name, settings=Settings(online=False))
        measured = f"{count}; {last_s:.0f} s (frozen: {frozen}; {frozen_s:.0f} s)"
        yield Row(f"{name}: events; quiet after", "3; 300 s", measured, count <= 3 and last_s < 300)
        caught = sum(caught_after(pipeline, frames) for frames in others)
        yield Row(f"{name}: a van and two cyclists caught afterwards", "3", str(caught), caught == 3)
        for speed in (6, 12, 20, 35) if name == "towel" else ():
            caught = sum(caught_after(pipeline, crossing(way, speed)) for way in CROSSINGS)
            what = f"towel: walkers caught crossing it at {speed * 238 / 320:.0f} pixels a second"
            yield Row(what, "3", str(caught), caught == 3)


def office(folder):
    days = [data.dated_office(part, folder) for part in ("train", "ordinary")]
    lines = [
        json.loads(line) for line in data.oddwatch("replay", *days, "-o", folder / "last.npz").splitlines()
    ]
    minutes = (
        next(line["wall_time"] for line in lines if line.get("health") == "ok") - lines[0]["wall_time"]
    ) / 60
    yield Row("office: scoring after", "15 minutes", f"{minutes:.1f} minutes", minutes <= 15)
    counts = Counter(date.fromtimestamp(line["wall_time"]).day for line in lines if line["type"] == "new")
    measured, met = f"{counts[15]}; {counts[16]}; {counts[17]}", counts[15] <= 15 and counts[17] <= 7
    yield Row("office: events on the three days", "15; reported; 7", measured, met)
    figures = data.evaluate(folder / "last.npz", "office")
    measured = f"{figures['events_caught']} (frame AUC {figures['frame_auc']:.3f})"
    yield Row(
        "office: staged intervals that the last bundle catches", "9", measured, figures["events_caught"] >= 9
    )


def week(folder):
    pupil, full = Pupil(folder / "week"), {"size": (320, 180), "fps": 10}
    counts = [sum(len(pupil.watch(s, at)) for at, s in day_of_the_week(day, **full)) for day in range(1, 8)]
    what = "A week with a delivery and a parked van: events each day"
    yield Row(what, "0 from the fifth", ", ".join(map(str, counts)), not any(counts[4:]))
    count = len(pupil.watch(Street(40).adding(to_the_door(8)), local(8, 3)))
    yield Row("The same walk at 03:00: events", "1", str(count), count > 0)


class _Patient(Background):
    """Waits for each refit, as a camera that ran in real time would, and notes its cost."""

    def __init__(self):
        super().__init__(None)
        self.cpu_s, self.peaks_mb = [], []

    def refit(self, history, lesson):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        future = super().refit(history, lesson)
        while not wait([future], 0.02).done:
            with suppress(OSError, ValueError, AttributeError):  # The child is yet to start, or has ended.
                self.peaks_mb.append(_megabytes("status", "VmHWM", 1024, self._process._child.pid))
        self.cpu_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        return future


def _megabytes(file, key, unit, pid="self"):
    (line,) = (line for line in Path(f"/proc/{pid}", file).read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * unit / 1e6


def month(folder):
    rows, columns = np.arange(240) * 3 // 2, np.arange(320) * 2
    campus = frames_of(data.DATA / "video/campus-640x360.mp4")
    frames = [frame._replace(luma=frame.luma[rows][:, columns].copy()) for frame in campus]
    frames_of.cache_clear()
    state, sizes, written, memory = folder / "state/learning/yard", [], [], []
    with closing(_Patient()) as worker:
        pupil = Pupil(state, worker=worker)
        for day in range(1, 31):
            before = _megabytes("io", "write_bytes", 1)
            for hour in range(0, 24, 1 if day in (1, 2, 3, 30) else 12):
                pupil.watch(frames, local(day, hour))
                worker.wait()
                sizes.append(sum(path.stat().st_size for path in state.rglob("*.npz")) / 1e6)
            written.append(_megabytes("io", "write_bytes", 1) - before)
            memory.append(_megabytes("status", "VmRSS", 1024))
    peak_mb = max(worker.peaks_mb)
    measured = f"{max(worker.cpu_s):.1f} s; {peak_mb:.0f} MB"
    yield Row(
        "A month: the costliest refit",
        "60 CPU-seconds; 500 MB",
        measured,
        max(worker.cpu_s) <= 60 and peak_mb <= 500,
    )
    yield Row("A month: the largest state", "100 MB", f"{max(sizes):.0f} MB", max(sizes) <= 100)
    days = [written[day - 1] for day in (1, 2, 3, 30)]
    measured = ", ".join(f"{each:.0f}" for each in days) + " MB"
    yield Row("A month: written on days 1, 2, 3 and 30", "100 MB", measured, 0 < max(days) <= 100)
    growth = memory[-1] - memory[4]
    yield Row("A month: memory on day 30 against day 5", "flat", f"{growth:+.0f} MB", growth < 10)

    # Without its model, a camera refits as soon as it starts.
    (state / "1/model.npz").unlink()
    write_video(folder / "campus.mp4", (frame.luma for frame in frames), 10, options={"bf": "0"})
    server, port = Mediamtx(folder / "server").start(), free_port()
    site = write_site(folder, {"yard": {"source": server.url}}, metrics_port=port)
    try:
        with RtspCamera(folder / "campus.mp4", server.url), in_thread(site), redirect_stdout(None):
            wait_for(lambda: metrics(port).get('health{camera="yard",health="ok"}'), 300)
            dropped, seen = (
                metrics(port)[f'{name}_total{{camera="yard"}}'] for name in ("dropped_frames", "frames")
            )
    finally:
        server.stop()
    yield Row("Frames dropped live during such a refit", "0", f"{dropped:.0f} of {seen:.0f}", not dropped)


def run():
    if data.DATA:
        with TemporaryDirectory(dir=".") as folder:  # A folder in memory would count no writes.
            for part in recurring, office, week, month:
                yield from part(Path(folder).resolve())
