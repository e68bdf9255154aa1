import socket
import struct
from urllib.request import ProxyHandler, build_opener

import pytest

from oddwatch.device.live.metrics import serving
from oddwatch.device.live.stats import Stats
from oddwatch.edge.errors import InputError
from tests.servers import free_port, is_open

STATS = Stats(
    "ok",
    True,
    "abc",
    9.5,
    0.25,
    100,
    1,
    2,
    3,
    4,
    5,
    dropped_messages=6,
    set_aside=7,
    learned=1.0,
    still_frames=8,
)


def page(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
        return reply.read().decode().splitlines()


def test_names_labels_and_types_and_nothing_logged(capfd):
    with serving(port := free_port(), lambda: {'a"b': STATS}):
        with socket.create_connection(("127.0.0.1", port)) as impatient:
            impatient.sendall(b"GET /met")
            impatient.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        lines = page(port)
    assert not is_open(port)
    assert 'oddwatch_health{camera="a\\"b",health="ok"} 1.0' in lines
    assert 'oddwatch_health{camera="a\\"b",health="offline"} 0.0' in lines
    assert [line for line in lines if not line.startswith(("#", "oddwatch_health"))] == [
        'oddwatch_armed{camera="a\\"b"} 1.0',
        'oddwatch_learned_ratio{camera="a\\"b"} 1.0',
        'oddwatch_frames_per_second{camera="a\\"b"} 9.5',
        'oddwatch_lag_seconds{camera="a\\"b"} 0.25',
        'oddwatch_frames_total{camera="a\\"b"} 100.0',
        'oddwatch_still_frames_total{camera="a\\"b"} 8.0',
        'oddwatch_dropped_frames_total{camera="a\\"b"} 1.0',
        'oddwatch_damaged_frames_total{camera="a\\"b"} 2.0',
        'oddwatch_events_total{camera="a\\"b"} 3.0',
        'oddwatch_failures_total{camera="a\\"b"} 4.0',
        "oddwatch_backlog_messages 5.0",
        "oddwatch_dropped_messages_total 6.0",
        "oddwatch_set_aside_messages 7.0",
    ]
    assert {"# TYPE oddwatch_frames_total counter", "# TYPE oddwatch_armed gauge"} <= set(lines)
    assert capfd.readouterr() == ("", "")


def test_there_is_nothing_before_the_first_camera_and_a_busy_port_is_named():
    with serving(port := free_port(), dict):
        assert page(port) == []
        with pytest.raises(InputError, match=f"metrics_port {port} .*choose another"), serving(port, dict):
            pass
