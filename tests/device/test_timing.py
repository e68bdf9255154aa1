"""Video with faulty timing, through the commands."""

import logging
from dataclasses import replace
from functools import partial
from unittest.mock import MagicMock

import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.demo.street import Street, passers_by
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.h264 import Numbering
from oddwatch.device.frames.sources import parse_source, play_clips
from oddwatch.device.frames.video_file import VideoFile
from oddwatch.device.live.reporter import Reporter
from oddwatch.edge import Pipeline
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.rates import RateError
from oddwatch.edge.training.camera import train
from tests.device.test_forms import MJPEG, X265, pictures
from tests.weather import lose_packets


def opened(bundle, frames):
    pipeline = Pipeline(bundle)
    return [event.time for frame in frames for event in pipeline.step(*frame).events if event.type == "new"]


def times(path, fps=None):
    return [frame.time_s for frame in VideoFile(path, fps).frames()]


def x265(parameters):
    return {**X265, "options": {**X265["options"], "x265-params": f"log-level=none:{parameters}"}}


@pytest.mark.parametrize(("name", "encoding"), [("a.mjpeg", MJPEG), ("a.hevc", x265("vui-timing-info=0"))])
def test_video_without_timing_asks_for_its_rate(tmp_path, name, encoding):
    write_video(tmp_path / name, pictures()[:12], 10, **encoding)
    with pytest.raises(InputError, match="--fps"):
        VideoFile(tmp_path / name)
    assert times(tmp_path / name, 8) == pytest.approx([n / 8 for n in range(12)])


def test_a_stated_rate_is_used_and_timestamps_outrank_fps(tmp_path):
    for name, fps in ("a.h264", None), ("a.mp4", 3):
        write_video(tmp_path / name, pictures()[:12], 10)
        assert times(tmp_path / name, fps) == pytest.approx([n / 10 for n in range(12)])


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("command", ["train", "scan", "evaluate"])
def test_a_rate_too_low_is_named(street_model, tmp_path, capfd, command, count):
    write_video(video := tmp_path / "slow.mjpeg", pictures()[:count], 10, **MJPEG)
    given = [video, "-o", tmp_path / "a.npz"] if command == "train" else [street_model, video]
    assert main([command, *map(str, given), "--fps", "0.25"]) != 0
    assert "4 s apart (0.25 a second)" in capfd.readouterr().err


def test_run_names_it_too(street_model, tmp_path, capfd):
    write_video(video := tmp_path / "slow.mjpeg", pictures()[:2], 10, **MJPEG)
    assert main(["run", str(street_model), str(video), "--fps", "0.4"]) != 0
    assert "2.5 s apart" in capfd.readouterr().err


@pytest.mark.parametrize("outages", [False, True])
def test_a_slow_camera_says_so_until_it_is_quicker(street_bundle, caplog, outages):
    incidents = MagicMock()
    reporter = Reporter(Pipeline(street_bundle), incidents, MagicMock())
    for number in range(20):
        try:
            reporter.step(Frame(pictures()[number], 6.0 * number, wall_s=6.0 * number))
        except RateError as error:
            reporter.wait_for_rate(error)
        if outages:
            reporter.interrupt("the stream stalled")
    assert reporter.health != "ok" and "6 s apart" in incidents.messages.health.call_args.kwargs["notice"]
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    for number in range(20, 30):
        reporter.step(Frame(pictures()[number], 200 + number / 10, wall_s=114.0))
    assert reporter.health == "ok" and incidents.messages.health.call_args.kwargs["notice"] is None


@pytest.mark.parametrize("fps", [1, 2])
@pytest.mark.parametrize("trained_low", [False, True])
def test_at_a_low_rate_walkers_raise_nothing_and_the_car_is_caught(street_bundle, fps, trained_low):
    slow = partial(replace, fps=fps)
    bundle = train([slow(clip) for clip in ordinary_clips()]).bundle if trained_low else street_bundle
    for seed in 60, 61, 62:
        assert opened(bundle, Street(60, passers_by(60, seed), seed=seed, fps=fps).frames()) == []
    assert any(16 < time_s < 23 for time_s in opened(bundle, slow(staged_clip()).frames()))


@pytest.mark.parametrize("parameters", ["bframes=0", "bframes=3"])
def test_lost_h265_is_marked_until_a_keyframe(tmp_path, parameters):
    write_video(tmp_path / "whole.ts", pictures()[:60], 10, **x265(f"{parameters}:scenecut=0"))
    lose_packets(tmp_path / "whole.ts", tmp_path / "a.ts", {25, 26})
    assert not any(frame.damaged for frame in VideoFile(tmp_path / "whole.ts").frames())
    marks = [frame.damaged for frame in VideoFile(tmp_path / "a.ts").frames()]
    assert len(marks) == 58 and all(marks[28:34]) and not any(marks[:20] + marks[44:])


def unit(head, *fields):
    """A number is coded as Exp-Golomb, and text stands for its own bits."""
    bits = "".join(
        f if isinstance(f, str) else f"{f + 1:b}".zfill(2 * (f + 1).bit_length() - 1) for f in fields
    )
    bits = (bits + "1").ljust(len(bits) // 8 * 8 + 8, "0")
    return b"\0\0\1" + bytes([head]) + int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize(
    ("marking", "lost"), [(("1", 1, 0, 5, 0), False), (("1", 1, 5, 0), True), (("0",), True)]
)
def test_frame_numbers_may_be_ordered_to_start_again(marking, lost):
    sequence = unit(0x67, f"{66:08b}{30:016b}", 0, 0, 2, 1, "0", 5, 3, "1")
    numbering = Numbering(sequence + unit(0x68, 0, 0, "00", 0, 0, 0, "000", 0, 0, 0, "100"))
    slices = [(6, ("0",)), (7, marking), (1, ("0",)), (2, ("0",))]
    found = [numbering.skips(unit(0x41, 0, 0, 0, f"{n:04b}", "00", *marks, 0)) for n, marks in slices]
    assert found == [False, False, lost, False]


def test_a_frigate_tree_plays_as_one_recording_of_the_named_camera(tmp_path):
    for camera in "gate", "yard":
        (folder := tmp_path / "2026-03-14/09" / camera).mkdir(parents=True)
        for name in "00.00.mp4", "00.01.mp4":
            write_video(folder / name, pictures()[:10], 10, options={"bf": "0"})
    clips, packets = parse_source(str(tmp_path), camera="yard"), []
    frames = list(play_clips(clips, lambda: False, packets.append))
    assert {clip.path.parent.name for clip in clips} == {"yard"}
    assert [frame.wall_s - 1773478800 for frame in frames] == pytest.approx(
        [n / 10 for n in range(20)], abs=1e-3
    )
    assert [packet.time_s for packet in packets] == pytest.approx([frame.time_s for frame in frames])
