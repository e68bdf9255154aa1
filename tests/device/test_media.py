import gc
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from contextlib import closing

import av
import numpy as np
import pytest

from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.packets import Packet
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.stream import LiveStream
from oddwatch.device.live import clips
from oddwatch.device.live.media import Media
from oddwatch.edge.frames import Frame
from tests.servers import HttpCamera, RtspCamera

NOISE = np.random.default_rng(0).integers(0, 256, (96, 128), np.uint8)


def tapped(video, camera):
    return find_clips([video])[0].frames(camera.tap)


def film(path, frames=200, **options):
    write_video(path, (np.roll(NOISE, index, axis=1) for index in range(frames)), 10, **options)
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return film(tmp_path_factory.mktemp("video") / "a.mp4", options={"bf": "0", "sc_threshold": "0"})


def message(kind, number=1, interrupted=False):
    return {
        "type": kind,
        "id": f"{number:016x}",
        "time": number,
        "box": [8, 8, 40, 40],
        "interrupted": interrupted,
    }


def play(camera, video, script):
    """`script` maps a frame's index to its message."""
    for index, frame in enumerate(tapped(video, camera)):
        if index in script:
            camera.event(script[index], frame)


def lumas(path):
    return [frame.luma.tobytes() for frame in find_clips([path])[0].frames()]


def saved(folder, pattern="*"):
    return sorted(folder.glob(f"*/oddwatch-{pattern}"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.ts", {}),
        ("a.h264", {"options": {"bf": "0"}}),
        ("a.mp4", {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "log-level=none"}}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.avi", {"codec": "mjpeg", "pixel_format": "yuvj420p"}),
    ],
)
def test_a_clip_holds_the_very_pictures_around_the_incident(tmp_path, name, options):
    source = film(tmp_path / name, 160, **options)
    media = Media(tmp_path / "media", 100)
    with closing(media.camera("yard", False, True, 3)) as camera:
        play(camera, source, {90: message("new"), 95: message("update"), 110: message("end")})
    (clip,) = saved(tmp_path / "media")
    original, copied = lumas(source), lumas(clip)
    first = original.index(copied[0], 20)
    assert 20 <= first <= 40
    assert 130 <= first + len(copied) <= 140
    # The last few may lack the B-frames between them.
    assert copied[:-4] == original[first : first + len(copied) - 4]
    times = [frame.time_s for frame in find_clips([clip])[0].frames()]
    assert np.diff(times)[:-4] == pytest.approx(0.1, abs=0.002)
    assert media.failures == 0


def test_nothing_is_saved_unless_asked_for(tmp_path, video):
    with closing(Media(tmp_path / "media", 100).camera("yard", False, False, 3)) as camera:
        play(camera, video, {50: message("new")})
    assert not (tmp_path / "media").exists()


def test_files_are_private_and_overlapping_incidents_share_a_clip(tmp_path, video):
    script = {50: message("new"), 60: message("new", 2), 70: message("end"), 120: message("end", 2, True)}
    with closing(Media(tmp_path / "media", 100).camera("двор", True, True, 0)) as camera:
        play(camera, video, script)
    files = saved(tmp_path / "media")
    assert [file.name[-5:] for file in files] == ["1.jpg", "1.mp4", "2.jpg"]
    assert lumas(files[1]) == lumas(video)[20:121]
    assert not any(path.stat().st_mode & 0o077 for path in [*files, *files[0].parents[:2]])


def test_a_clip_is_bounded_and_holds_nothing_that_was_forgotten(tmp_path, video, monkeypatch):
    monkeypatch.setattr(clips, "MAX_CLIP_S", 2.95)
    with closing(Media(tmp_path, 100).camera("yard", False, True, 30)) as camera:
        for index, frame in enumerate(tapped(video, camera)):
            if index == 45:
                camera.forget()
            if index == 50:
                camera.event(message("new"), frame)
    assert lumas(*saved(tmp_path)) == lumas(video)[60:81]


def test_only_our_oldest_files_make_way(tmp_path, video):
    (tmp_path / "yard").mkdir()
    theirs = [tmp_path / "yard" / name for name in ("holiday.jpg", "oddwatch-notes.mp4")]
    for path in theirs:
        path.write_bytes(bytes(100_000))
        os.utime(path, (0, 0))
    for name, numbers in ("yard", range(1, 11)), ("gate", range(11, 14)):
        with closing(Media(tmp_path, 0.06).camera(name, True, False, 0)) as camera:
            play(camera, video, {number: message("new", number) for number in numbers})
    ours = saved(tmp_path, "1970*")
    assert 45_000 < sum(path.stat().st_size for path in ours) <= 60_000
    assert len(ours) < 13
    assert sorted(int(path.stem[-16:], 16) for path in ours) == list(range(14 - len(ours), 14))
    assert all(path.exists() for path in theirs)


