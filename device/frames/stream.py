"""A live camera, read in a thread of its own and reopened for ever."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from oddwatch.device.frames.bitstream import described, is_of_another_codec
from oddwatch.device.frames.certificates import Certificates, pin_folder
from oddwatch.device.frames.live_decoder import LiveDecoder
from oddwatch.device.frames.packets import UNTIMED, Packet, Tap, open_input, read_packets, video_stream
from oddwatch.device.frames.relay import Relay
from oddwatch.device.frames.v4l2 import current_mode, stop_capture
from oddwatch.device.frames.watchdog import Watchdog
from oddwatch.device.urls import Url
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame

log = logging.getLogger(__name__)

ANSWER_S = 40.0
"""How long a source has to answer. go2rtc may take 30 s over one that it has to start."""
_QUEUE_PACKETS = 64
_QUEUE_RAW_FRAMES, _QUEUE_RAW_FRAMES_TO_RECORD = 8, 32
# Longer than the gap between frames, so that only a silent camera wakes a thread for nothing.
_IDLE_S = 0.5
_MAX_RETRY_S = 5.0
# FFmpeg would otherwise study a stream for seconds.
_QUICK_START = {"probesize": "32768", "analyzeduration": "100000"}
# Neither list has TLS, which is the relay's job. Audio is declined, as it would hide stalled video.
_RTSP = {
    **_QUICK_START,
    "protocol_whitelist": "rtsp,tcp",
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
}
# A proxy that is no URL overrides the environment's, and is not used. An empty one would not reach HLS.
_HTTP = {**_QUICK_START, "protocol_whitelist": "http,tcp,crypto,data", "http_proxy": "none"}
_REFUSED = (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError)


class Outage(NamedTuple):
    """Video has stopped. Stream time may start again after it."""

    reason: str
    refused: bool = False
    """The camera turned down the login."""
    distrust: str | None = None
    """Why the camera was not sent its password, and the remedy."""


_STALLED = Outage("the stream stalled")


class _BrokenError(Exception):
    """Packets still come, but only a new connection can make pictures of them."""


class LiveStream:
    """An RTSP or HTTP URL, or the path of a V4L2 device.

    A source that gives no video for `stall_s` is out, and is reopened within twice that. Attempts start
    `retry_s` apart. One that has never answered, and fails an attempt after `give_up_s`, is taken to be
    wrongly addressed, and raises InputError.
    `pins` is the folder of pinned certificates, by default `pin_folder()`.
    """

    def __init__(
        self,
        source: Url | Path,
        *,
        give_up_s: float = math.inf,
        stall_s: float = 5.0,
        retry_s: float = 0.5,
        tap: Tap | None = None,
        pins: Path | None = None,
        decode_all: bool = False,
    ) -> None:
        self._decoder = LiveDecoder(str(source), 2 * stall_s, decode_all)
        self.answered_at = math.inf
        """When the source first offered video, by `time.monotonic`."""
        self._source = source
        self._tap = tap
        self._logins = source.logins() if isinstance(source, Url) else []
        self._certificates = Certificates(pins or pin_folder())
        self._give_up_s, self._give_up_at = give_up_s, math.inf
        self._is_out, self._video_at = False, math.inf
        self._stall_s = stall_s
        self._retry_s = retry_s
        self._reopen_s = 2 * stall_s
        self._watchdog = Watchdog()
        # Their packets would hide stalled video from FFmpeg's time-out, so such RTSP needs the relay too.
        self._has_other_tracks = False
        self._decoding = True
        self._items: queue.Queue[tuple[Packet | Outage | Exception, float]] = queue.Queue(_QUEUE_PACKETS)
        self._closed = threading.Event()

    @property
    def _answered(self) -> bool:
        return self.answered_at < math.inf

    @property
    def lag_s(self) -> float:
        """How long the packet that completed the latest frame waited for the consumer."""
        return self._decoder.lag_s

    @property
    def dropped(self) -> int:
        """Frames that were not handed on, because the consumer was too slow."""
        return self._decoder.dropped

    def play(self, stopped: Callable[[], bool]) -> Generator[Frame | Outage]:
        """Yield frames, and one `Outage` whenever they cease, until `stopped()`. Call it once.

        They are decoded in the caller's thread.
        """
        decoder = self._decoder
        frames: Iterable[Frame]
        with closing(self._receive(stopped)) as items:
            for item, queued_at in items:
                if isinstance(item, Packet):
                    frames = decoder.take(item, queued_at, self._items.empty())
                else:
                    frames = decoder.finish() if item else decoder.wake_if_silent()
                for frame in frames:
                    self._note_video()
                    yield frame
                if item and decoder.is_napping:
                    self._video_at = time.monotonic()
                elif outage := self._news(item, queued_at):
                    yield outage
        yield from decoder.wake()

    def packets(self, stopped: Callable[[], bool]) -> Generator[Packet | Outage]:
        """In place of `play`: decode nothing, and drop no compressed packet."""
        self._decoding, self._items = False, queue.Queue()
        with closing(self._receive(stopped)) as items:
            for item, queued_at in items:
                if isinstance(item, Packet):
                    self._note_video()
                    yield item
                elif outage := self._news(item, queued_at):
                    yield outage
        for _ in range(self._items.qsize()):
            if isinstance(left := self._items.get()[0], Packet):
                yield left

    def _receive(self, stopped: Callable[[], bool]) -> Generator[tuple[Packet | Outage | None, float]]:
        """Yield what the reader has queued, and when. None says that it has been silent for a while."""
        reader = threading.Thread(target=self._read_for_ever, name=f"read {self._source}", daemon=True)
        reader.start()
        self._give_up_at = time.monotonic() + self._give_up_s
        try:
            while not stopped():
                try:
                    item, queued_at = self._items.get(timeout=_IDLE_S)
                except queue.Empty:
                    self._watchdog.check()
                    yield None, time.monotonic()
                    continue
                if isinstance(item, Exception):
                    raise item
                yield item, queued_at
        finally:
            self._closed.set()
            if self._items.full():
                self._items.get()  # Wakes a reader that is waiting for room.
            self._watchdog.cut()
            # A reader that is blocked on silent plain RTSP ends by itself at its time-out.
            reader.join(1.0)

    def _note_video(self) -> None:
        if self._is_out:
            log.info("Receiving video from %s.", self._source)
        self._is_out, self._video_at = False, time.monotonic()

    def _news(self, item: Packet | Outage | None, queued_at: float) -> Outage | None:
        """The outage that the consumer should hear of after this item, if any."""
        if not isinstance(item, Outage):
            if queued_at - self._video_at < self._stall_s:
                return None
            item = _STALLED
        self._check_address(item)
        # A camera that is reset goes out first, and only then comes back with a new certificate.
        if item.distrust:
            log.error("%s", item.distrust, extra={"once": True})
        if self._is_out or not (self._answered or math.isinf(self._give_up_s)):
            return None
        log.warning("No video from %s (%s); trying again.", self._source, item.reason)
        self._is_out, self._video_at = True, math.inf
        return item

    def _check_address(self, outage: Outage) -> None:
        if self._answered or math.isinf(self._give_up_s):
            return
        if outage.distrust:
            raise InputError(outage.distrust)
        if outage.refused:
            raise InputError(f"{self._source} refused the login: check the user and password.")
        if time.monotonic() >= self._give_up_at:
            advice = "check the address, and that the camera is on."
            if isinstance(self._source, Path):
                advice = "check that it is plugged in and free. A Pi camera module needs an RTSP server."
            raise InputError(f"Cannot get video from {self._source} ({outage.reason}): {advice}")

    def _read_for_ever(self) -> None:
        retry_s = self._retry_s
        try:
            while not self._closed.is_set():
                opened_at = time.monotonic()
                self._put(self._read_connection())
                if time.monotonic() - opened_at > _MAX_RETRY_S:
                    retry_s = self._retry_s
                self._closed.wait(retry_s)
                retry_s = min(2 * retry_s, 10 * self._retry_s)
        except Exception as error:  # Raised again by the consumer, which would otherwise wait for ever.
            self._put(error)

    def _read_connection(self) -> Outage:
        if isinstance(self._source, Path):
            return self._read_device(self._source)
        outage = self._read_camera(self._source)
        if outage.refused and len(self._logins) > 1:
            # The login that works stays first: cameras lock an account that keeps failing.
            self._logins.reverse()
            return self._read_camera(self._source)
        return outage

    def _read_device(self, device: Path) -> Outage:
        try:
            mode = current_mode(device)
        except InputError as error:
            return Outage(str(error))
        except OSError as error:
            return Outage(str(error.strerror))
        with self._watchdog.guarding(partial(stop_capture, device)):
            self._watchdog.expect_within(self._reopen_s)  # Opening waits for a frame too.
            return self._read_input(str(device), mode, form="v4l2")

    def _read_camera(self, camera: Url) -> Outage:
        if camera.scheme == "rtsp" and not camera.password_fields() and not self._has_other_tracks:
            # There is no certificate to check, and FFmpeg itself keeps the login from other hosts.
            outage = self._read_input(camera.with_login(self._logins[0]), _RTSP)
            if not self._has_other_tracks:
                return outage
        options = _RTSP if camera.scheme.startswith("rtsp") else _HTTP
        with (
            Relay(camera, self._logins[0], self._certificates, self._stall_s) as relay,
            self._watchdog.guarding(relay.cut),
        ):
            outage = self._read_input(relay.url, {**options, "user_agent": relay.user_agent})
            if relay.refusal:
                return Outage("the connection is not trusted", distrust=str(relay.refusal))
            return Outage(relay.failure) if relay.failure else outage

    def _read_input(self, target: str, options: dict[str, str], form: str | None = None) -> Outage:
        if self._closed.is_set():
            return Outage("stopped")
        timeouts_s = ANSWER_S, self._stall_s  # To open, and to read.
        try:
            container = open_input(target, options, form=form, timeout_s=timeouts_s)
        except av.FFmpegError as error:
            return self._outage(error)
        # An error's traceback can hold a buffer of a USB camera's driver, so it must not outlive the device.
        with container:
            try:
                return self._read_video(container)
            except av.FFmpegError as error:
                return self._outage(error)

    def _outage(self, error: av.FFmpegError) -> Outage:
        if self._watchdog.has_cut:
            return _STALLED
        if isinstance(error, _REFUSED):
            return Outage("the login was refused", refused=True)
        if isinstance(error, av.error.ExitError):
            return Outage("timed out")
        if isinstance(error, av.error.InvalidDataError):
            return Outage("no answer, or one that is not video")
        return Outage(str(error.strerror))

    def _read_video(self, container: InputContainer) -> Outage:
        stream = video_stream(container)
        if stream is None:
            return Outage("the stream holds no video")
        if len(container.streams) > 1 and not self._watchdog.is_guarding:
            self._has_other_tracks = True
            return Outage("the stream has other tracks")
        self.answered_at = min(self.answered_at, time.monotonic())
        untimed = container.format.name in UNTIMED
        is_device = isinstance(self._source, Path)
        read = read_packets(container, stream, by_arrival=untimed, copy=is_device, live=True)
        try:
            with closing(read):  # It holds the driver's latest buffer.
                self._put_video(self._while_healthy(read))
        except _BrokenError as error:
            return Outage(str(error))
        return _STALLED if self._watchdog.has_cut else Outage("the stream ended")

    def _while_healthy(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        self._watchdog.expect_within(self._reopen_s)
        # RTSP and V4L2 fix the codec for as long as a connection lasts.
        may_change = isinstance(self._source, Url) and self._source.scheme.startswith("http")
        try:
            for packet in packets:
                if self._closed.is_set():
                    return
                if may_change and is_of_another_codec(packet):
                    raise _BrokenError("the codec changed")
                if packet.encoding is self._decoder.hopeless:
                    raise _BrokenError("the video cannot be decoded")
                yield packet
                self._watchdog.expect_within(self._reopen_s)
        except IndexError:  # PyAV's answer to a track that was not there at the start.
            raise _BrokenError("the tracks changed") from None

    def _put_video(self, packets: Iterator[Packet]) -> None:
        most_raw = _QUEUE_RAW_FRAMES if self._decoding else _QUEUE_RAW_FRAMES_TO_RECORD
        for packet in described(packets) if self._tap or not self._decoding else packets:
            if self._tap:
                self._tap(packet)
            # Uncompressed frames would soon fill the memory, and none builds on another.
            if packet.encoding.codec == "rawvideo" and self._items.qsize() >= most_raw:
                self._decoder.drop("Scoring" if self._decoding else "Recording")
            else:
                self._put(packet)

    def _put(self, item: Packet | Outage | Exception) -> None:
        entry = item, time.monotonic()
        while not self._closed.is_set():
            try:
                return self._items.put(entry, timeout=_IDLE_S)
            except queue.Full:
                continue
