import gc

import numpy as np
import pytest

from oddwatch.device.frames import decoder
from oddwatch.device.frames.clock import StreamClock
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.packets import open_file, read_packets
from oddwatch.device.frames.record import record
from oddwatch.device.frames.sleeper import decode_while_needed
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.video_file import VideoFile
from tests.servers import RtspCamera

NOISE = np.random.default_rng(0).integers(0, 256, (96, 128), np.uint8)
B_FRAMES = {"bf": "3", "x264-params": "b-adapt=0"}


def film(path, options=B_FRAMES):
    pictures = (np.roll(NOISE, index, axis=1) for index in range(30))
    write_video(path, pictures, 10, keyframe_interval_s=1, options=options)
    return path


def seen(frames):
    return [(frame.luma.tobytes(), round(frame.time_s, 6), frame.damaged) for frame in frames]


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_packets_outlive_their_source_and_have_their_frames_times(tmp_path, name, copy):
    with open_file(film(tmp_path / name)) as container:
        packets = list(read_packets(container, container.streams.video[0], copy=copy))
    del container
    gc.collect()
    frames = list(decode_while_needed(packets, decode_all=True))
    assert seen(frames) == seen(VideoFile(tmp_path / name).frames())
    times_s = [packet.time_s for packet in packets]
    assert times_s != sorted(times_s) == pytest.approx([frame.time_s for frame in frames])


@pytest.mark.parametrize(
    ("ticks", "reordered", "times_s"),
    [
        ([70, 71, 73, 5, 6], False, [0, 1, 3, 4, 5]),
        ([None, None, 9, 11], False, [0, 1, 2, 4]),
        ([70, 73, 71, 72, 5, 6], True, [0, 3, 1, 2, 4, 5]),
        ([None, 73, 71, 72, 76], True, [0, 1, 0, 0, 4]),
    ],
)
def test_time_goes_on_where_timestamps_fail(ticks, reordered, times_s):
    clock = StreamClock(tick_s=1, interval_s=1)
    assert [clock.time_s(tick, reordered=reordered) for tick in ticks] == times_s


def test_recording_decodes_nothing(tmp_path, mediamtx, monkeypatch):
    video = film(tmp_path / "a.mp4", {"bf": "0"})
    with monkeypatch.context() as patch, RtspCamera(video, mediamtx.url):
        patch.delattr(decoder, "Decoder")
        for folder, source in ("file", str(video)), ("live", mediamtx.url):
            record(parse_source(source), tmp_path / folder, 3, keep_free_bytes=1)
    original = seen(VideoFile(video).frames())
    assert seen(VideoFile(*(tmp_path / "file").iterdir()).frames()) == original
    live = seen(VideoFile(*(tmp_path / "live").iterdir()).frames())
    assert live and {luma for luma, _, _ in live} <= {luma for luma, _, _ in original}
