"""The step and the scoring kernels, with Numba compiled for AVX2 only. The peers keep all instructions."""

import json
import os
import platform
import subprocess
import sys
from itertools import chain

from tests.benchmarks import combinations, dictionary, elm, step
from tests.benchmarks.timing import Row

AVX2_ONLY = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


def run():
    if platform.machine() != "x86_64":
        yield Row("AVX2 only", "reported", "not an x86-64 processor")
        return
    # Numba chooses its target when it loads, so this takes a new process.
    output = subprocess.check_output([sys.executable, "-m", __name__], env=os.environ | AVX2_ONLY)
    yield from (Row(*row) for row in json.loads(output))


def reported(rows):
    return (Row(row.what, "reported", row.measured) for row in rows)


if __name__ == "__main__":
    rows = chain(
        reported(chain(step.run(), combinations.scoring())), elm.scoring(), reported(dictionary.scoring())
    )
    print(json.dumps([row._replace(met=bool(row.met)) for row in rows]))