def test_a_clip_larger_than_the_quota_is_cut_short(tmp_path, video):
    media = Media(tmp_path, 0.04)
    with closing(media.camera("yard", False, True, 0)) as camera:
        play(camera, video, {0: message("new")})
    (clip,) = saved(tmp_path)
    assert clip.stat().st_size <= 40_000
    assert 0 < len(lumas(clip)) < 200
    assert media.failures == 1


def in_a_process(folder, video, before, after):
    code = f"""
import os, resource
from pathlib import Path
from tests.device.test_media import Media, message, play
media, video = Media(Path({str(folder)!r}), 100), Path({str(video)!r})
camera = media.camera("yard", True, True, 0)
{before}
play(camera, video, {{0: message("new")}})
media.flush()
{after}"""
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)


def test_a_clip_plays_after_a_crash(tmp_path, video):
    assert in_a_process(tmp_path, video, "", "os.kill(os.getpid(), 9)").returncode == -9
    copied = lumas(*saved(tmp_path, "*.mp4"))
    assert len(copied) >= 188
    assert copied == lumas(video)[: len(copied)]


def test_saving_resumes_after_the_disk_refused_to_take_more(tmp_path, video):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, ({}, -1))"
    again = f"{limit.format(-1)}; play(camera, video, {{0: message('new', 2)}}); camera.close()"
    result = in_a_process(tmp_path, video, limit.format(0), again)
    assert result.returncode == 0, result.stderr
    assert "lost or cut short" in result.stderr
    assert [file.name[-5:] for file in saved(tmp_path)] == ["2.jpg", "2.mp4"]
    assert lumas(saved(tmp_path)[1]) == lumas(video)


def test_the_folder_may_be_emptied_meanwhile(tmp_path, video):
    media = Media(tmp_path / "media", 100)
    with closing(media.camera("yard", True, True, 0)) as camera:
        play(camera, video, {0: message("new")})
        media.flush()
        shutil.rmtree(tmp_path / "media")
        play(camera, video, {0: message("new", 2)})
    assert len(saved(tmp_path / "media")) == 2


def test_a_stuck_disk_holds_up_nothing_and_memory_stays_bounded(tmp_path):
    heavy = tmp_path / "heavy.avi"
    picture = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    write_video(heavy, [picture] * 120, 10, codec="mjpeg", pixel_format="yuvj420p", options={"qmax": "2"})
    assert heavy.stat().st_size > 25e6
    media, freed = Media(tmp_path / "media", 100), threading.Event()
    media.submit(freed.wait)
    with closing(media.camera("yard", True, True, 60)) as camera:
        tracemalloc.start()
        play(camera, heavy, {index: message("new", index) for index in range(30, 120, 5)})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        # FFmpeg holds the packets' bytes, where tracemalloc does not see them.
        held = sum(kept.data.size for kept in gc.get_objects() if type(kept) is Packet)
        freed.set()
    assert held > 4e6 and peak + held < 14e6
    assert media.failures
    assert lumas(*saved(tmp_path / "media", "*.mkv"))


def clip_of(url, folder):
    media = Media(folder, 100)
    with closing(media.camera("yard", True, True, 5)) as camera:
        stream = LiveStream(parse_source(url), retry_s=0.02, tap=camera.tap, give_up_s=30)
        seen = []
        with closing(stream.play(lambda: len(seen) == 20)) as items:
            for item in items:
                assert isinstance(item, Frame)
                seen.append(item)
                if len(seen) == 10:
                    camera.event(message("new"), item)
    assert media.failures == 0
    assert stream.lag_s > 0
    return seen, list(find_clips(saved(folder, "*.m*"))[0].frames())


def test_a_clip_is_cut_from_rtsp(tmp_path, mediamtx):
    source = film(tmp_path / "a.mp4", 40, keyframe_interval_s=0.5, options={"bf": "0"})
    with RtspCamera(source, mediamtx.url):
        seen, copied = clip_of(mediamtx.url, tmp_path / "media")
    assert [frame.luma.tobytes() for frame in copied[:20]] == [frame.luma.tobytes() for frame in seen]
    with av.open(*saved(tmp_path / "media", "*.mp4")) as container:
        first = next(container.demux())
        assert (first.is_keyframe, first.pts) == (True, 0)


def test_a_clip_of_mjpeg_keeps_the_times_of_arrival(tmp_path):
    jpeg = film(tmp_path / "a.mjpeg", 1, codec="mjpeg", pixel_format="yuvj420p").read_bytes()
    with HttpCamera(jpeg, interval_s=0.08) as server:
        seen, copied = clip_of(f"http://{server.address}/", tmp_path / "media")
    assert copied[19].time_s == pytest.approx(seen[19].time_s - seen[0].time_s, abs=0.1)
