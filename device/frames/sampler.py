"""Decodes single packets apart from their stream, to look at a view that is not being decoded."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import av
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext

from oddwatch.device.frames.decoder import FrameMaker
from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.edge.frames import Frame

_AROUND_MIDDLE = 2
"""With B-frames, the largest packet within so many of the middle is taken, since it has the movement."""


class Sample(NamedTuple):
    """A keyframe, and a trace of what happened before it."""

    frame: Frame
    between: Frame | None
    """An earlier packet, decoded without the pictures that it builds on. What moved leaves marks."""
    on_blank: bool
    """Whether those are on a blank picture, as in H.265, and not on the keyframe's."""


class Sampler:
    """Has a decoder of its own, so that the stream's can go on from where it stopped."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._make = encoding, FrameMaker()

    @cached_property
    def _context(self) -> VideoCodecContext:
        own = self._encoding.context
        context = av.CodecContext.create(own.codec, "r")
        assert isinstance(context, VideoCodecContext)
        context.extradata = own.extradata or self._encoding.template.codec_context.extradata
        context.thread_count = 1
        context.flags |= Flags.output_corrupt
        return context

    def sample(self, keyframe: Packet, before: Sequence[Packet]) -> Sample | None:
        """Decode a keyframe, and the middle one of the packets `before` it. None if that fails."""
        middle, on_blank = self._middle(before), self._encoding.codec == "hevc"
        try:
            if middle is None:
                pictures = self._decode(keyframe)
            elif on_blank:
                pictures = self._decode(keyframe) + self._decode(middle)
            else:
                pictures = self._decode(keyframe, middle)
        except av.FFmpegError:
            return None
        pictures.sort(key=lambda picture: not picture.key_frame)
        if len(pictures) != 1 + (middle is not None) or pictures[0].is_corrupt:
            return None
        frame, *between = (self._make(picture, self._encoding.quarter_turns) for picture in pictures)
        return Sample(frame, between[0] if between else None, on_blank)

    def _middle(self, packets: Sequence[Packet]) -> Packet | None:
        at, reach = len(packets) // 2, _AROUND_MIDDLE * self._encoding.context.has_b_frames
        around = [packet for packet in packets[max(at - reach, 0) : at + reach + 1] if not packet.keyframe]
        return max(around, key=lambda packet: packet.data.size, default=None)

    def _decode(self, *packets: Packet) -> list[av.VideoFrame]:
        context = self._context
        try:
            return [
                picture
                for data in (*(each.data for each in packets), None)
                for picture in context.decode(data)
            ]
        finally:
            context.flush_buffers()
