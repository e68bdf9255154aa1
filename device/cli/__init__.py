"""The command line. Commands import what is heavy only when they run, which keeps `--help` quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from oddwatch.device.cli import actions, doctor, fleet, live, models, record, review, tracks, verdicts
from oddwatch.device.cli.console import INTERRUPTED, complain, sure_ctrl_c
from oddwatch.device.cli.logs import show_logs
from oddwatch.edge.errors import InputError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    live.demo,
    record.record,
    models.train,
    review.scan,
    review.evaluate,
    review.replay,
    live.run,
    verdicts.verdict,
    models.export,
    models.inspect,
    fleet.keygen,
    fleet.deploy,
):
    app.command()(_command)
app.command()(doctor.doctor)
app.add_typer(tracks.app, name="tracks")
app.add_typer(actions.app, name="actions")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Learn what is normal for a fixed camera, and report what is not. Start with `oddwatch demo`."""
    if version:
        from importlib import metadata

        print(f"oddwatch {metadata.version('oddwatch')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status, which is 2 for bad input and 1 if some was left out."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        with sure_ctrl_c(), show_logs() as logs:
            return int(app(arguments, prog_name="oddwatch", standalone_mode=False) or logs.incomplete)
    except KeyboardInterrupt:
        return INTERRUPTED
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "oddwatch")
        complain(f"{error.format_message()} See `{command} --help`.", arguments)
    except InputError as error:
        complain(str(error), arguments)
    return 2
