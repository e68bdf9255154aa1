"""Cameras that are slow to answer, describe themselves badly, or change their minds."""

import io
import re
import socket
import socketserver
import threading
from contextlib import suppress

import av
import numpy as np

from tests.servers import Serving

PICTURES = np.random.default_rng(0).integers(0, 256, (60, 96, 128), np.uint8)
# Noise is large enough to use up FFmpeg's probe before a keyframe comes, but must not be taken for a cut.
ENCODERS = {
    "h264": ("libx264", {"x264-params": "scenecut=0"}),
    "hevc": ("libx265", {"x265-params": "log-level=0:open-gop=0:scenecut=0:pools=none"}),
    "mpeg4": ("mpeg4", {}),
}


def transport_stream(codec, *, video_pid=256):
    """Three seconds of MPEG-TS with a keyframe each second, and sound. Without a codec, the sound alone."""
    file = io.BytesIO()
    with av.open(file, "w", "mpegts", container_options={"mpegts_start_pid": str(video_pid)}) as output:
        encoder, options = ENCODERS[codec or "h264"]
        video = output.add_stream(encoder, 20, {"g": "20", "bf": "0", **options})
        video.codec_context.width, video.codec_context.height = 128, 96
        audio = output.add_stream("mp2", 48000, layout="mono")
        for index, luma in enumerate(PICTURES):
            if codec:
                picture = av.VideoFrame.from_ndarray(luma, format="gray")
                picture.pts = index
                output.mux(video.encode(picture))
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 2400), np.int16), "s16", "mono")
            sound.sample_rate, sound.pts = 48000, 2400 * index
            output.mux(audio.encode(sound))
        if codec:
            output.mux(video.encode(None))
    return file.getvalue()


class _Camera(Serving, socketserver.ThreadingTCPServer):
    def __init__(self, delay_s):
        super().__init__(("127.0.0.1", 0), None)
        self.address, self.delay_s = f"127.0.0.1:{self.server_address[1]}", delay_s
        self.connections = 0

    def finish_request(self, client, _):
        self.connections += 1
        with suppress(OSError):
            self.talk(client)


class TsCamera(_Camera):
    """Sends `first` to its first HTTP client, and then `rest` over and over. Later ones get `later`."""

    def __init__(self, first, rest, later=None, delay_s=0):
        super().__init__(delay_s)
        self.url = f"http://{self.address}/"
        self._first, self._rest, self._later = first, rest, later or rest

    def talk(self, client):
        data, rest = (self._first, self._rest) if self.connections == 1 else (self._later, self._later)
        client.recv(4096)
        self.done.wait(self.delay_s)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            for at in range(0, len(data), 1880):
                client.sendall(data[at : at + 1880])
                if self.done.wait(0.003):
                    return
            data = rest


class RtspProxy(_Camera):
    """Stands before an RTSP server. It holds back the description, and hides the parameter sets in it."""

    def __init__(self, port, delay_s=0):
        super().__init__(delay_s)
        self.url, self._port = f"rtsp://{self.address}/cam", port

    def talk(self, client):
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            requests = threading.Thread(target=self._forward, args=(client, server))
            requests.start()
            try:
                while data := server.recv(1 << 16):
                    if b"application/sdp" in data:
                        self.done.wait(self.delay_s)
                        data = re.sub(rb"sprop-(?=parameter|[vsp]ps)", b"other-", data)
                    client.sendall(data)
            finally:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
                requests.join()

    def _forward(self, client, server):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                server.sendall(data)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
