import pickle
import wave

import av
import numpy as np
import pytest

from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.edge.errors import InputError

RAMP = np.tile(np.linspace(0, 255, 100).astype(np.uint8), (60, 1))


def noise(count):
    return np.random.default_rng(0).integers(0, 256, (count, 64, 96), np.uint8)


def read(path):
    (clip,) = find_clips([path])
    return list(pickle.loads(pickle.dumps(clip)).frames())


def write_image(path, value):
    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = 16, 8, "rgb24"
    picture = av.VideoFrame.from_ndarray(np.full((8, 16, 3), value, np.uint8))
    path.write_bytes(bytes(codec.encode(picture)[0]))


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "limited"),
    [
        ("12:00 100%d двор.mp4", "libx264", "yuv420p", True),
        ("a.ts", "libx264", "yuv420p", True),
        ("a.h264", "libx264", "yuv420p", True),
        ("a.mov", "libx264", "yuvj420p", False),
        ("a.mkv", "libx264", "yuv420p10le", False),
        ("a.avi", "mjpeg", "yuvj422p", False),
        ("a.mkv", "ffv1", "gray", False),
        ("a.mkv", "ffv1", "bgr0", False),
    ],
)
def test_every_form_gives_the_same_luma_and_times(tmp_path, caplog, name, codec, pixel_format, limited):
    write_video(tmp_path / name, [RAMP] * 30, 10, codec=codec, pixel_format=pixel_format)
    frames = read(tmp_path / name)
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(30) / 10)
    assert {(frame.limited_range, frame.damaged) for frame in frames} == {(limited, False)}
    luma = (frames[0].luma - 16.0) * 255 / 219 if limited else frames[0].luma.astype(float)
    assert np.abs(luma - RAMP).mean() < 2
    assert not frames[0].luma.flags.owndata
    assert not caplog.records


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_rotation_is_applied(tmp_path, degrees):
    write_video(tmp_path / "plain.mp4", noise(3), 10)
    with av.open(tmp_path / "plain.mp4") as source, av.open(tmp_path / "turned.mp4", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    plain, turned = read(tmp_path / "plain.mp4"), read(tmp_path / "turned.mp4")
    assert np.array_equal(turned[-1].luma, np.rot90(plain[-1].luma, degrees // 90))


def test_time_keeps_rising_when_the_clock_and_size_change(tmp_path):
    write_video(tmp_path / "a.ts", [RAMP] * 20, 10)
    write_video(tmp_path / "b.ts", noise(20), 10)
    (tmp_path / "c.ts").write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    frames = read(tmp_path / "c.ts")
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(40) / 10)
    assert (frames[0].luma.shape, frames[-1].luma.shape) == ((60, 100), (64, 96))


def test_damage_lasts_until_the_next_keyframe(tmp_path):
    options = {"bf": "0", "sc_threshold": "0"}
    write_video(tmp_path / "a.h264", noise(30), 10, keyframe_interval_s=1, options=options)
    with av.open(tmp_path / "a.h264") as source:
        packets = [bytes(packet) for packet in source.demux()]
    packets[13] = packets[13][: len(packets[13]) // 2]
    (tmp_path / "a.h264").write_bytes(b"".join(packets))
    assert [i for i, frame in enumerate(read(tmp_path / "a.h264")) if frame.damaged] == list(range(13, 20))


def test_folders_are_searched_in_natural_order(tmp_path):
    videos = ["day2/clip9.mkv", "day2/Clip10.MP4", "day10/clip9.mkv"]
    for name in [*videos, "notes.txt", "day2/._clip9.mkv", ".trash/a.mp4", "thumbs/1.jpg", "thumbs/2.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day2/loop").symlink_to(tmp_path)
    assert [clip.name for clip in find_clips([tmp_path, tmp_path / videos[0]])] == videos
    (tmp_path / "day2/loop").unlink()
    assert [clip.name for clip in find_clips([tmp_path / "day2", tmp_path / "day10"])] == videos
    assert [clip.name for clip in find_clips([tmp_path / videos[0], tmp_path / videos[2]])] == videos[::2]


def test_numbered_images_are_one_clip(tmp_path):
    folder = tmp_path / "walk"
    folder.mkdir()
    for number in range(12):
        write_image(folder / f"f{number}.{'PNG' if number % 2 else 'png'}", 20 * number)
    write_image(folder / "mask2.png", 255)
    assert [clip.name for clip in find_clips([tmp_path, folder])] == ["walk"]
    frames = read(folder)
    assert [int(frame.luma[0, 0]) for frame in frames] == pytest.approx(range(0, 240, 20), abs=1)
    assert frames[-1].time_s == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("name", "flags"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {}), ("a.ts", {})]
)
def test_a_recording_cut_off_gives_what_can_be_read(tmp_path, caplog, name, flags):
    path = tmp_path / name
    write_video(path, noise(60), 10, container_options=flags)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 20 < len(read(path)) < 40
    assert "cut off" in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.mp4", "does not exist"),
        ("empty.mp4", "is empty"),
        ("cut.mp4", "is truncated"),
        ("text.mp4", "is not a video"),
        ("text.txt", "is not a video"),
        ("sound.wav", "is not a video"),
        ("one.png", "single picture"),
        ("folder", "holds no videos"),
    ],
)
def test_bad_input_is_named_in_one_line(tmp_path, name, cause):
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty.mp4").touch()
    write_image(tmp_path / "one.png", 0)
    write_video(tmp_path / "cut.mp4", noise(10), 10)
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "cut.mp4").read_bytes()[:5000])
    for text in "text.mp4", "text.txt":
        (tmp_path / text).write_text("Not a picture at all.\n" * 500)
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    with pytest.raises(InputError, match=f"{name}.* {cause}") as caught:
        read(tmp_path / name)
    assert "\n" not in str(caught.value)
