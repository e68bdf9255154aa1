"""`python -m tests.arm.assembly FOLDER` compiles the kernels named in its `signatures` and writes their code.

`tests.arm.estimate` runs it under emulation. Nothing that it compiles is run.
"""

import pickle
import sys
from importlib import import_module
from pathlib import Path

import numba


def find_kernel(name):
    module, function = name.split(".")
    return getattr(import_module(f"oddwatch.kernels.{module}"), function)


def assembly_of(kernel, signature):
    """Compile afresh, since code that came from the cache cannot be inspected."""
    options = {name: value for name, value in kernel.targetoptions.items() if name != "nopython"}
    return numba.njit([signature], **options)(kernel.py_func).inspect_asm(signature)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, signature in pickle.loads((folder / "signatures").read_bytes()).items():
        (folder / f"{name}.s").write_text(assembly_of(find_kernel(name), signature))
