"""The command that checks this machine, or a site."""

from pathlib import Path
from typing import Annotated

import typer

from oddwatch.device.cli.console import print_table, progress_bar
from oddwatch.edge.errors import InputError


def doctor(
    config: Annotated[
        Path | None, typer.Option(metavar="SITE.toml", help="Try this site's cameras and broker instead.")
    ] = None,
) -> None:
    """Compile the kernels, and measure how many cameras this machine can carry.

    Example: oddwatch doctor --config site.toml
    """
    if config is not None:
        _try_site(config)
        return
    with progress_bar() as progress:
        progress("Compiling", 0, 1)
        from oddwatch.device.doctor import examine

        findings = examine(progress)
    print_table(findings)


def _try_site(config: Path) -> None:
    from oddwatch.device.checkup import try_site
    from oddwatch.device.live.config import read_site

    outcomes = try_site(read_site(config))
    print_table({name: outcome.text for name, outcome in outcomes.items()})
    if failed := [name for name, outcome in outcomes.items() if not outcome.ok]:
        raise InputError(f"These failed: {', '.join(failed)}. The lines above say why.")
