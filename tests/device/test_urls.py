from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from oddwatch.device.delivery.mqtt import parse_broker
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.sources import parse_source
from oddwatch.edge.errors import InputError


@pytest.mark.parametrize("password", ["a#b", "a%23b", "p@ss:/?+ x", "12/ab==", "p@ss/word", "é@", "1?", ""])
@pytest.mark.parametrize("tail", ["", "/a/b?x=1", "/live?user=me@example.test&pwd=x", "/cam@1"])
def test_the_login_is_found_and_escaped(password, tail):
    url = parse_source(f"RTSP://admin:{password}@127.0.0.1:8554{tail}")
    assert (url.user, url.password, url.tail) == ("admin", password, tail)
    assert unquote(urlsplit(url.with_login(url.logins()[0])).password) == password
    assert str(url) == repr(url) == "rtsp://127.0.0.1:8554"


@pytest.mark.parametrize("address", ["cam", "cam:81", "[::1]:81"])
def test_an_at_sign_in_the_query_is_no_login(address):
    text = f"http://{address}/video?user=me@example.test"
    url = parse_source(text)
    assert url.user is None
    assert [url.with_login(login) for login in url.logins()] == [text]


@pytest.mark.parametrize(
    "text",
    [
        "rtps://admin:hunter2@cam/live",
        "rtsp:/admin:hunter2@cam/live",
        "admin:hunter2@cam/live",
        "cam/live?password=hunter2",
        "rtsp://admin:hunter2/live",
        "rtsp://admin:hunter2@",
        "rtsp://admin:p@hunter2.b/c@127.0.0.1/live",
        "rtsp://first.last:1234/hunter2@cam:554/live",
        "rtsp://admin:hunter2@cam:99999",
        "mqtt://admin:hunter2@cam:port",
    ],
)
def test_a_malformed_url_is_refused_without_quoting_it(text):
    for read in parse_source, parse_broker, lambda text: find_clips([Path(text)]):
        with pytest.raises(InputError, match="URL") as caught:
            read(text)
        assert "hunter2" not in str(caught.value)


def test_an_unplugged_usb_camera_is_still_a_device():
    assert str(parse_source("/dev/v4l/by-id/unplugged")) == "/dev/v4l/by-id/unplugged"
