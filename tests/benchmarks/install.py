"""`oddwatch demo` from a wheel and from a git URL, each in a new environment outside the checkout."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.timing import Row

CHECKOUT = Path(__file__).parents[2]


def run():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    with tempfile.TemporaryDirectory() as folder:

        def call(*command):
            done = subprocess.run(
                command, cwd=folder, env=environment, check=True, capture_output=True, text=True
            )
            return done.stdout

        call(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT)
        sources = {"a wheel": next(Path(folder).glob("*.whl")), "a git URL": f"git+{CHECKOUT.as_uri()}"}
        for number, (name, source) in enumerate(sources.items()):
            programs = Path(folder, str(number), "bin")
            call(sys.executable, "-m", "venv", programs.parent)
            call(programs / "pip", "install", source)
            start = time.perf_counter()
            events = call(programs / "oddwatch", "demo").count(" s  new ")
            seconds = time.perf_counter() - start
            measured = f"{seconds:.0f} s, {events} events"
            yield Row(f"First `oddwatch demo` from {name}", "60 s", measured, seconds < 60 and events > 0)
