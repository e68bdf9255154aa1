"""The one path from packets to frames, shared by files, images and live streams."""

import logging
from collections.abc import Iterable, Iterator

import av
import numpy as np
from av.codec.context import Flags
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.device.frames.pictures import PictureColour, plane_view
from oddwatch.device.frames.timeline import Timeline
from oddwatch.edge.frames import Bytes, Frame

log = logging.getLogger(__name__)

MOST_DAMAGED_S = 10.0
"""Damage that lasts longer is no longer marked: a smeared picture shows more than none."""
_MOST_DAMAGED_SHARE = 0.2
"""The same for the share of time, under steady loss."""
_MOST_UNWATCHED_S = MOST_DAMAGED_S * (1 - _MOST_DAMAGED_SHARE)

# Pixel formats whose first plane is 8-bit luma, by the range that they have when they state none.
_LIMITED = {"yuv410p", "yuv411p", "yuv420p", "yuv422p", "yuv440p", "yuv444p", "nv12", "nv16", "nv21"}
_FULL = {"yuvj411p", "yuvj420p", "yuvj422p", "yuvj440p", "yuvj444p", "gray"}


def decode(packets: Iterable[Packet]) -> Iterator[Frame]:
    """Yield every frame of one file or connection."""
    decoder = None
    for packet in packets:
        decoder = decoder or Decoder(packet.encoding)
        yield from decoder.decode(packet)
    if decoder:
        yield from decoder.decode(None)


class Decoder:
    """Turns the packets of one `Encoding` into frames, with times that start at 0 and always rise.

    A packet that cannot be decoded is passed over. After that, or a lost one, frames are `damaged` until the
    next keyframe.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        # Threads delay live frames, and cost more than they save on small pictures.
        encoding.context.thread_count = 1
        if encoding.codec == "hevc":
            # FFmpeg would silently drop every picture that builds on a lost one.
            encoding.context.flags |= Flags.output_corrupt
        self._timeline = Timeline[tuple[av.VideoFrame, bool]](
            encoding.tick_s, encoding.interval_s, encoding.by_arrival
        )
        self._latest_s = -encoding.interval_s
        self._started = False
        self._converter = VideoReformatter()
        self._quarter_turns: int | None = None
        # Pictures can leave the decoder later than their packets enter, so each order has its own flag.
        self._packets_damaged = self._pictures_damaged = False
        self._unwatched_s = 0.0
        """The damaged time that exceeds `_MOST_DAMAGED_SHARE`."""

    def decode(self, packet: Packet | None) -> list[Frame]:
        """The frames that this packet completes. None, at the end, gives those that were held back."""
        if packet:
            self._packets_damaged = (self._packets_damaged or packet.after_loss) and not packet.keyframe
        try:
            pictures = self._encoding.context.decode(packet.data if packet else None)
        except av.FFmpegError:
            self._packets_damaged = True
            pictures = []
        timed = []
        for picture in pictures:
            # H.265 that is joined between keyframes starts with pictures that build on nothing.
            self._started |= not (picture.is_corrupt and self._encoding.codec == "hevc")
            if self._started:
                inherited = self._pictures_damaged and not picture.key_frame
                self._pictures_damaged = self._packets_damaged or picture.is_corrupt or inherited
                ticks = picture.dts if self._encoding.decoding_times_only else picture.pts
                timed += self._timeline.push(ticks, (picture, self._pictures_damaged))
        if packet is None:
            timed += self._timeline.flush()
        return [self._frame(picture, time_s, damaged) for time_s, (picture, damaged) in timed]

    def _frame(self, picture: av.VideoFrame, time_s: float, damaged: bool) -> Frame:
        damaged = self._limit_damage(damaged, time_s - self._latest_s)
        self._latest_s = time_s
        if self._quarter_turns is None:
            self._quarter_turns = round(picture.rotation / 90) % 4
        luma, limited = self._luma(picture)
        if self._quarter_turns:
            luma = np.ascontiguousarray(np.rot90(luma, self._quarter_turns))
        return Frame(luma, time_s, limited, damaged, None, PictureColour(picture, self._quarter_turns))

    def _luma(self, picture: av.VideoFrame) -> tuple[Bytes, bool]:
        """The luma, as a view of the decoder's memory where it can be, and whether its range is limited."""
        name = picture.format.name
        if name in _LIMITED:
            limited = picture.color_range != ColorRange.JPEG
        elif name in _FULL:
            limited = picture.color_range == ColorRange.MPEG
        else:
            picture = self._converter.reformat(picture, format="gray", dst_color_range=ColorRange.JPEG)
            limited = False
        return plane_view(VideoPlane(picture, 0)), limited

    def _limit_damage(self, damaged: bool, interval_s: float) -> bool:
        """Whether to mark a frame as damaged, so that it goes unwatched."""
        before_s = self._unwatched_s
        if not (damaged or before_s):
            return False
        unwatched_s = before_s + min(interval_s, 1.0) * (damaged - _MOST_DAMAGED_SHARE)
        self._unwatched_s = min(max(unwatched_s, 0.0), MOST_DAMAGED_S)
        if before_s <= _MOST_UNWATCHED_S < self._unwatched_s:
            log.warning(
                "The video stays damaged, so it is scored as it is and may raise false events: "
                "check the network, and shorten the camera's keyframe interval.",
                extra={"once": True},
            )
        return damaged and self._unwatched_s <= _MOST_UNWATCHED_S
