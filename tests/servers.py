"""Real servers on loopback, and a subscriber and cameras to go with them."""

import base64
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

TOOLS = Path(__file__).parents[1] / ".tools"


def find_tool(name):
    """The program's path. Without it the test skips or, in CI, fails."""
    folders = [str(TOOLS / "bin"), str(TOOLS / "sbin"), os.environ["PATH"], "/usr/sbin"]
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    advice = f"{name} is missing: put it on PATH, or install micromamba and run `make tools`"
    return pytest.fail(advice) if os.environ.get("CI") else pytest.skip(advice)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


class Server:
    """A process that listens on `port`, and can be killed and started again there."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.port = free_port()
        self.command = []
        self.process = None

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        wait_for(self._listening)
        return self

    def _listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return is_open(self.port)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Kill it, and start it again."""
        self.stop()
        return self.start()


class Certificates:
    """A new authority's `ca` file, and `server` and `client` files that each hold a certificate and key."""

    def __init__(self, folder, host="127.0.0.1"):
        import trustme

        authority = trustme.CA()
        self.ca, self.server, self.client = (folder / f"{name}.pem" for name in ("ca", "server", "client"))
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(self.server)
        authority.issue_cert("device.test").private_key_and_cert_chain_pem.write_to_path(self.client)


class Mosquitto(Server):
    """`login` is (user, password), `acl` the text of an access list, and `settings` more lines of conf.

    With `tls` (Certificates), `url` is an encrypted listener, and `port` stays plain for subscribers.
    """

    def __init__(
        self,
        folder,
        login=None,
        acl=None,
        *,
        tls=None,
        client_certificates=False,
        max_packet=None,
        persistence=False,
        max_qos=2,
        settings=(),
    ):
        super().__init__(folder)
        self.login = login
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # Started as root, it would switch to a user that cannot read the folder.
        lines = [f"allow_anonymous {str(not login).lower()}", "user root", "set_tcp_nodelay true", *settings]
        if login:
            subprocess.run([find_tool("mosquitto_passwd"), "-c", "-b", folder / "users", *login], check=True)
            lines.append("password_file users")
        if acl:
            (folder / "acl").write_text(acl)
            lines.append("acl_file acl")
        if max_packet:
            lines.append(f"max_packet_size {max_packet}")
        if persistence:
            lines += ["persistence true", "autosave_on_changes true", "autosave_interval 1"]
            lines.append("max_queued_messages 0")
        if tls:
            self.url = f"mqtts://127.0.0.1:{(port := free_port())}"
            lines += [f"listener {port} 127.0.0.1", f"cafile {tls.ca}", f"certfile {tls.server}"]
            lines += [f"keyfile {tls.server}", f"require_certificate {str(client_certificates).lower()}"]
        # Listeners open in order, and `start` waits for this one.
        (folder / "conf").write_text(
            "\n".join([*lines, f"listener {self.port} 127.0.0.1", f"max_qos {max_qos}", ""])
        )
        self.command = [find_tool("mosquitto"), "-c", "conf"]

    def set_acl(self, acl):
        """Change the access list, keeping connections."""
        (self.folder / "acl").write_text(acl)
        self.process.send_signal(signal.SIGHUP)


class Amqtt(Server):
    """A broker that speaks only MQTT 3.1.1. With `websockets`, `url` is ws:// or, with `tls`, wss://."""

    def __init__(self, folder, *, websockets=False, tls=None):
        super().__init__(folder)
        self.url = f"mqtt://127.0.0.1:{self.port}"
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{self.port}"}}
        self._web_port = free_port() if websockets else self.port
        if websockets:
            self.url = f"{'wss' if tls else 'ws'}://127.0.0.1:{self._web_port}"
            secure = {"ssl": True, "certfile": str(tls.server), "keyfile": str(tls.server)} if tls else {}
            listeners["web"] = {"type": "ws", "bind": f"127.0.0.1:{self._web_port}", **secure}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        (folder / "conf").write_text(json.dumps({"listeners": listeners, "plugins": plugins}))
        self.command = [sys.executable, "-m", "amqtt.scripts.broker_script", "-c", "conf"]

    def _listening(self):
        return super()._listening() and is_open(self._web_port)


