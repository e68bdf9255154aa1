"""Ten days of a recorder's 10-second segments, against the same footage in hour files."""

import os
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import av

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import Street, passers_by
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.recordings import join
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.benchmarks.timing import Row
from tests.data import cost

START_S = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
SEGMENT_S, HOUR_S, DAYS = 10, 3600, 10
SEGMENTS_A_LOOP = 6
FEW_HOURS, HOURS = 2, 6
"""How much is scanned. Two hours are the least that keep two workers busy."""
LISTING_S, SLOWER, GROWTH = 10.0, 1.5, 1.1


def write_sources(folder):
    """A minute of the street as segments, and an hour file of the same packets over and over."""
    seconds = SEGMENT_S * SEGMENTS_A_LOOP
    street = Street(seconds, passers_by(seconds - 20, seed=7), seed=7)
    pictures, segments = street.pictures(), [folder / f"{number}.mp4" for number in range(SEGMENTS_A_LOOP)]
    for path in segments:
        write_video(path, (next(pictures) for _ in range(round(SEGMENT_S * street.fps))), street.fps)
    with av.open(folder / "hour.mp4", "w") as hour, av.open(segments[0]) as first:
        stream = hour.add_stream_from_template(first.streams.video[0])
        for number in range(HOUR_S // SEGMENT_S):
            with av.open(segments[number % SEGMENTS_A_LOOP]) as segment:
                for packet in segment.demux():
                    if packet.size:
                        shift = round(number * SEGMENT_S / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        hour.mux(packet)
    return segments, [folder / "hour.mp4"]


def link_tree(root, sources, length_s, hours):
    """Lay the sources out in turn, as Frigate would."""
    for number in range(hours * HOUR_S // length_s):
        start = datetime.fromtimestamp(START_S + number * length_s, UTC)
        path = root / start.strftime("%Y-%m-%d/%H/yard/%M.%S.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(sources[number % len(sources)])
    return root


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        segments, hour = write_sources(folder)
        save(train(ordinary_clips()).bundle, model := folder / "street.npz")

        days = link_tree(folder / "days", segments, SEGMENT_S, 24 * DAYS)
        started_s = time.perf_counter()
        (recording,) = join(find_clips([days]))
        listing_s = time.perf_counter() - started_s
        what = f"Listing and joining {DAYS} days as {len(recording.clips):,} segments"
        yield Row(what, f"{LISTING_S:g} s", f"{listing_s:.1f} s", listing_s <= LISTING_S)

        cost("scan", model, segments[0])  # Any kernels are compiled here.
        few = cost("scan", model, link_tree(folder / "few", segments, SEGMENT_S, FEW_HOURS))
        cut, cut_cpu_s = with_cpu("scan", model, link_tree(folder / "cut", segments, SEGMENT_S, HOURS))
        whole, whole_cpu_s = with_cpu("scan", model, link_tree(folder / "whole", hour, HOUR_S, HOURS))
        for clock, cut_s, whole_s in (
            ("time", cut.seconds, whole.seconds),
            ("CPU time", cut_cpu_s, whole_cpu_s),
        ):
            what = f"`scan` of {HOURS} hours as segments against hour files, {clock}"
            measured = f"{cut_s / whole_s:.2f}x ({cut_s:.0f} s against {whole_s:.0f} s)"
            yield Row(what, f"{SLOWER:g}x", measured, cut_s <= SLOWER * whole_s)
        what = f"Peak memory of that scan against one of {FEW_HOURS} hours"
        measured = f"{cut.peak_mb / few.peak_mb:.2f}x ({cut.peak_mb:.0f} MB against {few.peak_mb:.0f} MB)"
        yield Row(what, f"{GROWTH:g}x", measured, cut.peak_mb <= GROWTH * few.peak_mb)


def with_cpu(*arguments):
    """A command's cost, and the CPU seconds of all its processes."""
    before = os.times()
    spent = cost(*arguments)
    after = os.times()
    return spent, after.children_user + after.children_system - before.children_user - before.children_system
