"""Recorded footage: the clips that a command is given, and which of them can be used."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from oddwatch.device.frames.dates import date_of
from oddwatch.device.frames.folders import is_image, search_folder
from oddwatch.device.frames.packets import Tap
from oddwatch.device.frames.reading import on_share_read
from oddwatch.device.frames.video_file import VideoFile, unreadable
from oddwatch.device.urls import looks_like_url
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.view import check_source_size

log = logging.getLogger(__name__)

IMAGE_FPS = 10.0
"""The rate given to numbered images, which state none."""

_MOST_OPENERS = 4


@dataclass(frozen=True)
class VideoClip:
    """A video file, or a folder of numbered images, that can be pickled and read any number of times."""

    name: str
    path: Path
    images: tuple[str, ...] = ()
    """File names within `path`, in order. Empty for a video file."""
    start_s: float | None = field(default=None, kw_only=True)
    """The Unix time of the first frame, where it is known."""
    series: str = field(default="", kw_only=True)
    """The same for dated clips of one camera."""
    fps: float | None = field(default=None, kw_only=True)
    """The rate of numbered images, and of video without timing."""
    if_unreadable: Literal["raise", "warn", "incomplete"] = field(default="raise", kw_only=True)
    """Set by `readable`, since a recorder may delete a file in the middle of a long job."""
    known_length_s: float | None = field(default=None, kw_only=True)
    """Saves opening the file again for `stated_length_s`."""

    def frames(self, tap: Tap | None = None) -> Iterator[Frame]:
        """Yield every frame, with times counted from the first. Raises InputError if there is none."""
        try:
            if self.images:
                yield from self._image_frames()
            else:
                yield from VideoFile(self.path, self.fps).frames(tap, on_share_read.get())
        except InputError as error:
            if self.if_unreadable == "raise":
                raise
            _leave_out(error, self.if_unreadable == "incomplete")

    def stated_length_s(self) -> float:
        """How long the clip claims to be, or 0."""
        if self.images:
            return len(self.images) / (self.fps or IMAGE_FPS)
        if self.known_length_s is not None:
            return self.known_length_s
        try:
            with VideoFile(self.path, self.fps) as file:
                return file.stated_length_s
        except InputError:
            return 0.0

    def _image_frames(self) -> Iterator[Frame]:
        """A neighbour, marked as damaged, stands in for a bad picture, so that frames keep their numbers."""
        frame, given, report = None, 0, on_share_read.get()
        faults: list[InputError] = []
        for index, name in enumerate(self.images):
            report(index / len(self.images))
            try:
                frame, bad = next(VideoFile(self.path / name).frames()), False
            except InputError as error:
                faults.append(error)
                bad = True
            while frame is not None and given <= index:
                yield frame._replace(
                    time_s=given / (self.fps or IMAGE_FPS), damaged=frame.damaged or bad or given < index
                )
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
    try:
        file = None if clip.images else VideoFile(clip.path, clip.fps)
        height, width = next((file or clip).frames()).luma.shape
    except InputError as error:
        return error
    try:
        check_source_size(width, height)
    except InputError as error:
        return InputError(f"{clip.path}: {error}.")
    return replace(clip, known_length_s=file.stated_length_s if file else None)


def _leave_out(fault: InputError, incomplete: bool) -> None:
    log.warning("Left out: %s", str(fault), extra={"once": True, "incomplete": incomplete})


def find_clips(
    paths: Sequence[Path], *, start: float | None = None, camera: str | None = None, fps: float | None = None
) -> list[VideoClip]:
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
            raise unreadable(Path(error.filename or path), error) from None
    places: dict[Path, VideoClip] = {}
    for clip in clips:
        places.setdefault(Path(os.path.abspath(clip.path)), clip)
    for place, clip in places.items():
        dated = date_of(place.as_posix())
        places[place] = replace(
            clip, fps=fps, start_s=dated.start_s if dated else None, series=dated.series if dated else ""
        )
    if len({clip.name for clip in places.values()}) == len(places):
        return list(places.values())
    root = os.path.commonpath([place.parent for place in places])
    return [replace(clip, name=place.relative_to(root).as_posix()) for place, clip in places.items()]


def _clips_at(path: Path) -> list[VideoClip]:
    path.stat()
    if not path.is_dir():
        if is_image(path):
            raise InputError(f"{path} is a single picture: give a video, or a folder of numbered images.")
        return [VideoClip(path.name, path)]
    return [VideoClip(*found) for found in search_folder(path)]
