"""Writing scanned footage as one video, with boxes, scores and reasons drawn on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image, ImageDraw, ImageFont

from oddwatch.device.batch.pieces import ScannedFrame
from oddwatch.device.frames.packets import open_file
from oddwatch.device.frames.pictures import RED, to_rgb
from oddwatch.device.frames.video_file import ANNOTATED
from oddwatch.edge.errors import InputError
from oddwatch.edge.results import Event
from oddwatch.export.atomic import replacing
from oddwatch.export.report.page import clock, date_and_time

_LEAST_SIDE = 640
"""A smaller picture is enlarged, to make room for the text."""
_TICK_S = Fraction(1, 90_000)
_GREY, _CYAN = (32, 36, 43), (39, 224, 255)


@contextmanager
def annotating(path: Path) -> Iterator[Callable[[ScannedFrame], None]]:
    """Yield a function that takes each frame of a scan. The file appears once it is whole."""
    if path.suffix.lower() != ".mp4":
        raise InputError(f"--annotate writes MP4, which {path} is not; give a name that ends in .mp4")
    # `--annotate *.mp4`, with the name forgotten, must not replace a recording.
    if path.is_file() and path.stat().st_size and not _is_annotated(path):
        raise InputError(f"{path} exists and was not made by --annotate; give another name")
    with replacing(path, private=True) as file, av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = ANNOTATED
        video = _AnnotatedVideo(container)
        yield video.add
        video.finish()


def _is_annotated(path: Path) -> bool:
    try:
        with open_file(path) as container:
            return container.metadata.get("comment") == ANNOTATED
    except av.FFmpegError:
        return False


class _AnnotatedVideo:
    """Keeps each frame's own time, with clips end to end. Every frame gets the first one's size."""

    def __init__(self, container: OutputContainer) -> None:
        self._container = container
        self._stream = container.add_stream("libx264", options={"crf": "23", "preset": "veryfast", "bf": "0"})
        self._encoder = codec = self._stream.codec_context
        codec.time_base, codec.color_range, codec.colorspace = _TICK_S, ColorRange.MPEG, Colorspace.ITU601
        self._font: ImageFont.FreeTypeFont | ImageFont.ImageFont | None = None
        self._start, self._pts, self._interval = 0, -1, 1
        self._analysed_s = 0.0

    def add(self, scanned: ScannedFrame) -> None:
        picture, encoder = Image.fromarray(to_rgb(scanned.frame)), self._encoder
        if self._font is None:
            scale = max(1, _LEAST_SIDE / max(picture.size))
            encoder.width, encoder.height = (2 * round(side * scale / 2) for side in picture.size)
            self._font = ImageFont.load_default(max(encoder.width, encoder.height) // 45)
        picture = picture.resize((encoder.width, encoder.height), Image.Resampling.BILINEAR)
        self._draw(ImageDraw.Draw(picture), scanned)

        if scanned.number == 0:
            self._start = self._pts + self._interval
        pts = max(self._start + round((scanned.frame.time_s - scanned.offset_s) / _TICK_S), self._pts + 1)
        self._pts, self._interval = pts, pts - self._pts
        frame = av.VideoFrame.from_image(picture).reformat(
            format="yuv420p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
        )
        frame.pts, frame.time_base = pts, _TICK_S
        self._encode(frame)

    def finish(self) -> None:
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._interval  # It counts only for the last frame.
            self._container.mux(packet)

    def _draw(self, pen: ImageDraw.ImageDraw, scanned: ScannedFrame) -> None:
        result = scanned.result
        state = result.health if result.score is None else f"score {result.score:.2f}"
        text = f"{state}  |  {scanned.name}  |  {clock(scanned.frame.time_s - scanned.offset_s)}"
        self._label(pen, text, 0, self._encoder.height, RED if scanned.incidents else _GREY)
        if scanned.frame.wall_s is not None:
            self._label(pen, date_and_time(scanned.frame.wall_s), self._encoder.width, 0, _GREY)
        if result.analysed:
            self._analysed_s = scanned.frame.time_s
        for event in scanned.incidents:
            # In a lull the box would stay behind where the thing last was.
            if event.time == self._analysed_s:
                self._draw_event(pen, event)

    def _draw_event(self, pen: ImageDraw.ImageDraw, event: Event) -> None:
        across, down = self._encoder.width / event.frame_size[0], self._encoder.height / event.frame_size[1]
        line = max(2, self._encoder.width // 320)
        if event.path:
            pen.line([(x * across, y * down) for x, y in event.path], _CYAN, line)
        left, top, right, bottom = event.box
        pen.rectangle((left * across, top * down, right * across, bottom * down), outline=RED, width=line)
        action = f" ({event.action})" if event.action else ""
        self._label(pen, f"{event.score:.1f}  {event.reason}{action}", left * across, top * down, RED)

    def _label(
        self, pen: ImageDraw.ImageDraw, text: str, left: float, bottom: float, colour: tuple[int, int, int]
    ) -> None:
        """Write on a plate, which is moved as far as it takes to stay in the picture."""
        text = "".join(letter if letter.isprintable() else "?" for letter in text)
        margin = 3
        width = pen.textlength(text, self._font) + 2 * margin
        height = pen.textbbox((0, 0), "Ag", self._font)[3] + 2 * margin
        left, top = max(min(left, self._encoder.width - width), 0), max(bottom - height, 0)
        pen.rectangle((left, top, left + width, top + height), colour)
        pen.text((left + margin, top + margin - 1), text, "white", self._font)
