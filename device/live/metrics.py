"""The stats in Prometheus's text format, served on loopback."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import get_args

from oddwatch.device.live.stats import Stats
from oddwatch.edge.errors import InputError
from oddwatch.edge.results import Health

_OF_CAMERA = {
    "armed": ("armed", "Whether events are reported."),
    "fps": ("frames_per_second", "Recent frame rate."),
    "lag_s": ("lag_seconds", "Longest recent time from decoding a frame to having dealt with it."),
    "frames": ("frames_total", "Frames received."),
    "dropped_frames": ("dropped_frames_total", "Frames dropped because scoring was too slow."),
    "damaged_frames": ("damaged_frames_total", "Frames too damaged to score."),
    "events": ("events_total", "Incidents opened."),
    "failures": ("failures_total", "Errors after which the camera was started again."),
}
_OF_DEVICE = {
    "backlog": ("backlog_messages", "Messages that wait for the broker."),
    "dropped_messages": ("dropped_messages_total", "Messages dropped from a full outbox."),
    "set_aside": ("set_aside_messages", "Messages that the broker refused."),
}


def render(cameras: Mapping[str, Stats]) -> str:
    """The page for one or more cameras, by name."""
    labelled = {name.replace("\\", "\\\\").replace('"', '\\"'): stats for name, stats in cameras.items()}
    lines = _heading("health", "1 for the camera's present health.")
    for camera, stats in labelled.items():
        for health in get_args(Health):
            lines.append(f'oddwatch_health{{camera="{camera}",health="{health}"}} {stats.health == health:d}')
    for field, (name, meaning) in _OF_CAMERA.items():
        lines += _heading(name, meaning)
        for camera, stats in labelled.items():
            lines.append(f'oddwatch_{name}{{camera="{camera}"}} {float(getattr(stats, field))}')
    for field, (name, meaning) in _OF_DEVICE.items():
        lines += [*_heading(name, meaning), f"oddwatch_{name} {getattr(next(iter(cameras.values())), field)}"]
    return "\n".join(lines) + "\n"


def _heading(name: str, meaning: str) -> list[str]:
    kind = "counter" if name.endswith("_total") else "gauge"
    return [f"# HELP oddwatch_{name} {meaning}", f"# TYPE oddwatch_{name} {kind}"]


@contextmanager
def serving(port: int, collect: Callable[[], Mapping[str, Stats]]) -> Iterator[None]:
    """Answer at http://127.0.0.1:`port`/metrics."""

    class Page(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics" or not (cameras := collect()):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(render(cameras).encode())

        def log_message(self, *_: object) -> None:
            """A line for each scrape would wear the disk."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Page)
    except OSError as error:
        raise InputError(f"Cannot use metrics_port {port} ({error.strerror}): choose another.") from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
