"""Frames as colour pictures: scaling, drawing and JPEG. Pillow is loaded only once a picture needs it."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from oddwatch.edge.frames import Bytes, Frame

LONGEST_SIDE = 1280
MAX_JPEG_BYTES = 120_000
"""Below the 128 KB at which some hosted brokers refuse a message."""
RED = 255, 48, 48

_PLANAR = {f"yuv{full}{layout}p" for full in ("", "j") for layout in (420, 422, 440, 444)}
_QUALITIES = 80, 55, 30, 15
# FFmpeg takes all grey pictures for full range.
_FULL_RANGE = np.interp(np.arange(256), (16, 235), (0, 255)).round().astype(np.uint8)


def snapshot_jpeg(frame: Frame, box: Sequence[int] | None) -> bytes:
    """The frame as a JPEG, with `box` (left, top, right, bottom, in the source's pixels) drawn on it."""
    rgb = to_rgb(frame)
    return to_jpeg(rgb if box is None else with_box(rgb, box, frame.luma.shape[::-1]))


def jpeg_with_box(jpeg: bytes, box: Sequence[int], frame_size: Sequence[int]) -> bytes:
    """Like `with_box`, for a JPEG."""
    from PIL import Image

    return to_jpeg(with_box(np.asarray(Image.open(io.BytesIO(jpeg))), box, frame_size))


def to_rgb(frame: Frame, longest_side: int = LONGEST_SIDE) -> Bytes:
    """A new, upright (height, width, 3) picture, shrunk to fit. It is grey if the frame has no colour."""
    if frame.colour:
        return frame.colour.rgb(longest_side)
    grey = _FULL_RANGE[frame.luma] if frame.limited_range else np.ascontiguousarray(frame.luma)
    return PictureColour(av.VideoFrame.from_ndarray(grey, format="gray"), 0).rgb(longest_side)


class PictureColour(NamedTuple):
    """The `Colour` of a decoder's picture, which is turned to be upright."""

    picture: av.VideoFrame
    quarter_turns: int

    def rgb(self, longest_side: int) -> Bytes:
        picture = self.picture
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
        return np.array(np.rot90(converted.to_ndarray(), self.quarter_turns), np.uint8, order="C")

    def chroma(self) -> tuple[Bytes, Bytes] | None:
        picture = self.picture
        if picture.format.name.startswith("gray"):
            return None
        if picture.format.name not in _PLANAR:
            picture = VideoReformatter().reformat(picture, format="yuv420p", threads=1)
        u, v, turns = (
            plane_view(VideoPlane(picture, 1)),
            plane_view(VideoPlane(picture, 2)),
            self.quarter_turns,
        )
        return (np.rot90(u, turns), np.rot90(v, turns)) if turns else (u, v)


def plane_view(plane: VideoPlane) -> Bytes:
    """An 8-bit plane as a view of the decoder's memory."""
    return np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1))


def with_box(rgb: Bytes, box: Sequence[int], frame_size: Sequence[int]) -> Bytes:
    """Outline `box`, given in a frame of (width, height) `frame_size`, from outside so as to hide nothing."""
    from PIL import Image, ImageDraw

    picture = Image.fromarray(rgb)
    line = max(2, max(picture.size) // 320)
    corners = np.reshape(box, (2, 2)) * picture.size / frame_size + [[-line], [line]]
    (left, top), (right, bottom) = np.clip(corners.round(), 0, picture.size).tolist()
    if left < right and top < bottom:
        ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), outline=RED, width=line)
    return np.asarray(picture)


def to_jpeg(rgb: Bytes, max_bytes: int = MAX_JPEG_BYTES) -> bytes:
    """Encode (height, width, 3), giving up quality and then size until it fits in `max_bytes`."""
    from PIL import Image

    for quality in _QUALITIES:
        Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= max_bytes:
            return file.getvalue()
    return to_jpeg(rgb[::2, ::2], max_bytes)
