"""`python -m tests.benchmarks.report MODEL VIDEO...`: what its videos and commands add to `scan --report`."""

import io
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from oddwatch.device.batch import finishing
from oddwatch.device.cli import main


def measure(arguments):
    finish_cards, spent_s = finishing.finish_cards, []

    def timed(*given):
        start_s = time.perf_counter()
        finish_cards(*given)
        spent_s.append(time.perf_counter() - start_s)

    with TemporaryDirectory() as folder, patch.object(finishing, "finish_cards", timed):
        report, start_s = Path(folder, "report.html"), time.perf_counter()
        with redirect_stdout(io.StringIO()):
            assert main(["scan", *arguments, "--report", str(report)]) == 0
        total_s, page = time.perf_counter() - start_s, report.read_bytes()
    videos = page.count(b'data-video="')
    print(
        f"{videos} videos took {spent_s[0]:.1f} s of {total_s:.1f} s. The page has {len(page) / 1e6:.1f} MB."
    )


if __name__ == "__main__":
    measure(sys.argv[1:])
