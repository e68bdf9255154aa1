"""Recorded footage: video files, folders of videos and folders of numbered images."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from oddwatch.device.frames.reading import on_share_read
from oddwatch.device.frames.video import decode, open_file, video_stream
from oddwatch.device.urls import looks_like_url
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.view import check_source_size

log = logging.getLogger(__name__)

IMAGE_FPS = 10.0
"""The rate given to numbered images, which state none."""
ANNOTATED = "Annotated by oddwatch"
"""The comment in a video that `--annotate` made."""

_VIDEO = re.compile(
    r"\.(3gp|h?26[45]|asf|avi|dav|flv|hevc|m2ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mts|ogv|ts|webm|wmv|y4m)", re.I
)
_IMAGE = re.compile(r"\.(bmp|jpe?g|pgm|png|ppm|tiff?|webp)", re.I)
_NUMBER = re.compile(r"(\d+)")
_CLOCK = re.compile(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)")
_LENGTH_SLACK_S = 1.0
_FRAMES_PER_REPORT = 256
_MOST_OPENERS = 4


@dataclass(frozen=True)
class VideoClip:
    """A video file, or a folder of numbered images, that can be pickled and read any number of times."""

    name: str
    path: Path
    images: tuple[str, ...] = ()
    """File names within `path`, in order. Empty for a video file."""
    if_unreadable: Literal["raise", "warn", "incomplete"] = field(default="raise", kw_only=True)
    """Set by `readable`, since a recorder may delete a file in the middle of a long job."""
    known_length_s: float | None = field(default=None, kw_only=True)
    """Saves opening the file again for `stated_length_s`."""

    def frames(self) -> Iterator[Frame]:
        """Yield every frame, with times counted from the first. Raises InputError if there is none."""
        try:
            yield from self._image_frames() if self.images else _file_frames(self.path, on_share_read.get())
        except InputError as error:
            if self.if_unreadable == "raise":
                raise
            _leave_out(error, self.if_unreadable == "incomplete")

    def stated_length_s(self) -> float:
        """How long the clip claims to be, or 0."""
        if self.images:
            return len(self.images) / IMAGE_FPS
        if self.known_length_s is not None:
            return self.known_length_s
        try:
            with _open(self.path) as opened:
                return max(_stated_length_s(*opened), 0.0)
        except InputError:
            return 0.0

    def _image_frames(self) -> Iterator[Frame]:
        """A neighbour, marked as damaged, stands in for a bad picture, so that frames keep their numbers."""
        frame, given, report = None, 0, on_share_read.get()
        faults: list[InputError] = []
        for index, name in enumerate(self.images):
            report(index / len(self.images))
            try:
                frame, bad = next(_file_frames(self.path / name)), False
            except InputError as error:
                faults.append(error)
                bad = True
            while frame is not None and given <= index:
                yield frame._replace(time_s=given / IMAGE_FPS, damaged=frame.damaged or bad or given < index)
                given += 1
        if frame is None:
            raise faults[0]
        if faults:
            log.warning("Pictures passed over: %d. %s", len(faults), faults[0], extra={"once": True})


def readable(
    clips: Sequence[VideoClip],
    *,
    each_counts: bool = True,
    progress: Callable[[str, int, int], None] | None = None,
) -> list[VideoClip]:
    """Leave out and name the clips that give no usable picture. Raises InputError if that is all of them.

    One that fails later is named then, and gives no frames. With `each_counts`, the log marks the job's
    result as incomplete.
    """
    if len(clips) == 1:
        return list(clips)
    good, faults = [], []
    openers = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_OPENERS))
    try:
        for done, outcome in enumerate(openers.map(_checked, clips), 1):
            if progress:
                progress("Opening", done, len(clips))
            if isinstance(outcome, InputError):
                faults.append(outcome)
            else:
                good.append(replace(outcome, if_unreadable="incomplete" if each_counts else "warn"))
    finally:
        openers.shutdown(cancel_futures=True)
    if not good:
        raise InputError(f"None of the {len(clips)} clips can be used. {faults[0]}")
    for fault in faults:
        _leave_out(fault, each_counts)
    return good


def _checked(clip: VideoClip) -> VideoClip | InputError:
    """Decode one picture, and note the length while the file is open."""
    lengths_s: list[float] = []
    try:
        frames = clip.frames() if clip.images else _file_frames(clip.path, opened=lengths_s.append)
        height, width = next(frames).luma.shape
    except InputError as error:
        return error
    try:
        check_source_size(width, height)
    except InputError as error:
        return InputError(f"{clip.path}: {error}.")
    return replace(clip, known_length_s=max([0.0, *lengths_s]))


def _leave_out(fault: InputError, incomplete: bool) -> None:
    log.warning("Left out: %s", str(fault), extra={"once": True, "incomplete": incomplete})


def find_clips(paths: Sequence[Path]) -> list[VideoClip]:
    """The clips in `paths`, in the order given and in natural order within a folder.

    A clip is named by its path relative to the folder given, or else by its own name. If two would
    share a name, all are named from the folder that holds them all. A file that is given twice counts once.
    Files are not opened until their frames are read.
    """
    clips = []
    for path in paths:
        if not os.path.exists(path) and looks_like_url(str(path)):
            # It is not quoted, since it may hold a password.
            raise InputError("A path does not exist and looks like a URL: give a recorded file or folder.")
        try:
            clips += _clips_at(path)
        except FileNotFoundError:
            raise InputError(f"{path} does not exist: check the path.") from None
        except OSError as error:
            raise _unreadable(Path(error.filename or path), error) from None
    places: dict[Path, VideoClip] = {}
    for clip in clips:
        places.setdefault(Path(os.path.abspath(clip.path)), clip)
    if len({clip.name for clip in places.values()}) == len(places):
        return list(places.values())
    root = os.path.commonpath([place.parent for place in places])
    return [replace(clip, name=place.relative_to(root).as_posix()) for place, clip in places.items()]


def _clips_at(path: Path) -> list[VideoClip]:
    path.stat()
    if not path.is_dir():
        if _IMAGE.fullmatch(path.suffix):
            raise InputError(f"{path} is a single picture: give a video, or a folder of numbered images.")
        return [VideoClip(path.name, path)]
    videos: list[VideoClip] = []
    sequences: list[VideoClip] = []
    for folder, files in _walk(path, set()):
        videos += [
            VideoClip(file.relative_to(path).as_posix(), file)
            for file in files
            if _VIDEO.fullmatch(file.suffix)
        ]
        if images := _numbered_images(files):
            name = Path(os.path.abspath(path)).name if folder == path else folder.relative_to(path).as_posix()
            sequences.append(VideoClip(name, folder, images))
    # Pictures kept among recordings are a recorder's thumbnails and snapshots.
    clips = videos or sequences
    if not clips:
        raise InputError(f"{path} holds no videos or numbered images: give the folder with the recordings.")
    return sorted(clips, key=lambda clip: [_natural(part) for part in clip.name.split("/")])


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder with its files, following links once and leaving out what is hidden."""
    seen.add(folder.resolve())
    entries = sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith((".", "@eaDir", "$RECYCLE.BIN", "lost+found"))
    )
    folders = {entry: None for entry in entries if entry.is_dir()}
    yield folder, [entry for entry in entries if entry not in folders]
    for child in folders:
        if child.resolve() not in seen:
            yield from _walk(child, seen)


