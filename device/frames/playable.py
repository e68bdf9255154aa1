"""Clips as every browser plays them: H.264 of the ordinary kind, in MP4.

Run as a program, it converts the clip on standard input to standard output, at the lowest priority. It
imports nothing of oddwatch, so that it starts quickly.
"""

import os
import sys
from contextlib import suppress
from fractions import Fraction
from typing import BinaryIO

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

LONGEST_SIDE = 1280
_TICK_S = Fraction(1, 90_000)
_ENCODER = {"crf": "23", "preset": "superfast", "maxrate": "3M", "bufsize": "3M", "bf": "0"}
_CONTAINER = {"movflags": "empty_moov+delay_moov+default_base_moof", "frag_duration": "1000000"}


def is_playable(clip: BinaryIO) -> bool:
    """Whether the file needs no converting."""
    with suppress(av.FFmpegError, IndexError), av.open(clip, "r") as container:
        video = container.streams.video[0].codec_context
        is_ordinary = video.name == "h264" and video.pix_fmt in ("yuv420p", "yuvj420p")
        return is_ordinary and "mp4" in container.format.name
    return False


def convert(clip: BinaryIO, out: BinaryIO) -> None:
    """Write the clip with its own timing. Pictures that cannot be decoded are left out."""
    with (
        av.open(clip, "r") as source,
        av.open(out, "w", format="mp4", container_options=_CONTAINER) as target,
    ):
        video = source.streams.video[0]
        stream = target.add_stream("libx264", video.guessed_rate or 25, _ENCODER)
        assert isinstance(stream, VideoStream)
        encoder, last_pts = stream.codec_context, -1
        encoder.pix_fmt, encoder.color_range, encoder.time_base = "yuv420p", ColorRange.MPEG, _TICK_S
        video.codec_context.thread_count = encoder.thread_count = 1
        encoder.gop_size = 50
        for packet in source.demux(video):
            try:
                pictures = video.decode(packet)
            except av.FFmpegError:
                continue
            for picture in pictures:
                if last_pts < 0:
                    scale = min(1.0, LONGEST_SIDE / max(picture.width, picture.height))
                    sides = (max(2, int(side * scale) // 2 * 2) for side in (picture.width, picture.height))
                    encoder.width, encoder.height = sides
                    stream.set_display_rotation(picture.rotation)
                last_pts = max(round((picture.time or 0) / _TICK_S), last_pts + 1)
                shown = picture.reformat(
                    encoder.width, encoder.height, "yuv420p", dst_color_range=ColorRange.MPEG, threads=1
                )
                shown.pts, shown.time_base, shown.pict_type = last_pts, _TICK_S, PictureType.NONE
                target.mux(stream.encode(shown))
        if last_pts < 0:
            raise ValueError("it holds no picture")
        target.mux(stream.encode(None))


if __name__ == "__main__":
    os.nice(19)
    convert(sys.stdin.buffer, sys.stdout.buffer)
