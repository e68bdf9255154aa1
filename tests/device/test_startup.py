import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.street import Street
from oddwatch.device.doctor import capacity
from oddwatch.device.frames.encode import write_video
from oddwatch.device.live import service
from oddwatch.export import save
from tests.eventful import ALERT_ON, KINDS, with_actions, write_clip
from tests.servers import Subscriber, wait_for

# Runs in a process of its own, since other tests have loaded kernels and libraries into this one.
RUN = """
import json, sys, time
from oddwatch.device.frames import sources
from oddwatch.device.cli import main
from oddwatch.kernels.cache import KernelCache

load, play = KernelCache.load_overload, sources.play_clips
state = {"playing": False, "late": [], "compiled": []}

def loading(cache, signature, context):
    found = load(cache, signature, context)
    state["late"] += [f"{cache._function.__name__}{signature}"] * state["playing"]
    state["compiled"] += [cache._function.__name__] * (found is None)
    return found

def playing(*arguments):
    state["playing"] = True
    return play(*arguments)

class Clock:
    time, monotonic = time.time, iter(range(0, 10**9, 1000)).__next__

KernelCache.load_overload, sources.play_clips, sources.time = loading, playing, Clock
assert main(["run", *sys.argv[1:]]) == 0
print(json.dumps(state | {"modules": list(sys.modules)}))
"""


def run(*arguments):
    done = subprocess.run([sys.executable, "-c", RUN, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *messages, state = map(json.loads, done.stdout.splitlines())
    assert state["playing"]
    return messages, state


@pytest.fixture(scope="module")
def arguments(street_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eventful")
    save(with_actions(street_bundle), folder / "all.npz")
    return folder / "all.npz", write_clip(folder / "all.mp4"), "--alert-on", ALERT_ON


@pytest.mark.parametrize("backend", ["numba", "onnxruntime"])
def test_no_kernel_is_compiled_or_loaded_once_frames_arrive(arguments, backend):
    messages, state = run(*arguments, "--backend", backend)
    assert {message["kind"] for message in messages if "kind" in message} == KINDS
    assert state["late"] == []


def test_after_doctor_run_compiles_nothing_and_imports_nothing_heavy(oddwatch, arguments):
    report = oddwatch("doctor")
    assert "-bit vectors" in report and "warm, in " in report and "% of a core" in report
    _, state = run(*arguments)
    assert state["compiled"] == []
    # Numba imports `scipy.linalg` on loading a kernel that calls one of NumPy's reductions, such as `argmin`.
    heavy = {"sklearn", "onnx", "onnxruntime", "oddwatch.edge.training", "scipy.linalg"}
    heavy |= {f"scipy.{part}" for part in ("ndimage", "optimize", "sparse", "spatial", "special", "stats")}
    assert not heavy & set(state["modules"])


def test_online_waits_for_the_kernels(street_model, mosquitto, tmp_path, monkeypatch):
    write_video(tmp_path / "short.mp4", Street(0.3).pictures(), 10)
    order, start = [], service.Publisher.start
    monkeypatch.setattr(service, "warm_up", lambda *_, **__: order.append("warm"))
    monkeypatch.setattr(service.Publisher, "start", lambda *a, **k: (order.append("connect"), start(*a, **k)))
    with Subscriber(mosquitto.port) as subscriber:
        assert main(["run", str(street_model), str(tmp_path / "short.mp4"), "--mqtt", mosquitto.url]) == 0
        wait_for(lambda: "online" in subscriber.payloads("status"))
    assert order == ["warm", "connect"]


@pytest.mark.parametrize(
    ("load", "cores", "memory_mb", "cameras"), [(0.25, 4, 8000, 8), (0.01, 4, 1000, 9), (1.2, 8, 8000, 0)]
)
def test_the_scarcer_resource_limits_the_cameras(load, cores, memory_mb, cameras):
    assert capacity(load, cores, memory_mb).startswith(f"about {cameras}:")


# Like a long call into the compiler, this one lets other threads run, and does not return for a signal.
STUCK = """
import ctypes, sys
from oddwatch.device.cli import main

def stick(*_):
    mutex, library = ctypes.create_string_buffer(128), ctypes.CDLL(None)
    library.pthread_mutex_lock(mutex)
    print("stuck", flush=True)
    library.pthread_mutex_lock(mutex)

if sys.argv[1] == "import":
    sys.addaudithook(lambda event, details: event == "import" and details[0] == "numpy" and stick())
else:
    from oddwatch.device.live import service
    service.warm_up = stick
sys.exit(main(["run", *sys.argv[2:]]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("stage", ["import", "compile"])
def test_a_signal_ends_the_start_at_once(street_model, street_clip, stage, number):
    command = [sys.executable, "-c", STUCK, stage, street_model, street_clip]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            process.send_signal(number)
            assert (process.wait(30), process.stdout.read()) == (0, "")
        finally:
            process.kill()


def test_the_unit_loads_the_video_core_before_its_devices_are_resolved():
    unit = (Path(__file__).parents[2] / "docs/deploy/oddwatch.service").read_text()
    lines = unit.partition("[Service]")[0].splitlines()
    assert {"Wants=modprobe@videodev.service", "After=modprobe@videodev.service"} <= set(lines)