class Mediamtx(Server):
    """An RTSP server. Anyone may publish, and `login` is (user, password) for readers."""

    def __init__(self, folder, login=None):
        super().__init__(folder)
        self.url = f"rtsp://127.0.0.1:{self.port}/cam"
        reader = {"user": login[0], "pass": login[1]} if login else {"user": "any"}
        settings = {
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**reader, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self.command = [find_tool("mediamtx"), "mediamtx.yml"]


class RtspCamera:
    """Sends a video without B-frames to an RTSP server at its own rate, over and over, while in a `with`."""

    _pace = 1.0

    def __init__(self, video, url, first_packet=0):
        self._video, self._first_packet = video, first_packet
        self._output = av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"})
        self._done, self.silent = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._send)

    def __enter__(self):
        with av.open(self._video) as source:
            self._stream = self._output.add_stream_from_template(source.streams.video[0])
        self._output.start_encoding()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _send(self):
        index, due_at = itertools.count(), time.monotonic()
        with suppress(av.FFmpegError), self._output:
            while True:
                with av.open(self._video) as source:
                    interval = 1 / source.streams.video[0].average_rate
                    first, self._first_packet = self._first_packet, 0
                    for packet in itertools.islice(source.demux(video=0), first, None):
                        if not packet.size:
                            continue
                        due_at = max(due_at + self._pace * float(interval), time.monotonic() - 0.05)
                        if self._done.wait(due_at - time.monotonic()):
                            return
                        if self.silent.is_set():
                            continue
                        packet.pts = packet.dts = round(next(index) * interval / packet.time_base)
                        packet.stream = self._stream
                        self._output.mux(packet)


class Serving:
    """Makes a socket server serve while in a `with`, and sets `done` at its end."""

    def __enter__(self):
        self.done = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.shutdown()
        self.server_close()


class HttpCamera(Serving, ThreadingHTTPServer):
    """Serves `jpeg` as MJPEG while in a `with`. Each connection falls silent after `frames` frames."""

    def __init__(self, jpeg, login=None, frames=10**9, interval_s=0.02):
        super().__init__(("127.0.0.1", 0), _MjpegHandler)
        self.jpeg, self.frames, self.interval_s = jpeg, frames, interval_s
        self.authorization = login and "Basic " + base64.b64encode(":".join(login).encode()).decode()
        self.address = f"127.0.0.1:{self.server_port}"
        self.served = []


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        if self.headers["Authorization"] != camera.authorization:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        camera.served.append(self.path)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(camera.jpeg)
        with suppress(OSError):
            for _ in range(camera.frames):
                self.wfile.write(head + camera.jpeg + b"\r\n")
                if camera.done.wait(camera.interval_s):
                    return
            camera.done.wait()

    def log_message(self, *_):
        pass


class Subscriber:
    """Collects everything under `topics` while in a `with`, and connects again when the broker restarts.

    `messages` holds paho's, with their `topic`, `payload` and `retain`. A `session` name makes it persistent.
    """

    def __init__(self, port, login=None, *, topics=("oddwatch/#",), session=""):
        self.messages = []
        self._port = port
        self._topics = [(topic, 1) for topic in topics]
        self._client = Client(CallbackAPIVersion.VERSION2, session, clean_session=not session)
        self._client.username_pw_set(*login or [None])
        self._client.reconnect_delay_set(0.02, 0.1)
        self._client.on_message = lambda _client, _data, message: self.messages.append(message)

    def __enter__(self):
        subscribed = threading.Event()
        self._client.on_connect = lambda client, *_: client.subscribe(self._topics)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.connect("127.0.0.1", self._port)
        self._client.loop_start()
        assert subscribed.wait(30)
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def received(self, last_level):
        return [message for message in list(self.messages) if message.topic.endswith(f"/{last_level}")]

    def payloads(self, last_level):
        return [message.payload.decode() for message in self.received(last_level)]

    def retained(self):
        """The payloads, by topic, that the broker was holding when this subscribed."""
        return {message.topic: message.payload for message in list(self.messages) if message.retain}

    def events(self):
        return [json.loads(payload) for payload in self.payloads("events")]
