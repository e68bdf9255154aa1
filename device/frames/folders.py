"""Finding the videos, or else the series of numbered images, in a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from oddwatch.edge.errors import InputError
from oddwatch.edge.text import natural_key

_VIDEO = re.compile(
    r"\.(3gp|h?26[45]|asf|avi|dav|flv|hevc|m2ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mts|ogv|ts|webm|wmv|y4m)", re.I
)
_IMAGE = re.compile(r"\.(bmp|jpe?g|pgm|png|ppm|tiff?|webp)", re.I)
_NUMBER = re.compile(r"(\d+)")


def is_image(path: Path) -> bool:
    """Whether the name is that of a still picture."""
    return bool(_IMAGE.fullmatch(path.suffix))


def search_folder(root: Path) -> list[tuple[str, Path, tuple[str, ...]]]:
    """The name, path and images of each clip under `root`, in natural order."""
    videos: list[tuple[str, Path, tuple[str, ...]]] = []
    sequences = []
    for folder, files in _walk(root, set()):
        videos += [
            (file.relative_to(root).as_posix(), file, ()) for file in files if _VIDEO.fullmatch(file.suffix)
        ]
        if images := _numbered_images(files):
            name = Path(os.path.abspath(root)).name if folder == root else folder.relative_to(root).as_posix()
            sequences.append((name, folder, images))
    # Pictures kept among recordings are a recorder's thumbnails and snapshots.
    clips = videos or sequences
    if not clips:
        raise InputError(f"{root} holds no videos or numbered images: give the folder with the recordings.")
    return sorted(clips, key=lambda clip: [natural_key(part) for part in clip[0].split("/")])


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
        if is_image(file) and _NUMBER.search(file.stem):
            series[_NUMBER.sub("0", file.stem.casefold())].append(file.name)
    names = max(series.values(), key=len, default=[])
    return tuple(sorted(names, key=natural_key)) if len(names) > 1 else ()
