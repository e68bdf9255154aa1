import errno
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import cache, partial

import av
import pytest

from oddwatch.device import checkup
from oddwatch.device.frames import record as recording
from oddwatch.device.frames import stream as streaming
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.remux import Remuxer
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.device.live.media import Media
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from tests.device.test_media import message
from tests.device.test_stream import live, until
from tests.odd_cameras import RtspProxy, TsCamera, transport_stream
from tests.servers import RtspCamera, wait_for

ts = cache(transport_stream)


def held():
    return len(os.listdir("/dev/fd")), threading.active_count()


def pictures(path):
    return [frame.luma.tobytes() for clip in find_clips([path]) for frame in clip.frames()]


def saved(data, path):
    path.write_bytes(data)
    return path


def record_until(url, folder, enough):
    return recording.record(parse_source(url), folder, 60, keep_free_bytes=1, stopped=enough)


def large_files(folder):
    return sum(path.stat().st_size > 80_000 for path in folder.glob("*"))


CHANGES = [
    ("h264", None, 256),
    ("h264", "hevc", 256),
    ("hevc", "h264", 256),
    ("h264", "mpeg4", 256),
    ("h264", "hevc", 300),
]


@pytest.mark.parametrize(("before", "after", "pid"), CHANGES)
def test_video_that_stops_or_changes_codec_is_reopened_without_a_leak(before, after, pid):
    with TsCamera(ts(before), ts(after, video_pid=pid), ts(after or before)) as camera:
        at_first = held()
        with live(camera.url, stall_s=0.3) as items:
            while camera.connections < 2:
                until(items, Frame)
                until(items, Outage)
                assert until(items, Frame).luma.shape == (96, 128)
        assert wait_for(lambda: all(now <= then for now, then in zip(held(), at_first, strict=True)))


@pytest.mark.parametrize(("before", "after", "pid"), CHANGES)
def test_recording_goes_on_in_a_new_file(tmp_path, monkeypatch, before, after, pid):
    monkeypatch.setattr(recording, "LiveStream", partial(LiveStream, stall_s=0.3, retry_s=0.02))
    folder = tmp_path / "out"
    with TsCamera(ts(before), ts(after, video_pid=pid), ts(after or before)) as camera:
        assert not record_until(camera.url, folder, lambda: large_files(folder) == 2).trouble
    first, *_, last = sorted(folder.iterdir(), key=lambda path: path.stem)
    assert pictures(first)[:55] == pictures(saved(ts(before), tmp_path / "a.ts"))[:55]
    assert pictures(last)[:5] == pictures(saved(ts(after or before), tmp_path / "b.ts"))[:5]


def test_packets_that_give_no_picture_are_not_waited_on_for_ever(monkeypatch):
    monkeypatch.setattr(streaming, "is_of_another_codec", lambda _: False)
    with TsCamera(ts("hevc"), ts("h264")) as camera, live(camera.url, stall_s=0.3) as items:
        while camera.connections < 2:
            until(items, Outage)
            until(items, Frame)


def test_a_second_rtsp_track_does_not_hide_a_stall(mediamtx, tmp_path):
    done, stalled_connections = threading.Event(), set()
    options = {"rtsp_transport": "tcp", "max_interleave_delta": "1"}
    with av.open(mediamtx.url, "w", "rtsp", options) as output, RtspProxy(mediamtx.port) as proxy:
        with av.open(saved(ts("h264"), tmp_path / "a.ts")) as file:
            tracks = [output.add_stream_from_template(file.streams.video[0]) for _ in range(2)]
            keyframe = bytes(next(file.demux(video=0)))
        output.start_encoding()

        def send():
            for index in itertools.takewhile(lambda _: not done.wait(0.02), itertools.count()):
                for track in tracks[1:] if proxy.connections in stalled_connections else tracks:
                    packet = av.Packet(keyframe)
                    packet.stream, packet.time_base = track, track.time_base
                    packet.pts = packet.dts = 1800 * index
                    output.mux(packet)

        sender = threading.Thread(target=send)
        sender.start()
        try:
            with live(proxy.url, stall_s=0.3) as items:
                until(items, Frame)
                stalled_connections.add(proxy.connections)
                while proxy.connections in stalled_connections:
                    until(items, Outage)
                    assert until(items, Frame).luma.shape == (96, 128)
        finally:
            done.set()
            sender.join()


