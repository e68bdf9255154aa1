"""Leaving frames undecoded while the view is still must cost no event, frame, fault or clip."""

import json
import time
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import groupby

import av
import numpy as np
import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.street import ROAD_Y, Street, box, car, cyclist, eastward, walker, westward
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.sampler import Sampler
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.training.camera import train
from tests import weather
from tests.device.sites import HastyCamera, in_thread, metrics, write_site
from tests.servers import Subscriber, free_port, wait_for
from tests.staging import incidents, play
from tests.still_cameras import send

RIDE = Street(24, (cyclist(westward(margin=18), start_s=12.5),), noise=0)
CAMERAS = {
    "constant rate": {"kbps": 128},
    "constant quality": {},
    "open groups": {"b_frames": 3, "open_groups": True},
    "H.265": {"codec": "libx265", "kbps": 128},
    "H.265 with open groups": {"codec": "libx265", "b_frames": 3, "open_groups": True},
    "MJPEG": {"codec": "mjpeg"},
    "keyframes 0.5 s apart": {"keyframe_s": 0.5},
    "keyframes 5 s apart": {"keyframe_s": 5},
}


@cache
def ride():
    return list(RIDE.pictures())


def watch(bundle, path, decode_all=False, **options):
    """Return the frames, the results, and for each frame how far the reader was ahead of it."""
    pipeline, read, rows = Pipeline(bundle, **options), [], []
    for frame in find_clips([path], decode_all=decode_all)[0].frames(
        lambda packet: read.append(packet.time_s)
    ):
        rows.append((frame, pipeline.step(*frame), max(read) - frame.time_s))
    frames, results, ahead_s = zip(*rows, strict=True)
    return frames, [*results, pipeline.interrupt("end")], ahead_s


def share_asleep(frames):
    return np.mean([frame.still for frame in frames])


def check_same_events(bundle, path, count, **options):
    """Return what `watch` does."""
    watched = watch(bundle, path, **options)
    expected, found = incidents(watch(bundle, path, True, **options)[1]), incidents(watched[1])
    assert len(expected) >= count and [each.kind for each in found] == [each.kind for each in expected]
    assert [each.start_time for each in found] == pytest.approx(
        [each.start_time for each in expected], abs=0.5
    )
    return watched


@pytest.mark.parametrize("camera", CAMERAS)
def test_every_frame_comes_at_its_time_and_all_movement_is_decoded(street_bundle, tmp_path, camera):
    path = send(tmp_path / "a.mkv", ride(), 10, **CAMERAS[camera])
    frames, _, ahead_s = check_same_events(street_bundle, path, 1)
    whole = list(find_clips([path])[0].frames())
    assert [frame.time_s for frame in frames] == [frame.time_s for frame in whole] and not share_asleep(whole)
    assert share_asleep(frames) > (0.05 if "5 s apart" in camera else 0.4)
    assert not any(frame.damaged for frame in frames) and not share_asleep(frames[128:175])
    assert all(np.array_equal(a.luma, b.luma) for a, b in zip(frames, whole, strict=True) if not a.still)
    assert max(ahead_s) < (2.65 if "open" in camera else 2.05)
    stand_ins = groupby((frame for frame in frames if frame.still), lambda frame: id(frame.luma))
    assert max(len(list(run)) for _, run in stand_ins) <= (23 if "open" in camera else 20)


@pytest.mark.parametrize("camera", ["constant rate", "constant quality", "H.265"])
def test_a_car_that_no_keyframe_shows_is_caught(street_bundle, tmp_path, camera):
    """It passes a gap between two walls."""
    empty, gap = next(Street(1, noise=0).pictures()), np.s_[:, 120:190]
    passing = car([(80, ROAD_Y), (230, ROAD_Y)], start_s=10.1, speed=85)
    pictures = [empty.copy() for _ in range(160)]
    for picture, whole in zip(pictures, Street(16, (passing,), noise=0).pictures(), strict=True):
        picture[gap] = whole[gap]
    assert all(np.array_equal(picture, empty) for picture in pictures[::20])
    frames, *_ = check_same_events(
        street_bundle, send(tmp_path / "a.mp4", pictures, 10, **CAMERAS[camera]), 1
    )
    assert frames[95].still and not frames[110].still


