import os

from joblib import cpu_count

from oddwatch.device.batch.workers import ClipMap
from oddwatch.device.frames.footage import VideoClip


def test_small_footage_is_mapped_lazily_in_this_process(tmp_path):
    seen = []
    outcomes = ClipMap([VideoClip("a", tmp_path)] * 3)(seen.append, range(3))
    next(outcomes)
    assert seen == [0]


def test_long_work_moves_to_workers_and_keeps_its_order(tmp_path):
    spread = ClipMap([VideoClip("a", tmp_path)] * 2, serial_s=1e-9)
    items, processes = zip(*spread(lambda item: (item, os.getpid()), range(6)), strict=True)
    assert items == tuple(range(6))
    assert processes[0] == os.getpid()
    assert (os.getpid() not in processes[1:]) == (cpu_count() > 1)