def _numbered_images(files: list[Path]) -> tuple[str, ...]:
    """The largest set of pictures whose names differ only in their numbers."""
    series = defaultdict(list)
    for file in files:
        if _IMAGE.fullmatch(file.suffix) and _NUMBER.search(file.stem):
            series[_NUMBER.sub("0", file.stem.casefold())].append(file.name)
    names = max(series.values(), key=len, default=[])
    return tuple(sorted(names, key=_natural)) if len(names) > 1 else ()


def _natural(name: str) -> list[tuple[int, str]]:
    parts = _NUMBER.split(name.casefold())
    return [(int(part), "") if index % 2 else (0, part) for index, part in enumerate(parts)]


def _file_frames(
    path: Path,
    report: Callable[[float], None] = lambda _: None,
    opened: Callable[[float], None] = lambda _: None,
) -> Iterator[Frame]:
    frame = None
    damaged = False
    with _open(path) as (container, stream):
        opened(stated_s := _stated_length_s(container, stream))
        try:
            for count, frame in enumerate(decode(container, stream), 1):
                if not count % _FRAMES_PER_REPORT and stated_s > 0:
                    report(min(frame.time_s / stated_s, 1))
                damaged |= frame.damaged
                yield frame
            whole = frame is not None and frame.time_s + _LENGTH_SLACK_S >= stated_s
        except av.FFmpegError:
            whole = False
    if frame is None:
        raise InputError(f"{path} is truncated or damaged, and no frame can be read: copy it again.")
    if damaged or not whole:
        message = "%s is cut off or damaged; using the %.1f s that can be read."
        log.warning(message, path, frame.time_s, extra={"once": True})


def _stated_length_s(container: InputContainer, stream: VideoStream) -> float:
    """When the header says that the last frame starts, or 0."""
    length_s = 0.0
    if container.format.name == "avi" and stream.time_base:
        # FFmpeg shortens the duration of an AVI file to fit its size, but keeps the count.
        length_s = float(stream.frames * stream.time_base)
    elif stream.duration and stream.time_base:
        length_s = float(stream.duration * stream.time_base)
    elif clock := _CLOCK.fullmatch(stream.metadata.get("DURATION", "")):
        # Matroska's own duration is that of its longest track, which may be the sound.
        length_s = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    elif container.duration:
        length_s = container.duration / av.time_base
    return length_s - 1 / float(stream.average_rate or 1)


@contextmanager
def _open(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        with path.open("rb") as file:
            head = file.read(8)
    except OSError as error:
        raise _unreadable(path, error) from None
    if not head:
        raise InputError(f"{path} is empty: remove it, or copy it again.")
    try:
        container = open_file(path)
    except av.FFmpegError:
        if head[4:] == b"ftyp" or head.startswith((b"\x1aE\xdf\xa3", b"RIFF")):
            raise InputError(
                f"{path} is truncated or damaged, and its index cannot be read: copy it again, "
                "or wait until its recording has finished."
            ) from None
        raise InputError(f"{path} is not a video: give a recording such as an mp4 or mkv file.") from None
    with container:
        if container.metadata.get("comment") == ANNOTATED:
            raise InputError(f"{path} was made by --annotate and is drawn on: give the recording itself.")
        stream = video_stream(container)
        if stream is None:
            raise InputError(
                f"{path} is not a video, or is truncated before its first picture: "
                "give a recording such as an mp4 or mkv file."
            )
        yield container, stream


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror}): check the path and its permissions.")