def test_a_jump_in_size_wakes_before_the_keyframe(street_bundle, tmp_path):
    street = Street(14, (car([(160, ROAD_Y), (200, ROAD_Y)], start_s=10.2, speed=100),), noise=0)
    frames, _, ahead_s = watch(street_bundle, send(tmp_path / "a.mp4", street.pictures(), 10, noise=0.5))
    assert frames[95].still and not frames[102].still and ahead_s[102] < 0.15


def test_what_creeps_and_what_is_left_are_caught(street_bundle, tmp_path):
    creeping = walker([(250, 30), (235, 30)], start_s=6, speed=1)
    street = Street(55, (creeping, box((100, 150), start_s=25)), noise=0)
    frames, results, _ = check_same_events(street_bundle, send(tmp_path / "a.mp4", street.pictures(), 10), 2)
    assert {"presence", "change"} <= {each.kind for each in incidents(results)}
    assert share_asleep(frames[350:540]) > 0.8


@pytest.mark.parametrize("codec", ["mjpeg", "libx265"])
@pytest.mark.parametrize("health", ["blocked", "moved", "frozen"])
def test_a_fault_that_begins_in_sleep_is_noticed_as_soon(street_bundle, tmp_path, health, codec):
    fault = {"blocked": weather.covered(20), "moved": weather.knocked(40, 0)}.get(health)
    pictures = list(Street(24, (), (weather.during(fault, 8.5),) if fault else (), noise=2).pictures())
    pictures = pictures if fault else pictures[:85] + [pictures[85]] * 155
    path = send(tmp_path / "a.mkv", pictures, 10, noise=0, codec=codec, kbps=600 * (codec != "mjpeg"))
    expected, (frames, results, _) = watch(street_bundle, path, True)[1], watch(street_bundle, path)
    first = [[result.health for result in each].index(health) for each in (expected, results)]
    assert frames[70].still and first[1] == pytest.approx(first[0], abs=5 if fault else 20)
    assert {result.health for result in results[first[1] : -1]} == {health}


def test_a_clock_keeps_a_camera_awake_at_little_cost_until_it_is_ignored(
    street_bundle, tmp_path, monkeypatch
):
    street = Street(60, (), (weather.clock(0),), noise=0)
    changed = np.nonzero(np.ptp(list(street.pictures())[::10], axis=0))
    (top, bottom), (left, right) = ((each.min(), each.max() + 6) for each in changed)
    corners = np.divide([(0, 0), (right, 0), (right, bottom), (0, bottom)], (320, 180))
    assert top < 30 and left < 160
    path, samples, sample = send(tmp_path / "a.mp4", street.pictures(), 10), [], Sampler.sample
    monkeypatch.setattr(Sampler, "sample", lambda *given: samples.append(1) or sample(*given))
    assert not share_asleep(watch(street_bundle, path)[0]) and len(samples) < 15
    ignoring = Settings(ignore=(tuple(map(tuple, corners.tolist())),))
    assert share_asleep(watch(street_bundle, path, settings=ignoring)[0]) > 0.8


def test_a_loss_in_sleep_is_damage_and_a_cut_file_keeps_its_last_frames(street_bundle, tmp_path):
    path = send(tmp_path / "a.ts", ride(), 10)
    weather.lose_packets(path, tmp_path / "lossy.ts", {65})
    (tmp_path / "cut.ts").write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    for name in "lossy.ts", "cut.ts":
        whole, frames = (watch(street_bundle, tmp_path / name, decode_all)[0] for decode_all in (True, False))
        assert [(f.time_s, f.damaged) for f in frames] == [(f.time_s, f.damaged) for f in whole]
        assert share_asleep(frames) > 0.2


