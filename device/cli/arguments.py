"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A bundle made by `oddwatch train`.")]
Videos = Annotated[
    list[Path],
    typer.Argument(metavar="VIDEO...", help="Video files, folders of videos or folders of numbered images."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Continuous = Annotated[bool, typer.Option("--continuous", help="The clips are one recording, in order.")]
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
