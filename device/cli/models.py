"""Commands that make and describe bundles."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from oddwatch.device.cli.arguments import (
    AsJson,
    Base,
    CameraName,
    Continuous,
    DecodeAll,
    Fps,
    Model,
    NewModel,
    Start,
    Videos,
    check_positive,
    check_report_name,
)
from oddwatch.device.cli.console import print_table, progress_bar, wrote_model
from oddwatch.edge.errors import InputError


def train(
    videos: Videos,
    output: NewModel,
    false_alarms_per_day: Annotated[
        float | None,
        typer.Option(metavar="N", help="How many events a day of ordinary footage may give.  [default: 5]"),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="MASK.png", help="A picture of any size: black is ignored, white is watched."),
    ] = None,
    base: Base = None,
    more: Annotated[
        bool, typer.Option("--more", help="Add these clips to what --base takes for normal.")
    ] = False,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME",
            help="With --more, teach only the events at this time: 754, 12:34, 2026-03-14T09:30:15, "
            "an event's wall_time, or FROM..TO. Repeatable.",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page that shows what was learned.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on the Dask cluster with this scheduler.")
    ] = None,
    continuous: Continuous = False,
    start: Start = None,
    camera: CameraName = None,
    fps: Fps = None,
    decode_all: DecodeAll = False,
) -> None:
    """Learn what is normal from one camera's ordinary footage.

    Example: oddwatch train recordings/yard -o yard.npz

    To stop a false alarm: oddwatch train postman.mp4 --base yard.npz --more -o yard.npz

    Or within a recording: oddwatch train monday.mp4 --at 12:34 --base yard.npz --more -o yard.npz
    """
    if at and not more:
        raise typer.BadParameter("give --more and --base MODEL too, the model to teach.", param_hint="--at")
    if more:
        _check_more(base, {"--false-alarms-per-day": false_alarms_per_day, "--mask": mask})
    if false_alarms_per_day is not None:
        check_positive(false_alarms_per_day, "--false-alarms-per-day")
    from oddwatch.device.areas import read_mask
    from oddwatch.device.batch.merging import (
        CAMERA,
        check_output,
        contents,
        same_camera,
        stored_mask,
        with_footage,
    )
    from oddwatch.device.batch.parts import training_parts
    from oddwatch.device.batch.workers import ClipMap, open_workers
    from oddwatch.device.frames.footage import find_clips
    from oddwatch.export.atomic import write_whole
    from oddwatch.export.bundles import load, save

    earlier = load(base) if base else None
    stored = check_output(output, contents(earlier) | {CAMERA})
    if report:
        check_report_name(report)
    per_day = false_alarms_per_day or (earlier and earlier.false_alarms_per_day) or 5.0
    clips = find_clips(videos, start=start, camera=camera, fps=fps, decode_all=decode_all)
    watched, worked = read_mask(mask) if mask else stored_mask(earlier), True
    with progress_bar() as progress:
        if earlier and more:
            from oddwatch.device.batch.correcting import add_footage, teach_at

            correct = partial(teach_at, at) if at else add_footage
            trained, parts, worked = correct(earlier, clips, continuous, cluster, progress)
        else:
            parts = training_parts(clips, continuous, progress)
            with open_workers(parts, cluster) as (parts, spread):
                from oddwatch.edge.training.camera import train as train_camera

                trained = train_camera(
                    parts, false_alarms_per_day=per_day, mask=watched, map=spread, progress=progress
                )
            bundle, changes = with_footage(earlier or same_camera(stored, trained.bundle), trained.bundle)
            if watched is not None and not mask:
                changes.append("The base's ignored area stays; give --mask to change it.")
            trained = trained._replace(bundle=bundle, notes=(*trained.notes, *changes))
    save(trained.bundle, output)
    print(*trained.notes, wrote_model(output, trained.bundle.hash), sep="\n", flush=True)
    if report:
        from oddwatch.device.batch.training_report import training_report
        from oddwatch.edge.training.passes import Passes

        try:
            with progress_bar() as progress:
                passes = Passes(ClipMap(parts), progress)
                page = training_report(output.name, trained, passes, earlier if more else None)
            write_whole(report, page, private=True)
        except InputError as error:
            raise InputError(f"{output} is saved, but its report is not: {error}") from None
        print(f"Wrote {report}.")
    if not worked:
        raise typer.Exit(1)


def _check_more(base: Path | None, kept: dict[str, object]) -> None:
    if base is None:
        raise typer.BadParameter("give --base MODEL too, the model to add to.", param_hint="--more")
    if given := [option for option, value in kept.items() if value is not None]:
        raise typer.BadParameter(
            "--more keeps the base's thresholds and mask; to change them, train afresh without --more.",
            param_hint=" and ".join(given),
        )


def export(
    model: Model,
    other: Annotated[Path, typer.Argument(metavar="OTHER_MODEL", help="The .npz or .onnx file to write.")],
) -> None:
    """Convert a bundle between .npz and .onnx, losing nothing.

    Example: oddwatch export yard.npz yard.onnx
    """
    from oddwatch.device.batch.merging import check_output, contents
    from oddwatch.export import load, save

    bundle = load(model)
    check_output(other, contents(bundle), takes_base=False)
    save(bundle, other)
    print(wrote_model(other, bundle.hash))


def inspect(model: Model, as_json: AsJson = False) -> None:
    """Check a bundle and list what it holds.

    Example: oddwatch inspect yard.npz
    """
    from oddwatch.device.batch.evidence import describe
    from oddwatch.edge.flatten import flatten
    from oddwatch.export.bundles import VERSION, load

    bundle = load(model)
    parts, arrays = flatten(bundle)
    facts = {"hash": bundle.hash, "format_version": VERSION, **parts}
    if as_json:
        layout = {name: {"dtype": str(array.dtype), "shape": array.shape} for name, array in arrays.items()}
        print(json.dumps({**facts, "arrays": layout}))
        return
    if sentences := list(describe(bundle)):
        print(*sentences, "", sep="\n")
    rows = {name: value for name, value in _leaves(facts) if value not in arrays}
    print_table(rows | {name: f"{array.dtype} {array.shape}" for name, array in arrays.items()})


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{path}/{name}".lstrip("/"))
    else:
        yield path, f"{value:.6g}" if isinstance(value, float) else str(value)
