"""`oddwatch doctor --config`: trying a site's cameras and its broker."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.delivery.mqtt import Broker, Publisher
from oddwatch.device.fleet.signing import TrustedKeys
from oddwatch.device.frames.certificates import pin_folder
from oddwatch.device.frames.stream import LiveStream
from oddwatch.device.live.config import Site
from oddwatch.device.live.setup import CameraSetup, device_name, load_cameras, site_broker
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame

WAIT_S = 15.0
"""How long a camera has to give a picture, once it has answered."""
_ROUND_TRIP_S = 5.0


class TrialResult(NamedTuple):
    """How one trial went."""

    ok: bool
    text: str


def try_site(site: Site) -> dict[str, TrialResult]:
    """Try everything at once. A service that is running is not disturbed."""
    pins = pin_folder(site.state)
    over = threading.Event()
    trials = {f"Camera {setup.name}": partial(_try_camera, setup, pins, over) for setup in load_cameras(site)}
    TrustedKeys(site.trusted_keys)
    if broker := site_broker(site):
        trials["Broker"] = partial(_try_broker, broker, device_name(site))
    with ThreadPoolExecutor(32) as pool:
        try:
            return dict(zip(trials, pool.map(_outcome, trials.values()), strict=True))
        finally:
            over.set()  # After Ctrl-C, the pool would wait for a slow camera.


def _outcome(trial: Callable[[], str]) -> TrialResult:
    try:
        return TrialResult(True, f"ok, {trial()}")
    except InputError as error:
        return TrialResult(False, f"FAILED. {error}")


def _try_camera(setup: CameraSetup, pins: Path, over: threading.Event) -> str:
    height, width = _first_frame(setup, pins, over).luma.shape
    model = f"model {setup.bundle.hash[:8]}" if setup.config.model else "learns its own model"
    return f"{width}x{height}, {model}"


def _first_frame(setup: CameraSetup, pins: Path, over: threading.Event) -> Frame:
    if isinstance(setup.source, list):
        return next(setup.source[0].frames())
    stream = LiveStream(setup.source, give_up_s=0, pins=pins)
    with closing(
        stream.play(lambda: over.is_set() or time.monotonic() > stream.answered_at + WAIT_S)
    ) as items:
        for item in items:
            if isinstance(item, Frame):
                return item
    raise InputError(f"{setup.source} gave no picture in {WAIT_S:g} s: check its keyframe interval.")


def _try_broker(broker: Broker, device: str) -> str:
    publisher = Publisher(broker, None)
    publisher.start()
    try:
        seconds = publisher.round_trip(f"oddwatch/{device}/doctor-{secrets.token_hex(4)}", _ROUND_TRIP_S)
    finally:
        publisher.close(lambda: True)
    return f"a round trip through {broker} took {1000 * seconds:.0f} ms"
