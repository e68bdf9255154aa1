"""Who gets a camera's password, and whom a source can make us contact."""

import hashlib
import http.client
import os
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from oddwatch.device.cli import main
from oddwatch.device.frames.certificates import Certificates, pin_folder
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.relay import Relay
from oddwatch.device.frames.sources import parse_source
from oddwatch.device.frames.stream import Outage
from oddwatch.device.frames.wire import readdress_digest
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from tests.device.test_stream import live, until
from tests.servers import RtspCamera, Subscriber, wait_for
from tests.tls_cameras import SecureMediamtx, WebCamera, fingerprint, self_signed

PICTURES = np.random.default_rng(0).integers(0, 256, (10, 96, 128), np.uint8)
LOGIN = "admin", "hunter#2"


def playlist(*lines):
    return "\n".join(["#EXTM3U", "#EXT-X-TARGETDURATION:1", *lines, "#EXT-X-ENDLIST", ""]).encode()


@pytest.fixture
def pages(tmp_path):
    write_video(tmp_path / "a.mjpeg", PICTURES[:1], 10, codec="mjpeg", pixel_format="yuvj420p")
    write_video(tmp_path / "a.ts", PICTURES, 10)
    return {
        "mjpeg": [(tmp_path / "a.mjpeg").read_bytes()],
        "a.ts": (tmp_path / "a.ts").read_bytes(),
        "a.m3u8": playlist("#EXTINF:1,", "a.ts"),
        "all.m3u8": b"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\na.m3u8\n",
        "moved": "/mjpeg",
    }


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "a.mp4", PICTURES, 20, keyframe_interval_s=0.25, options={"bf": "0"})
    return tmp_path / "a.mp4"


@pytest.fixture
def camera(pages, tmp_path):
    with WebCamera(pages, self_signed(tmp_path / "camera.pem"), LOGIN) as camera:
        yield camera


