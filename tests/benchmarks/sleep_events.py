"""The public sets and cases, encoded as a camera sends them: events with sleep against `--decode-all`."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import av

from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Pipeline
from oddwatch.export import load
from tests.benchmarks.timing import Row
from tests.data import DATA, oddwatch, training_footage
from tests.still_cameras import send

SETS = [
    "ped1",
    "ped2",
    "umn-lawn",
    "umn-plaza",
    "empty-office",
    "left-bag",
    "waving-tree",
    "highway",
    "pets-clouds",
    "office",
]
BITS_PER_PIXEL, LEAST_KBPS = 512_000 / (640 * 360 * 10), 64
SAME_S, SAME_START_S, MOST_LATE_S = 5.0, 0.5, 2.0
"""Two events of one kind that start within the first of these are taken for one."""


class Opened(NamedTuple):
    kind: str
    start_s: float
    sent_s: float
    """The time of the newest packet that had been read."""
    end_s: float = math.inf


def as_a_camera_sends(source, path):
    with av.open(source) as container:
        video = container.streams.video[0]
        fps = float(video.average_rate) if source.suffix in (".mp4", ".avi", ".mkv") else 10
        kbps = round(BITS_PER_PIXEL * video.codec_context.width * video.codec_context.height * fps / 1000)
        return send(path, container.decode(video), fps, kbps=max(kbps, LEAST_KBPS), noise=1)


def play(bundle, path, decode_all, start=None):
    """Return the incidents that opened, how many frames there were, and how many were not decoded."""
    (clip,), pipeline = find_clips([path], decode_all=decode_all), Pipeline(bundle)
    opened, read, frames, still = {}, [], 0, 0
    for frame in clip.frames(lambda packet: read.append(packet.time_s)):
        frames, still = frames + 1, still + frame.still
        result = pipeline.step(*frame._replace(wall_s=start and start + frame.time_s))
        for event in result.events:
            if event.type == "new":
                opened[event.incident] = Opened(event.kind, event.time, read[-1])
            elif event.type == "end":
                opened[event.incident] = opened[event.incident]._replace(end_s=event.time)
    return list(opened.values()), frames, still


def is_within(event, others):
    return any(each.kind == event.kind and each.start_s <= event.start_s <= each.end_s for each in others)


class Tally:
    def __init__(self):
        self.events = self.frames = self.still = self.joined = 0
        self.lost, self.added, self.shifts_s, self.delays_s = [], [], [], []

    def add(self, bundle, path, start):
        expected = play(bundle, path, True, start)[0]
        found, frames, still = play(bundle, path, False, start)
        self.events += len(expected)
        self.frames, self.still = self.frames + frames, self.still + still
        whole = list(found)
        for event in expected:
            alike = [each for each in found if each.kind == event.kind]
            match = min(alike, key=lambda each: abs(each.start_s - event.start_s), default=None)
            if match and abs(match.start_s - event.start_s) <= SAME_S:
                found.remove(match)
                self.shifts_s.append(abs(match.start_s - event.start_s))
                self.delays_s.append(match.sent_s - event.sent_s)
            else:
                self.lost.append(event)
                self.joined += is_within(event, whole)
        self.added += found

    def row(self, name):
        shift_s, delay_s = max(self.shifts_s, default=0), max(self.delays_s, default=0)
        joined = f" ({self.joined} within another)" if self.lost else ""
        measured = (
            f"{self.still / self.frames:.0%} asleep; {len(self.lost)} of {self.events} lost{joined}, "
            f"{len(self.added)} added; {shift_s:.1f} s; {delay_s:.1f} s"
        )
        timely = round(shift_s, 3) <= SAME_START_S and round(delay_s, 3) <= MOST_LATE_S
        return Row(name, "The same; 0.5 s; 2 s", measured, timely and not self.lost and not self.added)


def comparisons(folder):
    """Yield a name, the footage to train on, and the clips to compare on."""
    cases = DATA.parent / "cases"
    for name in SETS:
        yield name, [training_footage(name, folder)], sorted((DATA / "video" / name / "test").iterdir())
    if cases.is_dir():
        yard = [cases / f"yard-{name}.mp4" for name in ("parcel-taken", "two-things")]
        dated = sorted(cases.glob("2020*"))
        others = [path for path in sorted(cases.iterdir()) if path.name[:4] not in ("yard", "READ", "2020")]
        ped1 = sorted((DATA / "video/ped1/train").iterdir())
        yield "Cases on Ped1", [clip for clip in ped1 if clip.stem[-3:] not in ("008", "010", "011")], others
        yield "Cases in the yard", [cases / "yard-train.mp4"], yard
        yield "The office at night", [Path(folder, "train")], dated


def compare(folder):
    """Yield each comparison's name and tally. Models and videos that are in the folder are used again."""
    models = {}
    for name, footage, clips in comparisons(folder):
        model = models.setdefault(tuple(footage), folder / f"{name}.npz")
        if not model.exists():
            oddwatch("train", *footage, "-o", model)
        tally = Tally()
        for clip in clips:
            sent = folder / f"{name} {clip.stem}.mp4"
            if not sent.exists():
                as_a_camera_sends(clip, sent)
            tally.add(load(model), sent, find_clips([clip])[0].start_s)
        yield name, tally


def run():
    if DATA:
        with TemporaryDirectory() as folder:
            yield from (tally.row(name) for name, tally in compare(Path(folder)))
