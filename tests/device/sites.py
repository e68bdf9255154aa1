"""Site files, and running them as a process or in a thread."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from unittest import mock
from urllib.request import ProxyHandler, build_opener

from oddwatch.device.live import service
from oddwatch.device.live.config import read_site
from oddwatch.device.live.state import open_state
from tests.servers import RtspCamera, is_open, wait_for


def write_site(folder, cameras, broker=None, **top):
    """Write `folder`/site.toml for device `pi`. `cameras` holds each one's keys by name."""
    tables = {"": {"device": "pi", "state": "state", **top}}
    tables |= {"[mqtt]": {"url": broker}} if broker else {}
    tables |= {f"[cameras.{name}]": keys for name, keys in cameras.items()}
    lines = []
    for heading, keys in tables.items():
        lines += [heading, *(f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items())]
    (folder / "site.toml").write_text("\n".join(lines) + "\n")
    return folder / "site.toml"


@contextmanager
def as_process(site, **options):
    """Leaving the block kills it."""
    command = [sys.executable, "-m", "oddwatch.device.cli", "run", "--config", site]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def running_demo(**options):
    """Yield the process, and the address and password that it prints. Leaving the block presses Ctrl-C."""
    command = [sys.executable, "-m", "oddwatch.device.cli", "demo", "--web"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            lines = (
                re.search(r"(http://127.0.0.1:(\d+)/).* password (\w+)", line) for line in process.stdout
            )
            url, port, password = next(filter(None, lines)).groups()
            wait_for(lambda: is_open(int(port)), 300)
            yield process, url, password
            process.send_signal(signal.SIGINT)
            process.wait(60)
        finally:
            process.kill()


@contextmanager
def in_thread(site):
    """Leaving the block stops it as a signal would."""
    supervisor = service.Supervisor()
    with mock.patch.object(service, "Supervisor", lambda: supervisor), ThreadPoolExecutor(1) as pool:
        running = pool.submit(service.run_site, read_site(site))
        try:
            yield
        finally:
            supervisor.stop()
            running.result()


@contextmanager
def open_store(folder):
    with open_state(folder) as state:
        yield state.store


def metrics(port):
    """The values by name and labels, or nothing while there is no page."""
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        rows = [line.rpartition(" ") for line in page.read().decode().splitlines() if line[0] != "#"]
        return {name.removeprefix("oddwatch_"): float(value) for name, _, value in rows}
    return {}


def until(subscriber, topic, payload):
    wait_for(lambda: subscriber.payloads(topic)[-1:] == [payload])


class HastyCamera(RtspCamera):
    """Sends five times too fast, with the usual timestamps."""

    _pace = 0.2
