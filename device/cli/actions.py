"""Commands that learn and name actions."""

from __future__ import annotations

import csv
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddwatch.device.cli.arguments import Base, Fps, Model, NewModel, Videos
from oddwatch.device.cli.console import progress_bar, wrote_model
from oddwatch.edge.errors import InputError
from oddwatch.edge.text import counted, listed

if TYPE_CHECKING:
    from oddwatch.device.frames.footage import VideoClip
    from oddwatch.edge.frames import Floats

app = typer.Typer(help="Learn and name actions from example clips.", rich_markup_mode=None)


@app.command()
def train(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder of clips for each action.")],
    output: NewModel,
    base: Base = None,
    fps: Fps = None,
) -> None:
    """Learn actions from FOLDER/<action>/<clip>, with one actor in each clip.

    Example: oddwatch actions train examples -o yard.npz --base yard.npz
    """
    from oddwatch.device.batch.examples import confusion_table, find_examples
    from oddwatch.device.batch.merging import ACTIONS, check_output, contents, with_parts
    from oddwatch.edge.actions.training import train_actions
    from oddwatch.export.bundles import load, save

    earlier = load(base) if base else None
    check_output(output, contents(earlier) | {ACTIONS})
    actions, clips = zip(*find_examples(folder, fps), strict=True)
    descriptors = list(_describe(clips))
    if still := [str(clip.path) for clip, rows in zip(clips, descriptors, strict=True) if not len(rows)]:
        raise InputError(f"Too little moves in {listed(still)}: remove it, or record it again.")
    trained = train_actions(list(zip(actions, descriptors, strict=True)))
    bundle, changes = with_parts(earlier, actions=trained.model)
    save(bundle, output)
    print(f"Learned {len(trained.model.classes)} actions from {counted(len(clips), 'clip')}.")
    print(f"Cross-validated accuracy: {trained.accuracy:.1%}. Rows are true actions, and columns answers:")
    print(*confusion_table(trained.model.classes, trained.confusion), sep="\n")
    print(*changes, wrote_model(output, bundle.hash), sep="\n")


@app.command()
def predict(model: Model, videos: Videos, fps: Fps = None) -> None:
    """Print clip,action,distance for each clip. From a distance of 1 the action is unknown.

    Example: oddwatch actions predict yard.npz clips
    """
    from oddwatch.device.frames.footage import find_clips
    from oddwatch.device.tabular.tables import as_text
    from oddwatch.export import load

    actions = load(model).actions
    if actions is None or not actions.for_camera:
        raise InputError(f"{model} has no action model; add one with `oddwatch actions train --base`")
    clips, table = find_clips(videos, fps=fps, decode_all=True), csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(("clip", "action", "distance"))
    for clip, descriptors in zip(clips, _describe(clips), strict=True):
        if len(descriptors):
            action, distance = actions.classify(descriptors)
            table.writerow((as_text(clip.name), as_text(action), f"{distance:.4f}"))
        else:
            logging.getLogger(__name__).warning("Too little moves in %s to name an action.", clip.path)
            table.writerow((as_text(clip.name), "unknown", ""))


def _describe(clips: Sequence[VideoClip]) -> Iterator[Floats]:
    from oddwatch.device.batch.workers import ClipMap
    from oddwatch.edge.actions.training import describe_clip

    with progress_bar() as progress:
        progress("Watching", 0, len(clips))
        for done, descriptors in enumerate(ClipMap(clips)(describe_clip, clips), 1):
            progress("Watching", done, len(clips))
            yield descriptors