@pytest.fixture(params=itertools.product(["rtsp", "http"], ["h264", "hevc"]), ids="-".join)
def undescribed(request, tmp_path):
    """The URL of a stream that states no picture size when it is opened, and its pictures."""
    protocol, codec = request.param
    source = saved(data := ts(codec), tmp_path / "source.ts")
    if protocol == "http":
        with TsCamera(data[len(data) // 188 // 4 * 188 :], data) as camera:
            yield camera.url, set(pictures(source))
    else:
        server = request.getfixturevalue("mediamtx")
        with RtspCamera(source, server.url), RtspProxy(server.port) as proxy:
            time.sleep(0.1)  # The first keyframe goes by.
            yield proxy.url, set(pictures(source))


def test_a_stream_joined_between_keyframes_is_recorded(undescribed, tmp_path):
    (url, sent), folder = undescribed, tmp_path / "out"
    assert not record_until(url, folder, lambda: large_files(folder)).trouble
    assert len(pictures(folder)) >= 10 and set(pictures(folder)) <= sent


def test_a_stream_joined_between_keyframes_gives_clips(undescribed, tmp_path):
    (url, sent), media = undescribed, Media(tmp_path / "media", 100)
    with closing(media.camera("yard", save_clips=True)) as camera, live(url, tap=camera.tap) as items:
        *_, frame = itertools.islice(items, 12)
        camera.event(message("new"), frame)
    clip = pictures(tmp_path / "media" / "yard")
    assert media.failures == 0 and len(clip) >= 10 and set(clip) <= sent


@pytest.mark.parametrize(
    ("number", "advice"),
    [(errno.ENOSPC, "check the disk"), (errno.EACCES, "the folder"), (errno.EINVAL, "set the camera")],
)
def test_only_the_disk_s_faults_are_laid_on_the_disk(tmp_path, monkeypatch, number, advice):
    monkeypatch.setattr(Remuxer, "write", lambda *_: av.error.err_check(-number))
    with pytest.raises(InputError, match=advice):
        record_until(str(saved(ts("h264"), tmp_path / "a.ts")), tmp_path / "out", lambda: False)


@pytest.fixture(params=["rtsp", "http"])
def slow(request, tmp_path):
    if request.param == "http":
        with TsCamera(ts("h264"), ts("h264"), delay_s=1.5) as camera:
            yield camera
    else:
        server = request.getfixturevalue("mediamtx")
        with (
            RtspCamera(saved(ts("h264"), tmp_path / "a.ts"), server.url),
            RtspProxy(server.port, 1.5) as proxy,
        ):
            yield proxy


def test_a_slow_answer_is_waited_for_past_every_other_limit(slow):
    with live(slow.url, stall_s=0.4, give_up_s=0) as items:
        assert isinstance(next(items), Frame)
    assert slow.connections == 1


def test_doctor_s_wait_for_a_picture_starts_with_the_answer(oddwatch, street_model, tmp_path, monkeypatch):
    monkeypatch.setattr(checkup, "WAIT_S", 1.0)
    with TsCamera(ts("h264"), ts("h264"), delay_s=2) as camera:
        site = f'[cameras.yard]\nsource = "{camera.url}"\nmodel = "{street_model}"\n'
        (tmp_path / "site.toml").write_text(site)
        assert "ok, 128x96" in oddwatch("doctor", "--config", "site.toml")


def test_a_source_that_never_answers_is_given_up(slow, monkeypatch):
    monkeypatch.setattr(streaming, "ANSWER_S", 0.2)
    slow.delay_s = 600
    with pytest.raises(InputError, match="Cannot get video"), live(slow.url, give_up_s=0) as items:
        next(items)


def test_sigterm_does_not_wait_for_the_answer(slow, tmp_path):
    slow.delay_s = 600
    command = [sys.executable, "-m", "oddwatch.device.cli", "record", slow.url, "-o", tmp_path / "out"]
    with subprocess.Popen(command) as process:
        wait_for(lambda: slow.connections)
        process.send_signal(signal.SIGTERM)
        assert process.wait(streaming.ANSWER_S / 2) == 0
