"""Example clips of actions, in a folder for each."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from oddwatch.device.frames.footage import VideoClip, find_clips
from oddwatch.edge.errors import InputError


def find_examples(folder: Path, fps: float | None = None) -> list[tuple[str, VideoClip]]:
    """Return each clip with its action, which is the name of the first folder on the way to it."""
    examples = []
    for clip in find_clips([folder], fps=fps, decode_all=True):
        action, nested, _ = clip.name.partition("/")
        if not nested:
            raise InputError(
                f"{clip.path} is in no action's folder: arrange clips as FOLDER/<action>/<clip>."
            )
        # macOS stores accents apart from their letters, and keyboards type them together.
        examples.append((unicodedata.normalize("NFC", action), clip))
    counts = Counter(action for action, _ in examples)
    for action, count in counts.items():
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in action):
            raise InputError(f"The folder name {action!a} is not readable text: rename it.")
        if action.casefold() == "unknown":
            raise InputError(
                f"{folder / action}: `unknown` is the answer for unlearned actions; rename the folder."
            )
        if count < 2:
            raise InputError(f"The action {action!r} has only one clip: give at least two, and better ten.")
    if len(counts) < 2:
        raise InputError(
            f"{folder} holds only the action {examples[0][0]!r}: add a folder for at least one more."
        )
    return examples


def confusion_table(classes: Sequence[str], counts: NDArray[np.int64]) -> Iterator[str]:
    """Yield the lines of a table. Columns go by their row's number, and any further one is `unknown`."""
    width = max(map(cell_len, classes))
    heads = [*map(str, range(1, len(classes) + 1)), "?"][: counts.shape[1]]
    yield " " * (width + 4) + "".join(f"{head:>5}" for head in heads)
    for number, (name, row) in enumerate(zip(classes, counts.tolist(), strict=True), 1):
        yield f"{number:>3} {name}{' ' * (width - cell_len(name))}" + "".join(f"{count:>5}" for count in row)
