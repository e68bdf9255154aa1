"""Run benchmarks on one thread and print their tables. The exit status is 1 if a target was missed."""

import argparse
import os
import re
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

FIGURES = Path(__file__).parents[2] / "docs" / "figures.md"
GROUPS = {
    "bench": [
        "step",
        "commands",
        "sleep",
        "startup",
        "combinations",
        "elm",
        "dictionary",
        "avx2",
        "track_files",
        "recordings",
        "segments",
        "delivery",
        "web",
    ],
    "reproduce": [
        "accuracy",
        "learning",
        "sleep_events",
        "track_accuracy",
        "dictionary_accuracy",
        "action_accuracy",
    ],
}
NAMES = [*GROUPS, *GROUPS["bench"], *GROUPS["reproduce"], "soak", "install"]


def table(rows):
    lines = [
        f"| {row.what} | {row.target} | {row.measured}{'' if row.met else ', **missed**'} |" for row in rows
    ]
    return "\n".join(["| What | Target | Measured |", "|---|---|---|", *lines])


def with_table(page, name, text):
    """Return the page with the text between this benchmark's markers, which are appended if it lacks them."""
    start, end = f"<!-- benchmark {name} -->", f"<!-- end {name} -->"
    block = f"{start}\n{text}\n{end}"
    page, found = re.subn(f"{start}.*?{end}", lambda _: block, page, flags=re.DOTALL)
    return page if found else f"{page}\n{block}\n"


def report(name, write):
    """Run one benchmark and print its table. Return whether it ran and met every target."""
    started_s = time.monotonic()
    try:
        rows = list(import_module(f"{__package__}.{name}").run())
    except Exception:
        traceback.print_exc()
        return False
    text = table(rows) if rows else "Skipped: set ODDWATCH_DATA, as docs/figures.md describes."
    print(f"{name} ({time.monotonic() - started_s:.0f} s)\n\n{text}\n", flush=True)
    if write and rows:
        FIGURES.write_text(with_table(FIGURES.read_text("utf-8"), name, text), "utf-8")
    return all(row.met for row in rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/figures.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")

    # NumPy reads these when it loads. An inherited core type would hold it to slower code than it can run.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)

    names = [name for given in arguments.names for name in GROUPS.get(given, [given])]
    if failed := [name for name in names if not report(name, arguments.write)]:
        sys.exit(f"Failed or missed a target: {', '.join(failed)}")


if __name__ == "__main__":
    main()