def test_training_counts_the_time_asleep_and_gives_as_keen_a_model(tmp_path):
    streets = [Street(50, (walker(eastward(), 5 + 4 * seed, seed=seed),), noise=0) for seed in range(3)]
    paths = [send(tmp_path / f"{n}.mp4", street.pictures(), 10) for n, street in enumerate(streets)]
    asleep, awake = (train(find_clips(paths, decode_all=decode_all)).bundle for decode_all in (False, True))
    assert asleep.hash != awake.hash
    assert asleep.change.seconds == pytest.approx(awake.change.seconds, rel=0.01)
    levels = [{kind.name: model.alarm.level for kind, model in each.models()} for each in (asleep, awake)]
    assert levels[0] == pytest.approx(levels[1], rel=0.15)
    assert incidents(play(asleep, replace(RIDE, noise=1.5)))


@pytest.mark.parametrize("command", ["scan", "evaluate", "replay", "train"])
def test_each_command_sleeps_unless_told_to_decode_all(street_model, tmp_path, monkeypatch, command):
    path, samples, sample = send(tmp_path / "a.mp4", ride(), 10), [], Sampler.sample
    monkeypatch.setattr(Sampler, "sample", lambda *given: samples.append(1) or sample(*given))
    model = {"replay": ["--base", street_model], "train": ["-o", tmp_path / "a.npz"]}.get(
        command, [street_model]
    )
    arguments = [command, *map(str, model), str(path)]
    assert main([*arguments, "--decode-all"]) == 0 and not samples
    assert main(arguments) == 0 and samples


def test_a_live_camera_sleeps_and_its_event_has_its_time_and_its_whole_clip(
    street_model, tmp_path, mediamtx, mosquitto
):
    port, keys = free_port(), {"model": street_model, "source": mediamtx.url, "online": False}
    cameras = {"yard": keys | {"save_clips": True}, "gate": keys | {"decode_all": True}}
    with (
        Subscriber(mosquitto.port, topics=["oddwatch/+/yard/events"]) as subscriber,
        HastyCamera(send(tmp_path / "a.mp4", ride(), 10), mediamtx.url),
        in_thread(write_site(tmp_path, cameras, mosquitto.url, metrics_port=port)),
    ):
        wait_for(lambda: sum(json.loads(each.payload)["type"] == "end" for each in subscriber.messages) >= 2)
        counts = metrics(port)
    assert (
        counts['still_frames_total{camera="yard"}'] > 50 and not counts['still_frames_total{camera="gate"}']
    )
    with av.open(sorted(tmp_path.rglob("oddwatch-*.mp4"))[-1]) as clip:
        first = next(clip.decode(video=0)).to_ndarray(format="gray")
    assert np.abs(first.astype(int) - ride()[0]).max() < 40


def test_what_is_held_when_a_camera_falls_silent_is_scored_before_the_outage(
    street_bundle, tmp_path, mediamtx
):
    pipeline, frames, sent = Pipeline(street_bundle), [], []
    camera = HastyCamera(send(tmp_path / "a.mp4", ride()[:100], 10), mediamtx.url)

    def tap(packet):
        sent.append(packet)
        if any(frame.still for frame in frames) and len(sent) > 8 and sent[-8].keyframe:
            camera.silent.set()

    stream, deadline = LiveStream(parse_source(mediamtx.url), stall_s=2, tap=tap), time.monotonic() + 60
    with camera, closing(stream.play(lambda: time.monotonic() > deadline)) as items:
        for item in items:
            if isinstance(item, Outage):
                break
            frames.append(item)
            pipeline.step(*item)
    assert camera.silent.is_set() and not frames[-1].still
    assert [frame.wall_s for frame in frames[-40:]] == [packet.wall_s for packet in sent[-40:]]
