"""The one path from packets to frames, shared by files, images and live streams."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import av
import numpy as np
from av.codec.context import Flags
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.device.frames.pictures import PictureColour, plane_view
from oddwatch.device.frames.timeline import Timeline
from oddwatch.edge.frames import Bytes, Frame, Sleep

log = logging.getLogger(__name__)

MOST_DAMAGED_S = 10.0
"""Damage that lasts longer is no longer marked: a smeared picture shows more than none."""
_MOST_DAMAGED_SHARE = 0.2
"""The same for the share of time, under steady loss."""
_MOST_UNWATCHED_S = MOST_DAMAGED_S * (1 - _MOST_DAMAGED_SHARE)
_MOST_SORTED_S = 5.0
"""Stamps of skipped packets that lie further apart are wrong, and give no order."""

# Pixel formats whose first plane is 8-bit luma, by the range that they have when they state none.
_LIMITED = {"yuv410p", "yuv411p", "yuv420p", "yuv422p", "yuv440p", "yuv444p", "nv12", "nv16", "nv21"}
_FULL = {"yuvj411p", "yuvj420p", "yuvj422p", "yuvj440p", "yuvj444p", "gray"}


class FrameMaker:
    """Turns a decoder's pictures into upright frames, as yet without times."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame, quarter_turns: int) -> Frame:
        luma, limited = self._luma(picture)
        if quarter_turns:
            luma = np.ascontiguousarray(np.rot90(luma, quarter_turns))
        return Frame(luma, 0.0, limited, False, None, PictureColour(picture, quarter_turns))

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


class _Untimed(NamedTuple):
    frame: Frame
    damaged: bool
    still: bool


class Decoder:
    """Turns the packets of one `Encoding` into frames, with times that start at 0 and always rise.

    A packet that cannot be decoded is passed over. After that, or a lost one, frames are `damaged` until the
    next keyframe. All of them carry `sleep`.
    """

    def __init__(self, encoding: Encoding, sleep: Sleep | None = None) -> None:
        self._encoding, self._sleep = encoding, sleep
        self.latest: Frame | None = None
        """The last frame that was decoded, unless there has been damage since a keyframe."""
        self.has_skipped = False
        """Whether it has forgotten its pictures, so that it needs a keyframe."""
        # Threads delay live frames, and cost more than they save on small pictures.
        encoding.context.thread_count = 1
        if encoding.codec == "hevc":
            # FFmpeg would silently drop every picture that builds on a lost one.
            encoding.context.flags |= Flags.output_corrupt
        self._timeline = Timeline[_Untimed](encoding.tick_s, encoding.interval_s, encoding.by_arrival)
        self._latest_s = -encoding.interval_s
        self._wall_s: float | None = None
        self._started, self._make = False, FrameMaker()
        # Pictures can leave the decoder later than their packets enter, so each order has its own flag.
        self._packets_damaged = self._pictures_damaged = False
        self._unwatched_s = 0.0
        """The damaged time that exceeds `_MOST_DAMAGED_SHARE`."""

    def decode(self, packet: Packet | None) -> list[Frame]:
        """The frames that this packet completes. None, at the end, gives those that were held back."""
        if packet:
            self._packets_damaged = (self._packets_damaged or packet.after_loss) and not packet.keyframe
            self._wall_s, self.has_skipped = packet.wall_s, False
        timed = []
        for ticks, untimed in self._pictures(packet):
            timed += self._timeline.push(ticks, untimed)
        if packet is None:
            timed += self._timeline.flush()
        frames = [self._frame(time_s, untimed) for time_s, untimed in timed]
        if self._packets_damaged or self._pictures_damaged:
            self.latest = None
        elif frames:
            self.latest = frames[-1]
        return frames

    def can_skip(self, packets: Sequence[Packet]) -> bool:
        """Whether it is known, without decoding them, in which order these packets would be shown."""
        encoding = self._encoding
        if not encoding.context.has_b_frames:
            return True
        stamps = [packet.data.pts for packet in packets if packet.data.pts is not None]
        if encoding.decoding_times_only or len(stamps) < len(packets):
            return False
        return (max(stamps) - min(stamps)) * encoding.tick_s < _MOST_SORTED_S

    def skip(self, packets: Sequence[Packet], stand_in: Frame) -> Iterator[Frame]:
        """Yield `still` frames with the picture of `stand_in` in place of these packets' own.

        The next packet to be decoded must be a keyframe.
        """
        encoding, untimed = self._encoding, _Untimed(stand_in, False, True)
        stamped = [] if self.has_skipped else self._pictures(None)
        if not self.has_skipped:
            encoding.context.flush_buffers()
        self.has_skipped, self.latest = True, None
        walls_s = [self._wall_s] * len(stamped) + [packet.wall_s for packet in packets]
        if encoding.decoding_times_only:
            stamped += [(packet.data.dts, untimed) for packet in packets]
        else:
            stamped += [(packet.data.pts, untimed) for packet in packets]
        if encoding.context.has_b_frames:
            stamped.sort(key=lambda pair: pair[0] or 0)
        for self._wall_s, (ticks, item) in zip(walls_s, stamped, strict=True):
            for time_s, timed in self._timeline.push(ticks, item):
                yield self._frame(time_s, timed)

    def _pictures(self, packet: Packet | None) -> list[tuple[int | None, _Untimed]]:
        """What leaves the decoder when this packet enters, each with its stamp."""
        encoding, stamped = self._encoding, []
        try:
            pictures = encoding.context.decode(packet.data if packet else None)
        except av.FFmpegError:
            self._packets_damaged = True
            return []
        for picture in pictures:
            if not self._started:
                # H.265 that is joined between keyframes starts with pictures that build on nothing.
                if picture.is_corrupt and encoding.codec == "hevc":
                    continue
                self._started, encoding.quarter_turns = True, round(picture.rotation / 90) % 4
            inherited = self._pictures_damaged and not picture.key_frame
            self._pictures_damaged = self._packets_damaged or picture.is_corrupt or inherited
            untimed = _Untimed(self._make(picture, encoding.quarter_turns), self._pictures_damaged, False)
            stamped.append((picture.dts if encoding.decoding_times_only else picture.pts, untimed))
        return stamped

    def _frame(self, time_s: float, untimed: _Untimed) -> Frame:
        frame, damaged, still = untimed
        if damaged or self._unwatched_s:
            damaged = self._limit_damage(damaged, time_s - self._latest_s)
        self._latest_s = time_s
        return Frame(
            frame.luma, time_s, frame.limited_range, damaged, self._wall_s, frame.colour, still, self._sleep
        )

    def _limit_damage(self, damaged: bool, interval_s: float) -> bool:
        """Whether to mark a frame as damaged, so that it goes unwatched."""
        before_s = self._unwatched_s
        unwatched_s = before_s + min(interval_s, 1.0) * (damaged - _MOST_DAMAGED_SHARE)
        self._unwatched_s = min(max(unwatched_s, 0.0), MOST_DAMAGED_S)
        if before_s <= _MOST_UNWATCHED_S < self._unwatched_s:
            log.warning(
                "The video stays damaged, so it is scored as it is and may raise false events: "
                "check the network, and shorten the camera's keyframe interval.",
                extra={"once": True},
            )
        return damaged and self._unwatched_s <= _MOST_UNWATCHED_S
