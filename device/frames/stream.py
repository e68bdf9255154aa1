"""A live camera, read in a thread of its own and reopened for ever."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import av
from av.container import InputContainer

from oddwatch.device.frames.bitstream import described, is_of_another_codec
from oddwatch.device.frames.certificates import Certificates, pin_folder
from oddwatch.device.frames.decoder import decode
from oddwatch.device.frames.packets import UNTIMED, Packet, Tap, open_input, read_packets, video_stream
from oddwatch.device.frames.relay import Relay
from oddwatch.device.frames.v4l2 import current_mode, stop_capture
from oddwatch.device.frames.watchdog import Watchdog
from oddwatch.device.urls import Url
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame

log = logging.getLogger(__name__)

_Video = TypeVar("_Video", Frame, Packet)

ANSWER_S = 40.0
"""How long a source has to answer. go2rtc may take 30 s over one that it has to start."""
_FIRST_PICTURE_S = 120.0
"""Twice the longest gap between keyframes that cameras are known for."""
_QUEUE_FRAMES = 8
_QUEUE_RAW_FRAMES = 32
# Longer than the gap between frames, so that only a silent camera wakes a thread for nothing.
_IDLE_S = 0.5
_MAX_LAG_S = 1.0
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
    ) -> None:
        self.lag_s = 0.0
        """How long the latest frame waited between the decoder and the consumer."""
        self.dropped = 0
        """Frames that were decoded but not handed on, because the consumer was too slow."""
        self.answered_at = math.inf
        """When the source first offered video, by `time.monotonic`."""
        self._source = source
        self._tap = tap
        self._logins = source.logins() if isinstance(source, Url) else []
        self._certificates = Certificates(pins or pin_folder())
        self._give_up_s = give_up_s
        self._stall_s = stall_s
        self._retry_s = retry_s
        self._reopen_s = 2 * stall_s
        self._watchdog = Watchdog()
        self._picture_due_at = math.inf
        # Their packets would hide stalled video from FFmpeg's time-out, so such RTSP needs the relay too.
        self._has_other_tracks = False
        self._decoding = True
        self._items: queue.Queue[tuple[Frame | Packet | Outage | Exception, float]] = queue.Queue(
            _QUEUE_FRAMES
        )
        self._closed = threading.Event()

    @property
    def _answered(self) -> bool:
        return self.answered_at < math.inf

    def play(self, stopped: Callable[[], bool]) -> Generator[Frame | Outage]:
        """Yield frames, and one `Outage` whenever they cease, until `stopped()`. Call it once."""
        return self._receive(Frame, stopped)

    def packets(self, stopped: Callable[[], bool]) -> Generator[Packet | Outage]:
        """In place of `play`: decode nothing, and drop no compressed packet."""
        self._decoding, self._items = False, queue.Queue()
        yield from self._receive(Packet, stopped)
        for _ in range(self._items.qsize()):
            if isinstance(item := self._items.get()[0], Packet):
                yield item

    def _receive(self, kind: type[_Video], stopped: Callable[[], bool]) -> Generator[_Video | Outage]:
        reader = threading.Thread(target=self._read_for_ever, name=f"read {self._source}", daemon=True)
        reader.start()
        give_up_at = time.monotonic() + self._give_up_s
        last_video_at = math.inf
        out = False
        try:
            while not stopped():
                try:
                    item, queued_at = self._items.get(timeout=_IDLE_S)
                except queue.Empty:
                    self._watchdog.check()
                    if time.monotonic() - last_video_at < self._stall_s:
                        continue
                    item = _STALLED
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, kind):
                    if out:
                        log.info("Receiving video from %s.", self._source)
                    out, last_video_at = False, time.monotonic()
                    self.lag_s = last_video_at - queued_at
                    yield item
                    continue
                assert isinstance(item, Outage)
                self._check_address(item, give_up_at)
                # A camera that is reset goes out first, and only then comes back with a new certificate.
                if item.distrust:
                    log.error("%s", item.distrust, extra={"once": True})
                if not out and (self._answered or math.isinf(give_up_at)):
                    log.warning("No video from %s (%s); trying again.", self._source, item.reason)
                    out, last_video_at = True, math.inf
                    yield item
        finally:
            self._closed.set()
            if self._items.full():
                self._items.get()  # Wakes a reader that is waiting for room.
            self._watchdog.cut()
            # A reader that is blocked on silent plain RTSP ends by itself at its time-out.
            reader.join(1.0)

    def _check_address(self, outage: Outage, give_up_at: float) -> None:
        if self._answered or math.isinf(give_up_at):
            return
        if outage.distrust:
            raise InputError(outage.distrust)
        if outage.refused:
            raise InputError(f"{self._source} refused the login: check the user and password.")
        if time.monotonic() >= give_up_at:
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
        self._picture_due_at = time.monotonic() + _FIRST_PICTURE_S if self._decoding else math.inf
        try:
            with closing(read):  # It holds the driver's latest buffer.
                self._put_video(self._while_healthy(read), untimed)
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
                if time.monotonic() > self._picture_due_at:
                    raise _BrokenError("the video cannot be decoded")
                yield packet
                self._watchdog.expect_within(self._reopen_s)
        except IndexError:  # PyAV's answer to a track that was not there at the start.
            raise _BrokenError("the tracks changed") from None

    def _put_video(self, packets: Iterator[Packet], untimed: bool) -> None:
        if self._tap or not self._decoding:
            packets = map(self._tapped, described(packets))
        if self._decoding:
            self._put_frames(decode(packets), untimed)
            return
        for packet in packets:
            # Uncompressed frames would soon fill the memory, and none builds on another.
            if packet.encoding.codec == "rawvideo" and self._items.qsize() >= _QUEUE_RAW_FRAMES:
                log.warning("Recording cannot keep up with %s, so frames are dropped.", self._source)
                self.dropped += 1
            else:
                self._put(packet)

    def _tapped(self, packet: Packet) -> Packet:
        if self._tap:
            self._tap(packet)
        return packet

    def _put_frames(self, frames: Iterator[Frame], untimed: bool) -> None:
        origin = time.monotonic()
        for frame in frames:
            if self._items.empty():
                origin = time.monotonic() - frame.time_s
            # A burst that is ahead of the clock can wait its turn, and only a late frame is dropped.
            # But waiting would falsify the times of arrival of the frames behind this one.
            drop_at = -math.inf if untimed else origin + frame.time_s + _MAX_LAG_S
            self._put(frame._replace(wall_s=time.time()), drop_at)
            self._picture_due_at = time.monotonic() + self._reopen_s

    def _put(self, item: Frame | Packet | Outage | Exception, drop_at: float = math.inf) -> None:
        entry = item, time.monotonic()
        while not self._closed.is_set():
            wait_s = min(drop_at - time.monotonic(), _IDLE_S)
            with suppress(queue.Full):
                self._items.put(entry, timeout=max(wait_s, 0))
                return
            if wait_s <= 0:
                log.warning("Scoring cannot keep up with %s, so frames are dropped.", self._source)
                self.dropped += 1
                return
