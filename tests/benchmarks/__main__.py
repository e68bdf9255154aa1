"""Run benchmarks on one thread and print their tables. The exit status is 1 if a target was missed."""

import argparse
import os
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path

FIGURES = Path(__file__).parents[2] / "docs" / "figures.md"
NAMES = sorted(
    {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])} - {"__main__", "timing"}
)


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


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/figures.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")

    # NumPy reads these when it loads. An inherited core type would hold it to slower code than it can run.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)

    missed = False
    for name in arguments.names or NAMES:
        rows = list(import_module(f"{__package__}.{name}").run())
        print(f"{name}\n\n{table(rows)}\n", flush=True)
        missed |= not all(row.met for row in rows)
        if arguments.write and rows:
            page = FIGURES.read_text("utf-8") if FIGURES.exists() else "# Measured figures\n"
            FIGURES.write_text(with_table(page, name, table(rows)), "utf-8")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
