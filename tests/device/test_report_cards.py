"""A card's time, video and command, on each sort of footage."""

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from oddwatch.device.batch.event_videos import ALL_VIDEO_BYTES, VideoMaker
from oddwatch.device.batch.harmless import Teaching
from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import VideoClip
from oddwatch.export.report.album import MOST_PICTURED, Instant, Shot
from oddwatch.export.report.page import clock

ODD_NAME = '-it\'s a "clip" $(touch run) `touch run`; <b>&amp; *!  庭.mp4'
THIRDS = "00.00.mp4", "00.09.mp4", "00.18.mp4"
SHOT = Shot(Instant(0, 0, 0), b"", b"", (64, 48), None, ())


@pytest.fixture(scope="module")
def thirds(tmp_path_factory):
    """The staged clip in three files, which are cut within both of its events."""
    folder, pictures = tmp_path_factory.mktemp("thirds"), staged_clip().pictures()
    for name in THIRDS:
        write_video(folder / name, islice(pictures, 90), 10)
    return [folder / name for name in THIRDS]


@pytest.fixture
def tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


def commands(report):
    found = re.findall("<code>((?:TZ=|oddwatch train).*?)</code>", Path(report).read_text("utf-8"))
    return list(map(html.unescape, found))


def pasted(command):
    """The zone and the arguments that a new shell gives to oddwatch."""
    script = f"""oddwatch() {{ printf '%s\\0' "$TZ" "$@"; }}\n{command}"""
    output = subprocess.run([shutil.which("bash")], input=script.encode(), env={}, capture_output=True)
    assert not output.stderr
    zone, *arguments = map(os.fsdecode, output.stdout.split(b"\0")[:-1])
    return zone, arguments


def events(output):
    return [line for line in map(json.loads, output.splitlines()) if line["type"] == "end"]


def greys(video):
    with av.open(io.BytesIO(video)) as container:
        return [frame.to_ndarray(format="gray").astype(float) for frame in container.decode(video=0)]


def laid_out(sources, names):
    for source, name in zip(sources, names, strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, name)
    return [f"./{name}" for name in names]


def footage(sort, whole, thirds):
    """Lay it out in this folder, and return the arguments that scan it."""
    if sort == "odd name":
        return laid_out([whole], [ODD_NAME])
    if sort == "folder":
        laid_out([thirds[0], whole], ["my clips/a/2026-03-14T09-30-00.mp4", "my clips/b/plain.mp4"])
        return ["my clips"]
    if sort == "frigate":
        for camera in ("-yard", "door"):
            laid_out(thirds, [f"tree/2026-03-14/09/{camera}/{name}" for name in THIRDS])
        return ["tree", "--camera=-yard"]
    if sort == "dated files":
        paths = laid_out(thirds, [f"2026-03-14T09-30-{second:02}.mp4" for second in (0, 9, 18)])
        return paths * 2  # Too many to repeat.
    paths = laid_out(thirds, ["in/1.mp4", "in/2.mp4", "in/3.mp4"])
    if sort == "continuous":
        return ["in", "--continuous"]
    return [*(["in"] if sort == "started folder" else paths * 2), "--start", "2026-03-14T09:30"]


@pytest.mark.parametrize(
    "sort", ["odd name", "folder", "frigate", "dated files", "continuous", "started folder", "started files"]
)
def test_a_pasted_command_quietens_its_event_alone(oddwatch, street_model, street_clip, thirds, tokyo, sort):
    scan = "scan", shutil.copy(street_model, "./-my 'model'.npz"), *footage(sort, street_clip, thirds)
    before = events(oddwatch(*scan, "--report", "o.html"))
    assert len(commands("o.html")) == len(before) >= 2
    zone, arguments = pasted(commands("o.html")[-1])
    assert zone == ("" if sort in ("odd name", "folder", "continuous") else "Asia/Tokyo")
    assert "Taught as harmless" in oddwatch(*arguments)
    assert [event["box"] for event in events(oddwatch(*scan))] == [event["box"] for event in before[:-1]]
    assert not Path("run").exists()


def test_commands_add_up(oddwatch, street_model, street_clip):
    oddwatch("evaluate", shutil.copy(street_model, "m.npz"), street_clip, "--report", "o.html")
    for command in commands("o.html"):
        oddwatch(*pasted(command)[1])
    assert not events(oddwatch("scan", "m.npz", street_clip))


