"""The stats for Prometheus, served on loopback."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from oddwatch.device.live.stats import Stats
from oddwatch.edge.errors import InputError
from oddwatch.edge.results import Health

_OF_CAMERA = {
    "armed": ("armed", "Whether events are reported."),
    "learned": ("learned_ratio", "How far learning is on its way to a first model."),
    "fps": ("frames_per_second", "Recent frame rate."),
    "lag_s": ("lag_seconds", "Longest recent time from a packet's arrival to having dealt with its frames."),
    "frames": ("frames_total", "Frames received."),
    "still_frames": ("still_frames_total", "Frames that were not decoded, because the view was still."),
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


class _StatsCollector(Collector):
    def __init__(self, stats_by_camera: Callable[[], Mapping[str, Stats]]) -> None:
        self._stats_by_camera = stats_by_camera

    def collect(self) -> Iterator[Metric]:
        if not (cameras := self._stats_by_camera()):
            return
        family = _family("health", "1 for the camera's present health.", "camera", "health")
        for camera, stats in cameras.items():
            for health in get_args(Health):
                family.add_metric([camera, health], stats.health == health)
        yield family
        for field, (name, meaning) in _OF_CAMERA.items():
            family = _family(name, meaning, "camera")
            for camera, stats in cameras.items():
                family.add_metric([camera], getattr(stats, field))
            yield family
        any_camera = next(iter(cameras.values()))
        for field, (name, meaning) in _OF_DEVICE.items():
            family = _family(name, meaning)
            family.add_metric([], getattr(any_camera, field))
            yield family


def _family(name: str, meaning: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"oddwatch_{name}", meaning, labels=labels)


@contextmanager
def serving(port: int, collect: Callable[[], Mapping[str, Stats]]) -> Iterator[None]:
    """Answer at http://127.0.0.1:`port`/metrics."""
    registry = CollectorRegistry()
    registry.register(_StatsCollector(collect))
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise InputError(f"Cannot use metrics_port {port} ({error.strerror}): choose another.") from None
    # It would print a traceback for each scraper that hangs up. Errors in `collect` are printed elsewhere.
    server.handle_error = lambda *_: None  # type: ignore[method-assign]
    with server:
        try:
            yield
        finally:
            server.shutdown()
