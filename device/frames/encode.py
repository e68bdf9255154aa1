"""Writing grey frames as video."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

from oddwatch.edge.frames import Bytes

_H264_OPTIONS = {"crf": "18", "preset": "veryfast"}


def write_video(
    path: Path,
    frames: Iterable[Bytes],
    fps: float,
    *,
    codec: str = "libx264",
    pixel_format: str = "yuv420p",
    keyframe_interval_s: float = 2.0,
    options: Mapping[str, str] | None = None,
    container_options: Mapping[str, str] | None = None,
) -> None:
    """Encode full-range (height, width) uint8 frames. The container follows from the path's suffix.

    `options` go to the encoder. The default pixel format needs an even width and height.
    """
    settings = {**(_H264_OPTIONS if codec == "libx264" else {}), **(options or {})}
    full_range = pixel_format.startswith(("yuvj", "gray", "rgb", "bgr"))
    color_range = ColorRange.JPEG if full_range else ColorRange.MPEG
    with av.open(f"file:{path}", "w", container_options=dict(container_options or {})) as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), settings)
        assert isinstance(stream, VideoStream)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.color_range = pixel_format, color_range
        encoder.gop_size = max(1, round(keyframe_interval_s * fps))
        # The output then does not depend on the number of cores.
        encoder.thread_count = 1
        for index, luma in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = luma.shape
            picture = av.VideoFrame.from_ndarray(luma, format="gray").reformat(
                format=pixel_format, src_color_range=ColorRange.JPEG, dst_color_range=color_range
            )
            picture.pts = index
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
