"""Arguments that several commands share."""

import math
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer


def _unix_time(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            "give a local time such as 2026-03-14T09:30, or add a zone such as Z or +01:00."
        ) from None


def _rate(fps: float | None) -> float | None:
    if fps is not None:
        check_positive(fps, "--fps")
    return fps


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A bundle made by `oddwatch train`.")]
Videos = Annotated[
    list[Path],
    typer.Argument(metavar="VIDEO...", help="Video files, folders of videos or folders of numbered images."),
]
NewModel = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The .npz or .onnx file to write.")
]
Base = Annotated[
    Path | None,
    typer.Option("--base", metavar="MODEL", help="Keep this bundle's other parts. It may be the output."),
]
Backend = Annotated[
    Literal["numba", "onnxruntime"],
    typer.Option("--backend", help="What applies the models. Both give the same events."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Continuous = Annotated[bool, typer.Option("--continuous", help="The clips are one recording, in order.")]
Start = Annotated[
    float | None,
    typer.Option(
        "--start",
        metavar="TIME",
        parser=_unix_time,
        help="When the first undated clip starts, such as 2026-03-14T09:30. The others follow it.",
    ),
]
CameraName = Annotated[
    str | None, typer.Option("--camera", metavar="NAME", help="The camera to take from a Frigate tree.")
]
Fps = Annotated[
    float | None,
    typer.Option(
        "--fps",
        metavar="RATE",
        callback=_rate,
        help="Frames a second of numbered images, and of video without timing.",
    ),
]
DecodeAll = Annotated[
    bool, typer.Option("--decode-all", help="Decode every frame, also while the view is still.")
]
FrozenWeights = Annotated[
    bool, typer.Option("--frozen-weights", help="Keep the trained weights, with no online update.")
]
Zones = Annotated[
    list[str] | None,
    typer.Option(
        "--zone", metavar="NAME=X,Y,...", help="Name an area, written as for --ignore, in events. Repeatable."
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="X,Y,...",
        help="Ignore a polygon, or a rectangle given by two corners, in fractions of the view. Repeatable.",
    ),
]
AlertOn = Annotated[
    list[str] | None,
    typer.Option(
        "--alert-on", metavar="ACTION", help="Raise an event whenever this action is seen. Repeatable."
    ),
]


def check_positive(number: float, option: str) -> None:
    """Refuse what is not above 0, which includes NaN, and infinity."""
    if not 0 < number < math.inf:
        raise typer.BadParameter("give a number above 0.", param_hint=option)


def check_table_name(path: Path, option: str) -> None:
    """`--scores *.mp4`, with the name forgotten, must not replace a recording."""
    if path.is_file() and path.suffix.lower() != ".csv":
        raise typer.BadParameter(f"{path} exists and is no .csv; give another name.", param_hint=option)


def check_report_name(path: Path) -> None:
    """Refuse, before the long work, a `--report` that may be a recording or cannot be written."""
    from oddwatch.export.atomic import check_writable

    if path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"{path} does not end in .html; give another name.", param_hint="--report")
    check_writable(path)
