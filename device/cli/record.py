"""The command that saves footage to learn from."""

import logging
import math
import signal
from pathlib import Path
from typing import Annotated

import typer

from oddwatch.device.cli.arguments import check_positive
from oddwatch.device.cli.console import INTERRUPTED, progress_bar, sparing_logs
from oddwatch.device.signals import on_stop_signal
from oddwatch.device.urls import looks_like_url
from oddwatch.edge.text import duration


def record(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", envvar="ODDWATCH_SOURCE", help="An RTSP or HTTP URL, or a V4L2 device."
        ),
    ],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FOLDER", help="Where to add the files.")],
    hours: Annotated[float, typer.Option(metavar="N", help="How long to record.")] = 24.0,
    keep_free: Annotated[
        float, typer.Option(metavar="GB", help="Stop when the disk has only this much room left.")
    ] = 1.0,
) -> None:
    """Save a camera's video for training. Ctrl-C keeps what has been recorded.

    Example: oddwatch record rtsp://camera/substream -o recordings/yard --hours 24
    """
    check_positive(hours, "--hours")
    check_positive(keep_free, "--keep-free")
    folder = Path(output)
    if "://" in output or (":" in output and looks_like_url(output) and not folder.is_dir()):
        raise typer.BadParameter("give a folder, not a URL.", param_hint="--output")
    from oddwatch.device.frames.record import record as record_source
    from oddwatch.device.frames.sources import parse_source

    camera, length_s = parse_source(source), min(3600 * hours, 1e12)
    signals: list[int] = []
    with on_stop_signal(signals.append), sparing_logs(), progress_bar() as progress:
        recorded = record_source(
            camera,
            folder,
            length_s,
            keep_free_bytes=1e9 * keep_free,
            stopped=lambda: bool(signals),
            progress=lambda gone_s: progress("Recording", int(gone_s), math.ceil(length_s)),
        )
    print(f"Recorded {duration(recorded.seconds)} in {folder}. Files: {recorded.files}.")
    if recorded.trouble:
        logging.getLogger(__name__).warning("Stopped early. %s", recorded.trouble)
        raise typer.Exit(1)
    if signal.SIGINT in signals:
        raise typer.Exit(INTERRUPTED)
