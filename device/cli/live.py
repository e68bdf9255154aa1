"""Commands that publish events."""

from pathlib import Path
from typing import Annotated

import typer

from oddwatch.device.cli.arguments import AlertOn, Backend, Ignore, Model, Zones
from oddwatch.device.cli.console import progress_bar


def demo() -> None:
    """See it work on a drawn street, with no camera or broker."""
    from oddwatch.device.demo.show import show

    with progress_bar() as progress:
        show(progress)


def run(
    model: Model,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", envvar="ODDWATCH_SOURCE", help="An RTSP or HTTP URL, a V4L2 device or a VIDEO."
        ),
    ],
    mqtt: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="ODDWATCH_MQTT",
            help="mqtt://USER:PASSWORD@HOST:PORT. Without it, events are printed.",
        ),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the host name and a stored suffix.")
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the model's name.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to keep what must outlast a restart.")
    ] = None,
    zones: Zones = None,
    ignore: Ignore = None,
    alert_on: AlertOn = None,
    backend: Backend = "numba",
) -> None:
    """Watch a camera and publish its events over MQTT.

    Example: oddwatch run yard.npz rtsp://camera/substream --mqtt mqtt://broker
    """
    from oddwatch.device.areas import parse_settings
    from oddwatch.device.service import run_camera
    from oddwatch.export.backends import choose_backend

    settings = parse_settings(zones or (), ignore or (), alert_on or ())
    run_camera(
        model,
        source,
        device=device,
        camera=camera,
        mqtt=mqtt,
        state=state,
        settings=settings,
        backend=choose_backend(backend),
    )
