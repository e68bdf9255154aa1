"""Recorded footage: the clips that a command is given, and which of them can be used."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Literal

from oddwatch.device.frames.dates import Dated, date_of
from oddwatch.device.frames.dating import settled
from oddwatch.device.frames.folders import is_image, search_folder
from oddwatch.device.frames.packets import Packet, Tap
from oddwatch.device.frames.reading import on_share_read
from oddwatch.device.frames.sleeper import decode_while_needed
from oddwatch.device.frames.video_file import VideoFile, unreadable
from oddwatch.device.urls import looks_like_url
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.text import counted
from oddwatch.edge.view import check_source_size

log = logging.getLogger(__name__)

IMAGE_FPS = 10.0
"""The rate given to numbered images, which state none."""

_MOST_OPENERS = 4
_MOST_CHECKED = 100
"""With more clips than this, dated ones are not opened before their turn."""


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
    decode_all: bool = field(default=False, kw_only=True)
    """Whether to decode frames even while the pipeline that is given them could do without."""
    from_s: float = field(default=0.0, kw_only=True)
    until_s: float = field(default=math.inf, kw_only=True)
    """With `from_s`, the part of a video file that is read. Its frames keep their times in the file."""
    if_unreadable: Literal["raise", "warn", "incomplete"] = field(default="raise", kw_only=True)
    """Set by `readable`, since a recorder may delete a file in the middle of a long job."""
    known_length_s: float | None = field(default=None, kw_only=True)
    """Saves opening the file again for `stated_length_s`."""

    def frames(self, tap: Tap | None = None) -> Iterator[Frame]:
        """Yield every frame, with times counted from the first. Raises InputError if there is none."""
        try:
            frames = self._image_frames() if self.images else self._video_frames(tap)
            if self.if_unreadable != "raise" and (first := next(frames, None)):
                _check_size(self, first)
                yield first
            yield from frames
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

    def length_s(self) -> float:
        """When a frame after the last would come, or 0. A file that states no length is read through."""
        if self.images:
            return self.stated_length_s()
        try:
            with VideoFile(self.path, self.fps) as file:
                packets = file.packets()
                first = next(packets)
                last_s = file.stated_length_s or max(packet.time_s for packet in chain([first], packets))
        except InputError:
            return 0.0
        return last_s + first.encoding.interval_s

    def _video_frames(self, tap: Tap | None) -> Iterator[Frame]:
        file = VideoFile(self.path, self.fps)
        if self.from_s or self.until_s < math.inf:
            return _between(file.packets(), self.from_s, self.until_s, self.decode_all)
        return file.frames(tap, on_share_read.get(), self.decode_all)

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


def _between(packets: Iterator[Packet], from_s: float, until_s: float, decode_all: bool) -> Iterator[Frame]:
    """Decode from the last keyframe that is not after `from_s`."""
    held: list[Packet] = []
    for packet in packets:
        if packet.keyframe and packet.time_s <= from_s:
            held.clear()
        held.append(packet)
        if packet.time_s >= from_s:
            break
    for frame in decode_while_needed(chain(held, packets), decode_all):
        # Neighbouring parts must agree on a frame that is right at their cut.
        time_s = round(held[0].time_s + frame.time_s, 6)
        if time_s >= until_s:
            return
        if time_s >= from_s:
            yield frame._replace(time_s=time_s)


def readable(
    clips: Sequence[VideoClip],
    *,
    each_counts: bool = True,
    progress: Callable[[str, int, int], None] | None = None,
) -> list[VideoClip]:
    """Leave out and name the clips that give no usable picture. Raises InputError if that is all of them.

    One that fails later is named then, and gives no frames. Among many clips, that goes for all dated ones
    after the first that is good. With `each_counts`, the log marks the job's result as incomplete.
    """
    if len(clips) == 1:
        return list(clips)
    due = [number for number, clip in enumerate(clips) if clip.start_s is None or len(clips) <= _MOST_CHECKED]
    outcomes: dict[int, VideoClip | InputError] = {}
    openers = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_OPENERS))
    try:
        for number, outcome in zip(
            due, openers.map(_checked, [clips[number] for number in due]), strict=True
        ):
            outcomes[number] = outcome
            if progress:
                progress("Opening", len(outcomes), len(due))
    finally:
        openers.shutdown(cancel_futures=True)
    good: list[VideoClip] = []
    faults = []
    for number, clip in enumerate(clips):
        outcome = outcomes.get(number) or (clip if good else _checked(clip))
        if isinstance(outcome, InputError):
            faults.append(outcome)
        else:
            good.append(replace(outcome, if_unreadable="incomplete" if each_counts else "warn"))
    if not good:
        raise InputError(f"None of the {len(clips)} clips can be used. {faults[0]}")
    for fault in faults:
        _leave_out(fault, each_counts)
    return good


def _checked(clip: VideoClip) -> VideoClip | InputError:
    """Decode one picture, and note the length while the file is open."""
    try:
        file = None if clip.images else VideoFile(clip.path, clip.fps)
        _check_size(clip, next((file or clip).frames()))
    except InputError as error:
        return error
    return replace(clip, known_length_s=file.stated_length_s if file else None)


def _check_size(clip: VideoClip, frame: Frame) -> None:
    height, width = frame.luma.shape
    try:
        check_source_size(width, height)
    except InputError as error:
        raise InputError(f"{clip.path}: {error}.") from None


def _leave_out(fault: InputError, incomplete: bool) -> None:
    log.warning("Left out: %s", str(fault), extra={"once": True, "incomplete": incomplete})


def find_clips(
    paths: Sequence[Path],
    *,
    start: float | None = None,
    camera: str | None = None,
    fps: float | None = None,
    decode_all: bool = False,
) -> list[VideoClip]:
    """The clips in `paths`, in the order given and in natural order within a folder.

    A clip is named by its path relative to the folder given, or else by its own name. If two would
    share a name, all are named from the folder that holds them all. A file that is given twice counts once.

    Clips are dated by their paths. The others follow each other from the Unix time `start`, if that is given.
    Only they, and clips of the hour that repeats in autumn, are opened here. `camera` is the one to take
    from a Frigate tree.
    """
    places: dict[str, tuple[VideoClip, Dated | None]] = {}
    for path in paths:
        for place, clip, dated in _found_at(path, camera, fps):
            places.setdefault(place, (clip, dated))
    clips, dates = [clip for clip, _ in places.values()], [dated for _, dated in places.values()]
    if camera is None:
        _refuse_several_cameras(dates)
    elif not any(dated and dated.camera for dated in dates):
        others = _cameras([dated for path in paths for *_, dated in _found_at(path, None, fps)])
        remedy = f"give one of {', '.join(others)}" if others else "leave it out, as this is no Frigate tree"
        raise InputError(f"There is no footage of --camera {camera}: {remedy}.")
    names = [clip.name for clip in clips]
    if len(set(names)) < len(names):
        root = os.path.commonpath([os.path.dirname(place) for place in places])
        names = [Path(place).relative_to(root).as_posix() for place in places]
    found = []
    for name, clip, dated in zip(names, clips, settled(clips, dates), strict=True):
        start_s, series = (dated.start_s, dated.series) if dated else (start, "")
        if start is not None and not dated:
            start += clip.length_s()
        found.append(
            VideoClip(
                name, clip.path, clip.images, start_s=start_s, series=series, fps=fps, decode_all=decode_all
            )
        )
    return found


def _found_at(path: Path, camera: str | None, fps: float | None) -> list[tuple[str, VideoClip, Dated | None]]:
    """Each clip, between its absolute path and its date. A link keeps its own name."""
    if not os.path.exists(path) and looks_like_url(str(path)):
        # It is not quoted, since it may hold a password.
        raise InputError("A path does not exist and looks like a URL: give a recorded file or folder.")
    try:
        clips = [VideoClip(*each, fps=fps) for each in _clips_at(path, camera)]
    except FileNotFoundError:
        raise InputError(f"{path} does not exist: check the path.") from None
    except OSError as error:
        raise unreadable(Path(error.filename or path), error) from None
    found = [(place := os.path.abspath(clip.path), clip, date_of(place)) for clip in clips]
    tree = [(place, clip, dated) for place, clip, dated in found if dated and dated.camera]
    if not tree:
        return found
    if len(tree) < len(found):
        # Frigate's exports repeat the footage, and its previews are time-lapses.
        log.info(
            "Passed over %s beside the Frigate tree in %s.", counted(len(found) - len(tree), "video"), path
        )
    return [each for each in tree if camera in (None, each[2].camera)]


def _clips_at(path: Path, camera: str | None) -> list[tuple[str, Path, tuple[str, ...]]]:
    path.stat()
    if not path.is_dir():
        if is_image(path):
            raise InputError(f"{path} is a single picture: give a video, or a folder of numbered images.")
        return [(path.name, path, ())]
    found = search_folder(path, camera)
    if not found and camera is None:
        raise InputError(f"{path} holds no videos or numbered images: give the folder with the recordings.")
    return found


def _cameras(dates: Sequence[Dated | None]) -> list[str]:
    return sorted({dated.camera for dated in dates if dated and dated.camera})


def _refuse_several_cameras(dates: Sequence[Dated | None]) -> None:
    if len(cameras := _cameras(dates)) > 1:
        raise InputError(
            f"This Frigate tree holds the cameras {', '.join(cameras)}: "
            f"take one, as with --camera {cameras[0]}."
        )