@pytest.mark.parametrize(
    "name", [ODD_NAME, "=ls", "~", "a\nb\r'\\n!\t1.mp4\n", os.fsdecode(b"\xff7.mp4"), "\u202eright\xa0.mp4"]
)
def test_any_name_reaches_the_command_unchanged(name):
    clip = VideoClip(name, Path(name), fps=7.5)
    command = Teaching(Path(name), [clip.path], [clip], fps=7.5).command([(clip, 1.5)], None)
    path = f"./{name}" if name[0] in "-=" else name
    expected = ["train", path, "--fps", "7.5", "--at", "1.5", "--base", path, "--more", "-o", path]
    assert command.isprintable() and pasted(command) == ("", expected)


def test_replay_gives_commands_only_for_a_bundle_that_it_saves(
    street_model, street_clip, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    replay = ["replay", str(street_clip), "--base", str(street_model), "--report", "o.html"]
    assert main(replay) == 0
    assert "data-video=" in Path("o.html").read_text("utf-8") and not commands("o.html")
    assert main([*replay, "-o", "last.npz"]) == 0
    _, arguments = pasted(commands("o.html")[0])
    assert arguments[-1] == "last.npz" and main(arguments) == 0
    write_video(Path("short.mp4"), islice(ordinary_clips()[0].pictures(), 20), 10)
    assert main(["replay", "short.mp4", "-o", "none.npz", "--report", "o.html"]) == 2
    assert "No events" in Path("o.html").read_text("utf-8") and not Path("none.npz").exists()


def test_time_picture_and_video_are_of_one_moment_across_files(oddwatch, street_model, thirds):
    oddwatch("scan", street_model, *thirds, "--continuous", "--report", "o.html")
    truth = np.array(list(staged_clip().pictures()), np.float32)

    def number_of(picture):
        return int(np.square(truth - np.asarray(picture, np.float32)).sum(axis=(1, 2)).argmin())

    cards = re.findall("<article.*?</article>", Path("o.html").read_text("utf-8"), re.S)
    assert len(cards) == 2
    for card in cards:
        name, shown, frame = re.search(r"<bdi>(.*?)</bdi> at <b>(.*?)</b> · frame&nbsp;(\d+)", card).groups()
        jpeg, video = (
            base64.b64decode(re.search(f'{form};base64,(.*?)"', card)[1]) for form in ("jpeg", "mp4")
        )
        number, frames = 90 * THIRDS.index(name) + int(frame), greys(video)
        assert number_of(Image.open(io.BytesIO(jpeg)).convert("L")) == number
        assert shown == clock(int(frame) / 10) and len(frames) == 50
        assert [number_of(frames[index]) - number for index in (0, 25, 49)] == [-25, 0, 24]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg"), ("images", None)])
def test_videos_that_overlap_or_lie_far_apart_show_their_own_frames(tmp_path, name, codec):
    pictures, path, images = (
        [np.full((48, 64), 20 + n // 2, np.uint8) for n in range(400)],
        tmp_path / name,
        (),
    )
    if codec:
        write_video(path, pictures, 20, codec=codec, pixel_format="yuvj420p")
    else:
        path.mkdir()
        images = tuple(f"{number}.png" for number in range(400))
        for image, picture in zip(images, pictures, strict=True):
            Image.fromarray(picture).save(path / image)
    clip, maker = VideoClip(name, path, images, fps=20), VideoMaker(4)
    for at_s, first, last in (1, 0, 35), (3, 5, 55), (3.5, 10, 60), (19, 165, 200):
        shown = [frame.mean() - 20 for frame in greys(maker.video(SHOT, [(clip, at_s)]))]
        assert shown == pytest.approx(list(range(first, last)), abs=3)


def test_noise_keeps_to_its_share_of_a_full_page_and_a_lost_file_gives_no_video(tmp_path):
    clip, count = VideoClip("a", tmp_path / "a.avi"), MOST_PICTURED["event"]
    noise = np.random.default_rng(0).integers(0, 256, (50, 271, 481), np.uint8)
    write_video(clip.path, noise, 10, codec="rawvideo", pixel_format="gray")
    video = VideoMaker(count).video(SHOT, [(clip, 2.5)])
    assert len(video) <= ALL_VIDEO_BYTES / count and len(greys(video)) == 50
    clip.path.unlink()
    assert VideoMaker(count).video(SHOT, [(clip, 2.5)]) is None