@pytest.fixture
def issue(tmp_path, monkeypatch):
    """Makes certificates from an authority that the system trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def issue(host="127.0.0.1"):
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(tmp_path / "issued.pem")
        return tmp_path / "issued.pem"

    return issue


def with_login(url):
    return url.replace("://", f"://{':'.join(LOGIN)}@")


def plays(url, **options):
    with live(with_login(url), **{"give_up_s": 0, **options}) as items:
        return next(items).luma.shape == (96, 128)


def refusal(url, **options):
    with pytest.raises(InputError, match="no password was sent") as caught:
        plays(url, give_up_s=600, **options)
    assert "hunter" not in str(caught.value)
    return str(caught.value)


def follow_remedy(message):
    subprocess.run(message.rpartition(": ")[2], shell=True, check=True)


@pytest.mark.parametrize("page", ["mjpeg", "a.m3u8", "all.m3u8", "moved"])
def test_https_is_pinned_on_first_use_and_a_change_is_refused(camera, tmp_path, page):
    url, pins = f"{camera.url}/{page}?pwd=hunter2", tmp_path / "it's new" / "pins"
    assert plays(url, pins=pins) and plays(url, pins=pins)
    assert [path.stat().st_mode & 0o777 for path in (pins.parent, pins, *pins.iterdir())] == [
        0o700,
        0o700,
        0o600,
    ]
    before, camera.certificate = camera.certificate, self_signed(tmp_path / "other.pem")
    camera.heard = []
    message = refusal(url, pins=pins)
    assert not camera.heard
    assert all(
        part in message for part in (camera.address, fingerprint(before), fingerprint(camera.certificate))
    )
    follow_remedy(message)
    assert plays(url, pins=pins)


@pytest.mark.parametrize("method", ["basic", "digest"])
def test_rtsps_goes_out_on_a_new_certificate_until_the_remedy(serve, video, tmp_path, caplog, method):
    certificate = self_signed(tmp_path / "camera.pem")
    server = serve(SecureMediamtx, certificate=certificate, login=LOGIN, method=method)

    def errors():
        records = [record for record in caplog.records if record.levelname == "ERROR"]
        assert all(record.once for record in records)
        return {record.getMessage() for record in records}

    with live(with_login(f"rtsps://{server.secure_address}/cam")) as items:
        with RtspCamera(video, server.url):
            until(items, Frame)
            assert plays(server.url)
            server.stop()
            until(items, Outage)
        self_signed(certificate)
        owner = threading.Thread(target=lambda: follow_remedy(*wait_for(errors)))
        owner.start()
        with RtspCamera(video, server.start().url):
            until(items, Frame)
        owner.join()
    (error,) = errors()
    assert server.secure_address in error and fingerprint(certificate) in error


def test_every_connection_is_checked_not_only_the_first(camera, tmp_path):
    class Swapping(dict):
        def get(self, name):
            camera.certificate = self_signed(tmp_path / "other.pem")
            return super().get(name)

    camera.pages, camera.authorization = Swapping(camera.pages), None
    refusal(f"{camera.url}/a.m3u8")
    assert len(camera.heard) == 1


def test_an_authority_may_renew_but_not_give_way_to_a_pin(camera, issue, tmp_path):
    url, first = f"{camera.url}/mjpeg", camera.certificate
    assert plays(url)
    for _ in range(2):
        camera.certificate = issue()
        assert plays(url)
    camera.heard = []
    for camera.certificate in first, issue("elsewhere.test"):
        message = refusal(url)
        assert "no longer passes" in message
    assert not camera.heard
    follow_remedy(message)
    assert plays(url)


def test_an_old_camera_with_a_short_key_plays(camera, tmp_path):
    camera.certificate = self_signed(tmp_path / "old.pem", rsa.generate_private_key(65537, 1024))
    camera.ciphers = "AES128-SHA:@SECLEVEL=0"
    assert plays(f"{camera.url}/mjpeg")


@pytest.mark.parametrize("damage", [b"", b"AB:CD\n", b"authority", b"\xff" * 96])
def test_a_damaged_pin_is_not_replaced_in_silence(camera, damage):
    assert plays(f"{camera.url}/mjpeg")
    (pin,) = pin_folder().iterdir()
    pin.write_bytes(damage)
    message = refusal(f"{camera.url}/mjpeg")
    assert "damaged" in message
    follow_remedy(message)
    assert plays(f"{camera.url}/mjpeg")


def test_no_password_is_sent_if_no_pin_can_be_kept(camera, tmp_path):
    (tmp_path / "pins").symlink_to(tmp_path / "unmounted" / "pins")
    assert "Cannot keep" in refusal(f"{camera.url}/mjpeg", pins=tmp_path / "pins")
    assert not camera.heard


def test_a_refused_camera_is_offline_and_the_others_go_on(camera, pages, street_model, mosquitto, tmp_path):
    assert plays(f"{camera.url}/mjpeg")
    camera.certificate, camera.heard = self_signed(tmp_path / "other.pem"), []
    with WebCamera(pages, camera.certificate) as other, Subscriber(mosquitto.port) as subscriber:
        lines = ['device = "pi"', f'mqtt.url = "{mosquitto.url}"']
        for name, server in ("yard", camera), ("gate", other):
            source = with_login(f"{server.url}/mjpeg")
            lines.append(f'cameras.{name} = {{ model = "{street_model}", source = "{source}" }}')
        (tmp_path / "site.toml").write_text("\n".join(lines))
        command = [sys.executable, "-m", "oddwatch.device.cli", "run", "--config", tmp_path / "site.toml"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                message = next(line for line in process.stderr if "has changed" in line)
                wait_for(lambda: "offline" in subscriber.payloads("yard/health"))
                wait_for(lambda: set(subscriber.payloads("gate/health")) - {"offline"})
                assert not camera.heard
                follow_remedy(message)
                wait_for(lambda: subscriber.payloads("yard/health")[-1] != "offline")
            finally:
                process.kill()


def test_commands_share_their_pins(camera, street_model, tmp_path, capsys):
    url, site = with_login(f"{camera.url}/mjpeg"), tmp_path / "site.toml"
    site.write_text(f'[cameras.yard]\nmodel = "{street_model}"\nsource = "{url}"\n')
    record = ["record", url, "-o", str(tmp_path / "out"), "--hours", str(2 / 3600)]
    assert main(record) == 0
    camera.certificate, camera.heard = self_signed(tmp_path / "other.pem"), []
    for command in record, ["doctor", "--config", str(site)], ["run", str(street_model), url]:
        assert main(command) != 0
        shown = "".join(capsys.readouterr())
        assert fingerprint(camera.certificate) in shown
        assert f"rm {next(pin_folder().iterdir())}" in shown
    assert not camera.heard


@pytest.mark.parametrize("page", ["away", "away.m3u8"])
def test_another_server_gets_no_login_and_is_checked_too(camera, pages, tmp_path, page):
    with WebCamera(pages, self_signed(tmp_path / "other.pem")) as other:
        pages["away"] = f"{other.url}/mjpeg"
        pages["away.m3u8"] = playlist("#EXTINF:1,", f"{other.url}/a.ts")
        assert plays(f"{camera.url}/{page}?pwd=hunter2")
        other.authorization = camera.authorization
        with pytest.raises(InputError):
            plays(f"{camera.url}/{page}")
        assert not any(word in "".join(other.heard) for word in ("Authorization", "hunter", "Cookie"))
        self_signed(other.certificate)
        assert other.address in refusal(f"{camera.url}/{page}")


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_password_in_the_query_does_not_follow_a_redirect(scheme):
    with WebCamera({}) as other, WebCamera({}) as camera:
        camera.pages["away"] = f"{scheme}://{other.address}/v?user=admin&pwd=hunter%32"
        with (
            pytest.raises(InputError, match="would get its password"),
            live(f"{scheme}://{camera.address}/away?user=admin&pwd=hunter2", give_up_s=0) as items,
        ):
            next(items)
        assert not other.connections


def test_an_rtsp_login_does_not_follow_a_redirect(mediamtx, video):
    with WebCamera({}, login=LOGIN) as other, WebCamera({}, login=LOGIN) as camera:
        camera.pages.update(away=f"rtsp://{other.address}/cam", open=mediamtx.url)
        with pytest.raises(InputError, match="refused the login"):
            plays(f"rtsp://{camera.address}/away")
        assert f"OPTIONS rtsp://{camera.address}/away " in camera.heard[0]
        assert other.heard and "Authorization" not in "".join(other.heard)
        with RtspCamera(video, mediamtx.url):
            assert plays(f"rtsp://{camera.address}/open")


def test_a_redirect_may_add_encryption_but_not_drop_it(camera, pages):
    with WebCamera(pages) as plain:
        pages.update(up=f"{camera.url}/mjpeg", down=f"{plain.url}/mjpeg")
        with pytest.raises(InputError, match="not encrypted"):
            plays(f"{camera.url}/down")
        assert not plain.connections
        assert plays(f"{plain.url}/up")


def test_hls_with_a_key_plays(camera, pages):
    key, padder = bytes(range(16)), padding.PKCS7(128).padder()
    encryptor = Cipher(algorithms.AES(key), modes.CBC(bytes(16))).encryptor()
    pages["a.ts"], pages["key"] = encryptor.update(padder.update(pages["a.ts"]) + padder.finalize()), key
    pages["a.m3u8"] = playlist(f'#EXT-X-KEY:METHOD=AES-128,URI="{camera.url}/key"', "#EXTINF:1,", "a.ts")
    assert plays(f"{camera.url}/a.m3u8")


@pytest.mark.parametrize("page", ["mjpeg", "all.m3u8", "moved"])
def test_a_proxy_in_the_environment_is_not_used(camera, pages, monkeypatch, page):
    with WebCamera({}) as proxy, WebCamera(pages, login=LOGIN) as plain:
        for name in "http_proxy", "https_proxy", "all_proxy":
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.delenv("no_proxy", raising=False)
        assert plays(f"{camera.url}/{page}") and plays(f"{plain.url}/{page}")
        assert not proxy.connections


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8", ".ffconcat", ".sdp"])
@pytest.mark.parametrize(
    "text",
    [
        playlist("#EXTINF:1,", "http://ADDRESS/a.ts").decode(),
        playlist("#EXTINF:1,", "crypto+http://ADDRESS/a.ts").decode(),
        "ffconcat version 1.0\nfile 'http://ADDRESS/a.ts'\n",
        "v=0\nc=IN IP4 127.0.0.1\nm=video PORT RTP/AVP 96\na=rtpmap:96 H264/90000\n",
    ],
)
def test_a_file_cannot_reach_the_network(pages, tmp_path, suffix, text):
    with WebCamera(pages) as server:
        path = tmp_path / f"clip{suffix}"
        path.write_text(text.replace("ADDRESS", server.address).replace("PORT", str(server.server_port)))
        with pytest.raises(InputError, match=r"is not a video: give"):
            next(parse_source(str(path))[0].frames())
        assert not server.connections


def test_the_relay_serves_nobody_else(camera):
    with Relay(parse_source(camera.url), LOGIN, Certificates(pin_folder()), 5) as relay:
        stranger = http.client.HTTPConnection("127.0.0.1", urlsplit(relay.url).port)
        stranger.request("GET", "/moved")
        with pytest.raises(ConnectionError):
            stranger.getresponse()
    assert not camera.connections


def test_playing_leaves_no_thread_or_socket(camera):
    def held():
        return len(os.listdir("/dev/fd")), threading.active_count()

    before = held()
    assert plays(f"{camera.url}/moved") and plays(f"{camera.url}/all.m3u8")
    assert wait_for(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_a_counted_digest_is_signed_for_the_real_address():
    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    form = (
        'Digest username="u", realm="a, b", nonce="n", uri="{}", response="{}", qop="auth", cnonce="c", nc=01'
    )
    response = md5(f"{md5('u:a, b:p')}:n:01:c:auth:{md5('PLAY:new')}")
    assert readdress_digest(form.format("old", "0"), "PLAY", "new", "u", "p") == form.format("new", response)
