"""`oddwatch run` on a file: the time to its first scored frame, and its peak memory. Needs Linux."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.benchmarks.timing import Row
from tests.eventful import ALERT_ON, with_actions, write_clip

CASES = [
    ("npz and kernels", ["street.npz"], 220),
    ("ONNX and kernels", ["street.onnx"], 280),
    ("ONNX and ONNX Runtime", ["street.onnx", "--backend", "onnxruntime"], 280),
]


def start(folder, model, *options, watch_s=0):
    """Return the seconds until health is `ok`, and the peak resident MB after `watch_s` more."""
    command = [sys.executable, "-m", "oddwatch.device.cli", "run", model, "street.mp4", *options]
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "XDG_STATE_HOME": str(folder / "state"),
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    started = time.perf_counter()
    with subprocess.Popen(
        [*command, "--alert-on", ALERT_ON], cwd=folder, env=environment, stdout=subprocess.PIPE
    ) as process:
        next(line for line in process.stdout if json.loads(line).get("health") == "ok")
        seconds = time.perf_counter() - started
        time.sleep(watch_s)
        peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
        process.terminate()
    return seconds, int(peak_kib) * 1024 / 1e6


def run():
    with tempfile.TemporaryDirectory() as name:
        folder, bundle = Path(name), with_actions(train(ordinary_clips()).bundle)
        write_clip(folder / "street.mp4")
        save(bundle, folder / "street.npz")
        save(bundle, folder / "street.onnx")
        cold_s, cold_mb = start(folder, "street.npz")
        yield Row("First scored frame, empty cache", "30 s", f"{cold_s:.1f} s", cold_s <= 30)
        yield Row("Peak memory, empty cache", "reported", f"{cold_mb:.0f} MB")
        for what, arguments, most_mb in CASES:
            warm_s = min(start(folder, *arguments)[0] for _ in range(3))
            yield Row(f"First scored frame, {what}", "1 s", f"{warm_s:.2f} s", warm_s <= 1)
            _, peak_mb = start(folder, *arguments, watch_s=10)
            yield Row(f"Peak memory, {what}", f"{most_mb} MB", f"{peak_mb:.0f} MB", peak_mb < most_mb)
