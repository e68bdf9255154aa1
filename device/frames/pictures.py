"""Frames as colour pictures: scaling, drawing and JPEG."""

from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from oddwatch.device.frames.video import Decoded
from oddwatch.edge.frames import Bytes, Frame

LONGEST_SIDE = 1280
MAX_JPEG_BYTES = 120_000
"""Below the 128 KB at which some hosted brokers refuse a message."""
RED = 255, 48, 48

_QUANTISERS = 4, 8, 16, 31
# FFmpeg takes all grey pictures for full range.
_FULL_RANGE = np.interp(np.arange(256), (16, 235), (0, 255)).round().astype(np.uint8)


def snapshot_jpeg(frame: Frame, box: Sequence[int] | None) -> bytes:
    """The frame as a JPEG, with `box` (left, top, right, bottom, in the source's pixels) drawn on it."""
    rgb = to_rgb(frame)
    if box is not None:
        draw_box(rgb, box, frame.luma.shape[::-1])
    return to_jpeg(rgb)


def to_rgb(frame: Frame, longest_side: int = LONGEST_SIDE) -> Bytes:
    """A new, upright (height, width, 3) picture, shrunk to fit. It is grey unless the frame was decoded."""
    if isinstance(frame, Decoded):
        picture, turns = frame.picture, frame.quarter_turns
    else:
        grey = _FULL_RANGE[frame.luma] if frame.limited_range else np.ascontiguousarray(frame.luma)
        picture, turns = av.VideoFrame.from_ndarray(grey, format="gray"), 0
    scale = min(1.0, longest_side / max(picture.width, picture.height))
    # The picture's own reformatter would be shared between threads.
    converted = VideoReformatter().reformat(
        picture,
        max(1, round(picture.width * scale)),
        max(1, round(picture.height * scale)),
        "rgb24",
        interpolation="AREA",
        src_color_range=ColorRange(picture.color_range),
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    return np.array(np.rot90(converted.to_ndarray(), turns), np.uint8, order="C")


def draw_box(
    rgb: Bytes, box: Sequence[int], frame_size: Sequence[int], colour: tuple[int, int, int] = RED
) -> None:
    """Outline `box`, given in a frame of (width, height) `frame_size`, from outside so as to hide nothing."""
    size = np.array(rgb.shape[1::-1])
    line = max(2, int(size.max()) // 320)
    corners = np.reshape(box, (2, 2)) * size / frame_size + [[-line], [line]]
    (left, top), (right, bottom) = np.clip(corners.round(), 0, size).astype(int)
    inside = rgb[top:bottom, left:right]
    inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = colour


def to_jpeg(rgb: Bytes, max_bytes: int = MAX_JPEG_BYTES) -> bytes:
    """Encode (height, width, 3), giving up quality and then size until it fits in `max_bytes`."""
    picture = VideoReformatter().reformat(
        av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24"),
        format="yuvj420p",
        dst_colorspace=Colorspace.ITU601,
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    for quantiser in _QUANTISERS:
        encoder = av.CodecContext.create("mjpeg", "w")
        encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, "yuvj420p"
        encoder.time_base, encoder.thread_count = Fraction(1), 1
        encoder.qmin = encoder.qmax = quantiser
        jpeg = bytes(encoder.encode(picture)[0])
        if len(jpeg) <= max_bytes:
            return jpeg
    return to_jpeg(rgb[::2, ::2], max_bytes)
