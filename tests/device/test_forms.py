"""The same footage gives the same events, however it was saved."""

import json
from fractions import Fraction
from functools import cache, partial

import av
import numpy as np
import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import staged_clip
from oddwatch.device.frames.encode import write_video

X265 = {"codec": "libx265", "options": {"preset": "ultrafast", "crf": "18", "x265-params": "log-level=none"}}
MJPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p", "options": {"qmin": "3", "qmax": "3"}}


@cache
def pictures():
    """They include the cyclist, and end before the car."""
    return list(staged_clip().pictures())[:150]


def sized(size, frames):
    return (av.VideoFrame.from_ndarray(luma, format="gray").reformat(*size).to_ndarray() for luma in frames)


def plain(path, size=(320, 180), **encoding):
    write_video(path, sized(size, pictures()), 10, **encoding)


def tagged(path, *, degrees=0, audio=False, numbers=range(150)):
    with av.open(path, "w") as container:
        sound = container.add_stream("aac", 8000, layout="mono") if audio else None
        height, width = np.rot90(pictures()[0], -degrees // 90).shape
        stream = container.add_stream("libx264", 10, {"preset": "veryfast"}, width=width, height=height)
        stream.set_display_rotation(degrees)
        for number in numbers:
            luma = np.ascontiguousarray(np.rot90(pictures()[number], -degrees // 90))
            picture = av.VideoFrame.from_ndarray(luma, format="gray")
            picture.pts, picture.time_base = number, Fraction(1, 10)
            container.mux(stream.encode(picture))
            if sound:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 900), np.float32), "fltp", "mono")
                silence.sample_rate, silence.pts = 8000, 900 * number
                container.mux(sound.encode(silence))
        for each in container.streams:
            container.mux(each.encode(None))


def resized_midway(path):
    write_video(path, pictures()[:70], 10)
    start = path.read_bytes()
    write_video(path, sized((480, 270), pictures()[70:]), 10)
    path.write_bytes(start + path.read_bytes())


def cut_off(path):
    plain(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 88 // 100])


def images(path):
    path.mkdir()
    for number, luma in enumerate(pictures()):
        (path / f"frame {number}.PGM").write_bytes(b"P5 320 180 255\n" + luma.tobytes())
    (path / "frame 30.PGM").write_bytes(b"")


def nested(path):
    (path / "2027-01-02/13").mkdir(parents=True)
    plain(path / "2027-01-02/13/00.00.mp4")
    (path / "2027-01-02/Thumbs.db").write_text("stray")


FORMS = {
    "UPPER.MKV": plain,
    "a.avi": plain,
    "двор 庭 1.mov": plain,
    "a.ts": plain,
    "h265.mp4": partial(plain, **X265),
    "h265-10-bit.ts": partial(plain, pixel_format="yuv420p10le", **X265),
    "mjpeg.avi": partial(plain, **MJPEG),
    "10-bit.mkv": partial(plain, pixel_format="yuv420p10le"),
    "grey.mkv": partial(plain, pixel_format="gray"),
    "full-range.mp4": partial(plain, pixel_format="yuvj420p"),
    "odd-size.mkv": partial(plain, size=(427, 241), pixel_format="yuv444p"),
    "squeezed.mp4": partial(plain, size=(320, 240)),
    "audio.mp4": partial(tagged, audio=True),
    "audio.mkv": partial(tagged, audio=True),
    "turned.mp4": partial(tagged, degrees=90),
    "upside-down.mov": partial(tagged, degrees=180),
    "variable-rate.mkv": partial(tagged, numbers=[n for n in range(150) if n % 7 != 3 and n % 11 != 5]),
    "resized.ts": resized_midway,
    "cut-off.mkv": cut_off,
    "images": images,
    "days": nested,
}


def events(model, path, capsys):
    assert main(["scan", str(model), str(path)]) == 0
    out, err = capsys.readouterr()
    ends = [line for line in map(json.loads, out.splitlines()) if line["type"] == "end"]
    return (
        [end["kind"] for end in ends],
        [end[key] for end in ends for key in ("start_time", "end_time")],
        err,
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    plain(path := tmp_path_factory.mktemp("form") / "a.mp4")
    return path


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_events(street_model, original, tmp_path, capsys, name):
    FORMS[name](tmp_path / name)
    kinds, times_s, _ = events(street_model, original, capsys)
    found_kinds, found_s, log = events(street_model, tmp_path / name, capsys)
    assert found_kinds == kinds != []
    assert found_s == pytest.approx(times_s, abs=0.5)
    assert bool(log) == (name in ("cut-off.mkv", "images")), log


def test_another_view_is_named(street_model, tmp_path, capsys):
    write_video(tmp_path / "other.mp4", (luma[::-1, ::-1].copy() for luma in pictures()), 10)
    kinds, _, log = events(street_model, tmp_path / "other.mp4", capsys)
    assert not kinds
    assert "other.mp4" in log and "another view" in log
