"""The command that checks this machine."""

from oddwatch.device.cli.console import print_table, progress_bar


def doctor() -> None:
    """Compile the kernels, and measure how many cameras this machine can carry."""
    with progress_bar() as progress:
        progress("Compiling", 0, 1)
        from oddwatch.device.doctor import examine

        findings = examine(progress)
    print_table(findings)
