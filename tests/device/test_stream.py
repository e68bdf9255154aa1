import itertools
import os
import threading
import time
import traceback
from contextlib import closing

import numpy as np
import pytest

from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.stream import LiveStream, Outage
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from tests.servers import HttpCamera, Mediamtx, RtspCamera, free_port, wait_for

PICTURES = np.random.default_rng(0).integers(0, 256, (10, 96, 128), np.uint8)


@pytest.fixture
def jpeg(tmp_path):
    write_video(tmp_path / "a.mjpeg", PICTURES[:1], 10, codec="mjpeg", pixel_format="yuvj420p")
    return (tmp_path / "a.mjpeg").read_bytes()


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "a.mp4", PICTURES, 20, keyframe_interval_s=0.25, options={"bf": "0"})
    return tmp_path / "a.mp4"


def play(stream):
    deadline = time.monotonic() + 60
    return closing(stream.play(lambda: time.monotonic() > deadline))


def live(url, **options):
    return play(LiveStream(parse_source(url), **{"retry_s": 0.02, **options}))


def until(items, kind):
    return next(item for item in items if isinstance(item, kind))


def test_rtsp_is_reopened_after_the_server_dies(serve, video):
    server = serve(Mediamtx, login=("admin", "p@ss#+1"))
    with live(server.url.replace("://", "://admin:p@ss#+1@")) as items:
        with RtspCamera(video, server.url):
            assert until(items, Frame).luma.shape == (96, 128)
            times = [until(items, Frame).time_s for _ in range(10)]
            assert np.median(np.diff(times)) == pytest.approx(0.05)
            server.stop()
            until(items, Outage)
        with RtspCamera(video, server.start().url):
            assert until(items, Frame).time_s == 0


def test_a_stalled_stream_is_reopened(jpeg):
    with HttpCamera(jpeg, frames=20) as camera, live(f"http://{camera.address}/", stall_s=0.5) as items:
        for kind in Frame, Outage, Frame:
            until(items, kind)
        assert len(camera.served) >= 2


def test_mjpeg_is_timed_by_its_arrival(jpeg):
    with HttpCamera(jpeg, interval_s=0.1) as camera, live(f"http://{camera.address}/") as items:
        first, *_, last = itertools.islice(items, 15)
    assert last.time_s - first.time_s == pytest.approx(last.wall_s - first.wall_s, abs=0.2)


@pytest.mark.parametrize(
    ("typed", "real"), [("a#b", "a#b"), ("a%23b", "a%23b"), ("a%23b", "a#b"), ("p@ss:/?+ x", "p@ss:/?+ x")]
)
def test_the_camera_gets_the_exact_password(jpeg, typed, real):
    with (
        HttpCamera(jpeg, login=("admin", real)) as camera,
        live(f"http://admin:{typed}@{camera.address}/v?a=b%20c", give_up_s=30) as items,
    ):
        assert isinstance(next(items), Frame)
    assert camera.served == ["/v?a=b%20c"]


def test_a_wrong_address_or_login_is_named_without_the_password(jpeg, caplog):
    secret = "hunter2"
    with HttpCamera(jpeg, login=("admin", "other")) as camera:
        for address, cause in (
            (camera.address, "refused the login"),
            (f"127.0.0.1:{free_port()}", "Cannot get"),
        ):
            url = f"http://admin:{secret}@{address}/{secret}?pwd={secret}"
            with pytest.raises(InputError, match=cause) as caught, live(url, give_up_s=0) as items:
                next(items)
            with live(url) as items:
                outage = next(items)
            shown = "".join(traceback.format_exception(caught.value)) + outage.reason + caplog.text
            assert address in shown
            assert secret not in shown


def test_a_file_that_is_no_camera_is_not_opened_as_one(tmp_path):
    (tmp_path / "video0").touch()
    with (
        pytest.raises(InputError, match="Cannot get video"),
        play(LiveStream(tmp_path / "video0", give_up_s=0)) as items,
    ):
        next(items)


def test_a_thousand_failed_attempts_leak_nothing(jpeg):
    def held():
        return len(os.listdir("/dev/fd")), threading.active_count()

    attempts = [time.monotonic()]
    with HttpCamera(jpeg) as camera:
        camera.verify_request = lambda *_: attempts.append(time.monotonic()) or len(attempts) > 1001
        before = held()
        stream = LiveStream(parse_source(f"http://{camera.address}/"), retry_s=0)
        # A busy machine may take any time over them all, so only a lack of progress ends the wait.
        with closing(stream.play(lambda: time.monotonic() > attempts[-1] + 60)) as items:
            assert [type(next(items)), type(next(items))] == [Outage, Frame]
        assert wait_for(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_a_slow_consumer_loses_frames_but_not_the_connection(jpeg):
    with HttpCamera(jpeg) as camera:
        stream = LiveStream(parse_source(f"http://{camera.address}/"))
        with play(stream) as items:
            for item in items:
                assert isinstance(item, Frame)
                if stream.dropped:
                    break
                time.sleep(0.1)
    assert stream.dropped
    assert len(camera.served) == 1
