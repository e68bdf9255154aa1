"""Commands that work on files of tracks."""

from __future__ import annotations

import logging
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddwatch.device.cli.arguments import (
    Base,
    CameraName,
    Continuous,
    DecodeAll,
    Fps,
    Model,
    NewModel,
    Videos,
    check_table_name,
)
from oddwatch.device.cli.console import progress_bar, wrote_model
from oddwatch.edge.errors import InputError

if TYPE_CHECKING:
    from oddwatch.device.tabular.track_files import TrackFile, Units
    from oddwatch.edge.tracks.paths import Tracks
    from oddwatch.edge.view import View

log = logging.getLogger(__name__)

app = typer.Typer(help="Extract, learn and score tracks as files.", rich_markup_mode=None)

TracksPath = Annotated[
    Path, typer.Argument(metavar="TRACKS.csv", help="Rows of track_id,frame,x,y, or MOTChallenge text.")
]
FrameSize = Annotated[
    str | None, typer.Option(metavar="WxH", help="For a camera's bundle: the size that x and y refer to.")
]
FrameRate = Annotated[
    float | None, typer.Option(metavar="N", help="For a camera's bundle: the rate that frame counts at.")
]


@app.command()
def extract(
    videos: Videos,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="TRACKS.csv", help="The file to write.")],
    continuous: Continuous = False,
    camera: CameraName = None,
    fps: Fps = None,
    decode_all: DecodeAll = False,
) -> None:
    """Follow what moves in recorded footage, and write the reliable tracks.

    Example: oddwatch tracks extract recordings/yard -o yard.csv
    """
    check_table_name(output, "--output")
    from oddwatch.device.batch.workers import ClipMap
    from oddwatch.device.frames.footage import find_clips, readable
    from oddwatch.device.frames.recordings import join
    from oddwatch.device.frames.splitting import split
    from oddwatch.device.tabular.track_output import TRACKS_HEADER, recording_tracks, track_rows
    from oddwatch.export.atomic import replacing

    clips, written = find_clips(videos, camera=camera, fps=fps, decode_all=decode_all), 0
    with replacing(output) as file, progress_bar() as progress:
        file.write(TRACKS_HEADER.encode())
        recordings = join(readable(clips, progress=progress), continuous=continuous)
        parts = split(recordings, within_files=False)
        progress("Tracking", 0, len(parts))
        for done, found in enumerate(ClipMap(parts)(recording_tracks, parts), 1):
            for track in found:
                written += 1
                file.write(track_rows(written, *track).encode(errors="backslashreplace"))
            progress("Tracking", done, len(parts))
    if not written:
        log.warning("No track was reliable. That takes something that moves apart from others for a while.")
    print(f"Wrote {output}. Tracks: {written}.")


@app.command()
def train(
    tracks: TracksPath,
    output: NewModel,
    base: Base = None,
    frame_size: FrameSize = None,
    fps: FrameRate = None,
    isomap: Annotated[bool, typer.Option("--isomap", help="Embed the tracks with Isomap first.")] = False,
) -> None:
    """Learn which tracks are usual. A column named anomalous may mark those that are not.

    Example: oddwatch tracks train yard.csv -o paths.npz
    """
    import numpy as np

    from oddwatch.device.batch.evidence import describe_tracks
    from oddwatch.device.batch.merging import TRACKS, check_output, contents, with_parts
    from oddwatch.edge.tracker import WINDOW_S
    from oddwatch.edge.tracks.batches import long_enough
    from oddwatch.export.bundles import load, save

    earlier = load(base) if base else None
    check_output(output, contents(earlier) | {TRACKS})
    view = earlier.view if earlier else None
    file, paths = _read(tracks, view, frame_size, fps, labelled=True)
    with progress_bar() as progress:
        progress("Learning", 0, 1)
        from oddwatch.edge.training.tracks import fit_tracks

        model = fit_tracks(paths, file.anomalous, window_s=WINDOW_S if view else None, isomap=isomap)
    if not view:
        model = replace(model, units=file.usual_units())
    elif model.alarm:
        model = replace(model, alarm=replace(model.alarm, seconds=float(np.ptp(paths.points[:, 0]))))
    scored = long_enough(paths, model.window_s)
    marked = 0 if file.anomalous is None else (file.anomalous & scored).sum()
    bundle, changes = with_parts(earlier, tracks=model)
    save(bundle, output)
    print(f"Learned from {scored.sum()} tracks. Marked anomalous: {marked}.")
    if not scored.all():
        print(f"Left out as too short: {(~scored).sum()}.")
    print(
        *describe_tracks(bundle.tracks or model),
        *changes,
        wrote_model(output, bundle.hash),
        sep="\n",
    )


@app.command()
def score(model: Model, tracks: TracksPath, frame_size: FrameSize = None, fps: FrameRate = None) -> None:
    """Print track_id,score,anomalous for each track.

    Example: oddwatch tracks score paths.npz monday.csv
    """
    from oddwatch.device.tabular.track_output import score_table
    from oddwatch.edge.tracks.batches import score_in_batches
    from oddwatch.export import load

    bundle = load(model)
    if bundle.tracks is None:
        raise InputError(f"{model} has no track model; add one with `oddwatch tracks train --base`")
    view = None if bundle.tracks.window_s is None else bundle.view
    file, paths = _read(tracks, view, frame_size, fps, labelled=False, units=bundle.tracks.units)
    sys.stdout.writelines(score_table(file.ids, score_in_batches(bundle.tracks, paths)))


def _read(
    path: Path,
    view: View | None,
    frame_size: str | None,
    fps: float | None,
    *,
    labelled: bool,
    units: Units | None = None,
) -> tuple[TrackFile, Tracks]:
    """The file, and its tracks in the camera's units if there is a `view`, or else in `units` or its own."""
    from oddwatch.device.tabular.track_files import read_tracks

    size = None
    if frame_size is not None:
        if not (match := re.fullmatch(r"([1-9]\d{0,4}) *[xX\u00d7] *([1-9]\d{0,4})", frame_size.strip())):
            raise typer.BadParameter("give width and height, as in 640x360.", param_hint="--frame-size")
        size = int(match[1]), int(match[2])
    if fps is not None and not 0.01 <= fps <= 1000:
        raise typer.BadParameter("give a number from 0.01 to 1000.", param_hint="--fps")
    if not view and (size or fps):
        raise InputError(
            "--frame-size and --fps apply only with a camera's bundle; leave them out, "
            "and give all tracks for this model in the same units"
        )
    file = read_tracks(path, labelled=labelled)
    if view:
        return file, file.in_view(view, size, fps, copy=False)
    return file, file.in_units(units or file.usual_units(), copy=False)
