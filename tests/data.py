"""The public benchmark data, and the command line as figures are measured through it."""

import json
import os
import subprocess
import sys
from pathlib import Path

DATA = Path(os.environ["ODDWATCH_DATA"]).resolve() if os.environ.get("ODDWATCH_DATA") else None


def oddwatch(*arguments):
    """Run a command that must succeed, and return its standard output."""
    done = subprocess.run(
        [sys.executable, "-m", "oddwatch.device.cli", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def evaluate(model, name, *options):
    """Return the figures of a model on one video set's test clips."""
    folder = DATA / "video" / name
    return json.loads(
        oddwatch("evaluate", model, folder / "test", "--labels", folder / "labels.csv", "--json", *options)
    )
