"""`oddwatch doctor`: what this machine is, and how much it can watch."""

import os
import platform
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from numba.core.registry import cpu_target

from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.demo.street import Street
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import VideoClip
from oddwatch.edge import Pipeline
from oddwatch.edge.actions.training import fit_actions
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.training.camera import train
from oddwatch.edge.warm_up import warm_up
from oddwatch.export.backends import BackendName, choose_backend
from oddwatch.kernels import cache
from oddwatch.kernels.gestures import LENGTH
from oddwatch.kernels.simd import LANES

SIZE, FPS, SECONDS = (640, 360), 10, 13
"""The stream that is timed, which is a camera's usual substream."""
_SUBSTREAM = {"crf": "-1", "tune": "zerolatency"} | dict.fromkeys(("b", "maxrate", "bufsize"), "512k")
_TIMED_S = 4.0, 12.0
"""Before this part a camera is not yet asleep, and the end of a file is always decoded."""
BUSY_SHARE = 0.15
"""A view in which something moves for a tenth of the time is awake for a little longer."""
CPU_SHARE = 0.5
"""The rest is left for busier scenes, the network and other programs."""
PROCESS_MB = 240
"""The most that `oddwatch run` takes with one camera."""
CAMERA_MB = 30
"""What each further camera may add, if it learns."""
_FEATURES = "sse2", "avx", "avx2", "fma", "avx512f", "neon"


def examine(progress: Callable[[str, int, int], None]) -> dict[str, str]:
    """Fill the kernel cache, time a drawn street, and return the findings by name."""
    bundle = _sample_bundle(progress)
    progress("Compiling", 0, 1)
    for backend in get_args(BackendName):
        warm_up(bundle, choose_backend(backend))
    progress("Measuring", 0, 1)
    still, busy = (_load(bundle, street) for street in (Street(SECONDS), staged_clip()))
    mostly_still = BUSY_SHARE * busy + (1 - BUSY_SHARE) * still
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 10**6
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    used = [feature for feature in _FEATURES if f"+{feature}" in features.split(",")]
    return {
        "Processor": f"{platform.machine()}, {name}, {cores} cores",
        "Features in use": f"{' '.join(used) or 'baseline'} ({32 * LANES}-bit vectors)",
        "Memory": f"{memory_mb} MB",
        "Kernel cache": _cache_state(),
        "One camera": f"{still:.2%} of a core while still and {busy:.2%} while busy, "
        f"for {SIZE[0]}x{SIZE[1]} H.264 at {FPS} fps",
        "Cameras, mostly still": capacity(mostly_still, cores, memory_mb),
        "Cameras, always busy": capacity(busy, cores, memory_mb),
    }


def _load(bundle: Bundle, street: Street) -> float:
    """Return the share of one core that decoding and scoring the street in real time would take."""
    with tempfile.TemporaryDirectory() as folder:
        path, pictures = (
            Path(folder, "street.mp4"),
            replace(street, seconds=SECONDS, size=SIZE, fps=FPS).pictures(),
        )
        write_video(path, pictures, FPS, options=_SUBSTREAM)
        return min(_core_share(bundle, VideoClip(path.name, path)) for _ in range(3))


def _core_share(bundle: Bundle, clip: VideoClip) -> float:
    pipeline, used_s = Pipeline(bundle), []
    for frame in clip.frames():
        pipeline.step(*frame)
        used_s.append(time.process_time())
    start_s, end_s = _TIMED_S
    return (used_s[round(end_s * FPS) - 1] - used_s[round(start_s * FPS) - 1]) / (end_s - start_s)


def capacity(load: float, cores: int, memory_mb: int) -> str:
    """Say how many cameras fit, if each takes `load` of a core."""
    by_cpu = int(CPU_SHARE * cores / load) if load < 1 else 0
    by_memory = max(1 + (memory_mb // 2 - PROCESS_MB) // CAMERA_MB, 0)
    return (
        f"about {min(by_cpu, by_memory)}: {CPU_SHARE:.0%} of the processor carries {by_cpu}, "
        f"and half the memory holds {by_memory}"
    )


def _sample_bundle(progress: Callable[[str, int, int], None]) -> Bundle:
    """A bundle with every part. Its actions mean nothing, but call the same kernels as real ones."""
    descriptors = np.random.default_rng(0).random((8, 4, LENGTH), np.float32)
    actions = fit_actions([(f"action {index % 2}", rows) for index, rows in enumerate(descriptors)])
    return replace(train(ordinary_clips(), progress=progress).bundle, actions=actions)


def _cache_state() -> str:
    if cache.unsaved:
        return "cannot be written, so every start is slow; set NUMBA_CACHE_DIR to a writable folder"
    return f"warm, in {' and '.join(map(str, sorted(cache.used)))}"
