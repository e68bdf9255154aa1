from fractions import Fraction

import av
import pytest

from oddwatch.device.batch.workers import ClipMap
from oddwatch.device.cli.console import show_logs
from oddwatch.device.frames.decoder import MOST_DAMAGED_S
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.h264 import Numbering
from tests.staging import usual
from tests.weather import lose_packets

PICTURES = list(usual(6, size=(96, 64)).pictures())
OPTIONS = [
    {"bf": "0"},
    {"bf": "0", "profile": "baseline", "slices": "3"},
    {"bf": "0", "x264-params": "cqm=jvt:interlaced=1"},
    {"bf": "3", "x264-params": "b-pyramid=normal:b-adapt=0:open-gop=1"},
]


def marks(path):
    return [frame.damaged for frame in find_clips([path])[0].frames()]


def lossy(folder, packets, *, name="a.mkv", repeats=1, options=OPTIONS[0], **encoding):
    write_video(
        folder / f"whole-{name}", PICTURES * repeats, 10, options={"sc_threshold": "0", **options}, **encoding
    )
    lose_packets(folder / f"whole-{name}", folder / name, packets)
    return folder / name


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("options", OPTIONS)
def test_a_lost_reference_is_marked_until_a_keyframe(tmp_path, name, options):
    found = marks(lossy(tmp_path, {25}, name=name, options=options))
    assert not any(marks(tmp_path / f"whole-{name}"))
    assert all(found[28:36]) and not any(found[:21] + found[44:])


def test_an_uneven_frame_rate_is_no_damage(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("libx264", 10, width=96, height=64)
        for number, luma in enumerate(PICTURES):
            picture = av.VideoFrame.from_ndarray(luma, format="gray")
            picture.pts, picture.time_base = number + 9 * (number // 7), Fraction(1, 10)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    assert marks(tmp_path / "a.mkv") == [False] * len(PICTURES)


@pytest.mark.parametrize(
    "encoding", [{"keyframe_interval_s": 100}, {"options": {"bf": "0", "x264-params": "intra-refresh=1"}}]
)
def test_with_no_further_keyframe_the_marks_end(tmp_path, caplog, encoding):
    found = marks(lossy(tmp_path, {5}, repeats=5, **encoding))
    assert sum(found) == pytest.approx(10 * MOST_DAMAGED_S, abs=2) and not any(found[110:])
    assert caplog.text.count("stays damaged") == 1


def test_steady_loss_leaves_most_of_the_time_watched(tmp_path):
    found = marks(lossy(tmp_path, range(3, 900, 20), repeats=15))
    assert any(found[:20]) and sum(found) < 0.3 * len(found)


def test_headers_cut_off_anywhere_are_passed_over(tmp_path):
    write_video(tmp_path / "a.h264", PICTURES[:1], 10)
    packet = (tmp_path / "a.h264").read_bytes()
    assert not any(Numbering(packet[:end]).skips(packet[:end]) for end in range(1000))


def count_frames(clip):
    return sum(1 for _ in clip.frames())


@pytest.mark.parametrize("serial_s", [0, 100], ids=["workers", "alone"])
def test_a_damaged_file_is_named_once_however_often_it_is_read(tmp_path, capfd, serial_s):
    clips = find_clips([lossy(tmp_path, {25}, name=name) for name in ("a.mkv", "b.mkv")])
    with show_logs():
        spread = ClipMap(clips, serial_s)
        assert [list(spread(count_frames, clips)) for _ in range(2)] == [[59, 59]] * 2
    assert capfd.readouterr().err.count("cut off or damaged") == 2
