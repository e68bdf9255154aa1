"""Finding the videos, or else the series of numbered images, in a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from oddwatch.device.frames.dates import camera_of_folder
from oddwatch.edge.text import natural_key

_VIDEO = re.compile(
    r"\.(3gp|h?26[45]|asf|avi|dav|flv|hevc|m2ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mts|ogv|ts|webm|wmv|y4m)", re.I
)
_IMAGE = re.compile(r"\.(bmp|jpe?g|pgm|png|ppm|tiff?|webp)", re.I)
_NUMBER = re.compile(r"(\d+)")


def is_image(path: Path) -> bool:
    """Whether the name is that of a still picture."""
    return bool(_IMAGE.fullmatch(path.suffix))


def search_folder(root: Path, camera: str | None = None) -> list[tuple[str, Path, tuple[str, ...]]]:
    """The name, path and images of each clip under `root`, in natural order.

    The folders that a Frigate tree has for other cameras than `camera` are not read.
    """
    videos: list[tuple[str, Path, tuple[str, ...]]] = []
    sequences = []
    for folder, files in _walk(root, set(), camera):
        inner = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
        videos += [
            (inner + file, folder / file, ()) for file in files if _VIDEO.fullmatch(os.path.splitext(file)[1])
        ]
        if not videos and (images := _numbered_images(files)):
            sequences.append((inner[:-1] or Path(os.path.abspath(root)).name, folder, images))
    # Pictures kept among recordings are a recorder's thumbnails and snapshots.
    key = cache(natural_key)
    return sorted(videos or sequences, key=lambda clip: [key(part) for part in clip[0].split("/")])


def _walk(folder: Path, seen: set[Path], camera: str | None) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder with the names of its files, following links once and leaving out what is hidden."""
    seen.add(folder.resolve())
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "@eaDir", "$RECYCLE.BIN", "lost+found")):
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).append(entry.name)
    yield folder, sorted(files)
    for child in (folder / name for name in sorted(folders)):
        wanted = camera is None or camera_of_folder(os.path.abspath(child)) in (None, camera)
        if wanted and child.resolve() not in seen:
            yield from _walk(child, seen, camera)


def _numbered_images(files: list[str]) -> tuple[str, ...]:
    """The largest set of pictures whose names differ only in their numbers."""
    series = defaultdict(list)
    for file in map(Path, files):
        if is_image(file) and _NUMBER.search(file.stem):
            series[_NUMBER.sub("0", file.stem.casefold())].append(file.name)
    names = max(series.values(), key=len, default=[])
    return tuple(sorted(names, key=natural_key)) if len(names) > 1 else ()
