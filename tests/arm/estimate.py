"""Estimate the cycles of the hottest NEON code with llvm-mca. Run by `make estimate-arm`.

The table is the one in docs/raspberry-pi.md. The assembly is left in .tools/arm/assembly, to be read.
"""

import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.edge.training.camera import train
from oddwatch.edge.warm_up import warm_up
from tests.arm.assembly import find_kernel

TOOLS = Path(__file__).parents[2] / ".tools"
ITERATIONS = 100
CORES = {"cortex-a72": "cortex-a72", "cortex-a76": "neoverse-n1"}
"""llvm-mca's model for each core. Its own for the A76 is the A57's, whereas the N1 is built on the A76."""


class Stretch(NamedTuple):
    """The shortest run of instructions between two labels that holds all of the `marks`."""

    kernel: str
    what: str
    marks: tuple[str, ...]


STRETCHES = [
    Stretch("flow.find_flow", "Testing a changed cell", ("fsqrt", "umull|udot")),
    Stretch("flow.find_flow", "Trying one displacement", ("uabd", "csel", "cneg")),
    Stretch("flow.find_flow", "Refining a cell's flow", ("fsqrt", "smlal")),
    Stretch("scaling.scale", "Halving into 32 pixels", ("prfm", "rshrn")),
    Stretch("activity.find_new_looks", "A cell against its range", ("umin", "umax")),
    Stretch("activity.find_new_looks", "A window against an older one", ("fsqrt",)),
    Stretch("blocks.describe", "Binning a cell", ("fsqrt",)),
    Stretch("blocks.describe", "Adding it to a block", ("fmla|fmadd", "stp|str")),
    Stretch("combinations.score_rows", "One feature of 48 combinations", ("rbit", "fmla")),
]


def compile_for(core, signatures):
    """Return the folder that holds each kernel's assembly for a core."""
    folder = TOOLS / "arm/assembly" / core
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "signatures").write_bytes(pickle.dumps(signatures))
    target = {"NUMBA_CPU_NAME": core, "NUMBA_CPU_FEATURES": "+neon"}
    command = [TOOLS / "arm/python", "-m", "tests.arm.assembly", folder]
    subprocess.run(command, env=os.environ | target, check=True)
    return folder


def instructions(stretch, folder):
    kernel = (folder / f"{stretch.kernel}.s").read_text().partition(".Lfunc_end0")[0]
    # What follows a loop's own branch back is no part of it.
    kernel = re.sub(r"\n(\.LBB\w+):(\n\t.*)*?\n\t.*\s\1(?=\n)", r"\g<0>\n.LBB_after:", kernel)
    blocks = [re.findall(r"^\t([a-z].*)", text, re.MULTILINE) for text in re.split(r"\n\.LBB\w+:", kernel)]
    marked = [
        block
        for block in blocks
        if all(any(re.match(rf"({mark})\s", line) for line in block) for mark in stretch.marks)
    ]
    if not marked:
        sys.exit(f"No code in {folder} is marked as {stretch}; read the assembly and choose other marks.")
    return min(marked, key=len)


def cycles(lines, model):
    """Return the cycles for one pass, when passes follow each other and all data is in the first cache."""
    command = [TOOLS / "llvm/bin/llvm-mca", "-mtriple=aarch64", f"-mcpu={model}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(lines), text=True)
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / ITERATIONS


def print_table(folders):
    print("| Kernel | Work | Instructions | On vectors | On the stack | A72 cycles | A76 cycles |")
    print("|---|---|---|---|---|---|---|")
    for stretch in STRETCHES:
        code = {core: instructions(stretch, folder) for core, folder in folders.items()}
        lines = code["cortex-a72"]
        counts = [sum(bool(re.search(kind, line)) for line in lines) for kind in ("", r"\b[vq]\d", r"\[sp")]
        estimates = [round(cycles(code[core], model)) for core, model in CORES.items()]
        name = f"`{stretch.kernel.split('.')[1]}`"
        print("|", " | ".join(map(str, [name, stretch.what, *counts, *estimates])), "|")


def main():
    warm_up(train(ordinary_clips()).bundle)
    signatures = {stretch.kernel: find_kernel(stretch.kernel).signatures[-1] for stretch in STRETCHES}
    with ThreadPoolExecutor() as pool:
        print_table(
            dict(zip(CORES, pool.map(partial(compile_for, signatures=signatures), CORES), strict=True))
        )


if __name__ == "__main__":
    main()
