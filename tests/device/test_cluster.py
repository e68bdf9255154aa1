import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

from oddwatch.device.batch import cluster
from oddwatch.device.batch.workers import open_workers
from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import Recording
from oddwatch.edge.errors import InputError
from oddwatch.export import load
from tests.servers import free_port


@contextmanager
def local_cluster(workers, threads=1, **options):
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
        silence_logs=100,
        **options,
    ) as running:
        yield running


@pytest.fixture(scope="module")
def address():
    with local_cluster(1, threads=2) as running:
        yield running.scheduler_address


def test_a_cluster_gives_the_bundle_of_local_training(address, oddwatch, tmp_path):
    (tmp_path / "clips").mkdir()
    for number, street in enumerate(ordinary_clips()[:3]):
        write_video(tmp_path / f"clips/{number}.mp4", street.pictures(), street.fps)
    oddwatch("train", "clips", "-o", "local.npz")
    oddwatch("train", "clips", "-o", "spread.npz", "--cluster", address)
    assert load("spread.npz").hash == load("local.npz").hash
    with Client(address, set_as_default=False) as client:
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 6


def test_a_damaged_clip_is_named_as_in_local_training(address, oddwatch, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    assert "bad.mp4 is not a video" in oddwatch(
        "train", "bad.mp4", "-o", "m.npz", "--cluster", address, fails=True
    )


def test_a_file_that_workers_cannot_see_is_named(address, tmp_path):
    with (
        pytest.raises(InputError, match=r"worker .* cannot read .*elsewhere.mp4"),
        open_workers([Recording([VideoClip("a", tmp_path / "elsewhere.mp4")])], address),
    ):
        pass


@pytest.mark.parametrize("wrong", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}", "127.0.0.1:port", ""])
def test_a_wrong_address_is_one_line(oddwatch, street_clip, monkeypatch, wrong):
    monkeypatch.setattr(cluster, "_TIMEOUT_S", 0.3)
    line = oddwatch("train", street_clip, "-o", "m.npz", "--cluster", wrong.format(free_port()), fails=True)
    assert "Cannot reach a Dask scheduler" in line


def test_nothing_follows_that_line_as_the_process_ends(street_clip, tmp_path):
    command = ["train", street_clip, "-o", tmp_path / "m.npz", "--cluster", "127.0.0.1:port"]
    done = subprocess.run([sys.executable, "-m", "oddwatch.device.cli", *command], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


def test_a_missing_extra_is_one_line(oddwatch, street_clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "oddwatch.device.batch.cluster")
    line = oddwatch("train", street_clip, "-o", "m.npz", "--cluster", f"127.0.0.1:{free_port()}", fails=True)
    assert "oddwatch[cluster]" in line


def test_a_cluster_without_workers_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "_TIMEOUT_S", 2.0)
    with (
        local_cluster(0) as empty,
        pytest.raises(InputError, match="no workers"),
        open_workers([], empty.scheduler_address),
    ):
        pass


def test_a_lone_worker_is_used_and_its_death_ends_the_work():
    with local_cluster(1) as small, open_workers([], small.scheduler_address) as (_, spread):
        assert os.getpid() not in list(spread(lambda _: os.getpid(), range(2)))
        with pytest.raises(InputError, match="lost its scheduler or workers"):
            list(spread(os._exit, [1]))


def test_limiting_threads_does_not_deadlock_with_an_import_in_another_job():
    """A worker's threads fit several folds at once, and the first to need scikit-learn imports it."""
    jobs = """
import threading, numpy
from threadpoolctl import threadpool_limits
importing = threading.Thread(target=__import__, args=["sklearn.cluster"])
importing.start()
while importing.is_alive():
    with threadpool_limits(1, "blas"):
        importing.join(0.001)
"""
    assert subprocess.run([sys.executable, "-c", jobs], timeout=60).returncode == 0
