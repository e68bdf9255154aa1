"""The drawn street as network cameras on loopback, which play for as long as they are watched."""

import io
import itertools
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import BinaryIO, cast

import av
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

from oddwatch.device.demo.street import Street

HOST = "127.0.0.1"
_OPTIONS = {"crf": "18", "preset": "veryfast", "tune": "zerolatency"}


@contextmanager
def streaming(streets: Mapping[str, Street]) -> Iterator[dict[str, str]]:
    """Yield each street's URL. A street starts again when it ends."""
    stopping = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if (street := streets.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "video/mp2t")
            self.end_headers()
            with suppress(OSError, av.FFmpegError):  # The viewer has left.
                _play(street, cast(BinaryIO, self.wfile), stopping)

        def log_message(self, *_: object) -> None:
            """Requests are no news."""

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.daemon_threads = False
        threading.Thread(target=server.serve_forever, args=(0.2,), name="demo cameras").start()
        try:
            yield {name: f"http://{HOST}:{server.server_port}/{name}" for name in streets}
        finally:
            stopping.set()
            server.shutdown()


def _play(street: Street, connection: BinaryIO, stopping: threading.Event) -> None:
    encoded = io.BytesIO()
    with av.open(encoded, "w", format="mpegts", container_options={"flush_packets": "1"}) as container:
        stream = container.add_stream("libx264", round(street.fps), _OPTIONS)
        assert isinstance(stream, VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height = street.size
        encoder.pix_fmt, encoder.gop_size, encoder.thread_count = "yuv420p", round(street.fps), 1
        due_at = time.monotonic()
        endless = itertools.chain.from_iterable(street.pictures() for _ in itertools.count())
        for index, luma in enumerate(endless):
            # After a pause, as when a laptop's lid was shut, there is nothing to catch up on.
            due_at = max(due_at + 1 / street.fps, time.monotonic() - 1)
            if stopping.wait(due_at - time.monotonic()):
                return
            picture = av.VideoFrame.from_ndarray(luma, format="gray").reformat(
                format="yuv420p", src_color_range=ColorRange.JPEG, dst_color_range=ColorRange.MPEG
            )
            picture.pts = index
            container.mux(stream.encode(picture))
            connection.write(encoded.getvalue())
            encoded.seek(0)
            encoded.truncate()
