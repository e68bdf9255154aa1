"""The cache, in a scratch install with two small kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oddwatch.kernels import jit

CALLEE = "from oddwatch.kernels.jit import inline\n@inline\ndef step(x):\n    return x + {}\n"
CALLER = """
from oddwatch.kernels.callee import step
from oddwatch.kernels.jit import kernel
@kernel
def twice(x):
    return step(step(x))
"""
PROGRAM = """
import sys
from oddwatch.kernels.caller import twice
print(*(twice(eval(x)) for x in sys.argv[1:]), "compiled" if twice.stats.cache_misses else "loaded")
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    folder = tmp_path / "oddwatch/kernels"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    for name in ("__init__.py", "jit.py", "cache.py"):
        shutil.copy(Path(jit.__file__).with_name(name), folder)
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


def start(*values):
    command = [sys.executable, "-B", "-c", PROGRAM, *values]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0, text
    return text.strip()


def test_a_change_to_a_callee_replaces_the_cached_caller(kernels):
    assert [output(start("1")) for _ in range(2)] == ["3 compiled", "3 loaded"]
    (kernels / "callee.py").write_text(CALLEE.format(5))
    assert output(start("1")) == "11 compiled"
    assert len(list(kernels.glob("__pycache__/*.kernel"))) == 1


def test_damaged_files_are_mended(kernels):
    values = "1", "1.5", "1j", "True"
    expected = output(start(*values))
    emptied, cut, flipped, swapped = sorted(kernels.glob("__pycache__/*.kernel"))
    swapped.write_bytes(emptied.read_bytes())
    emptied.write_bytes(b"")
    os.truncate(cut, 1000)
    content = bytearray(flipped.read_bytes())
    content[500] ^= 1
    flipped.write_bytes(content)
    assert output(start(*values)) == expected
    assert output(start(*values)) == expected.replace("compiled", "loaded")


def test_a_read_only_install_uses_the_home_folder_or_does_without(kernels, tmp_path):
    # A file in a folder's place stops even root from writing.
    (kernels / "__pycache__").touch()
    (tmp_path / "home").touch()
    warning, result = output(start("1", "1.5")).splitlines()
    assert "NUMBA_CACHE_DIR" in warning and result == "3 3.5 compiled"
    (tmp_path / "home").unlink()
    assert [output(start("1")) for _ in range(2)] == ["3 compiled", "3 loaded"]


def test_processes_that_start_together_share_a_sound_cache(kernels):
    together = [start(value) for value in ("1", "1.5", "1", "1.5")]
    assert [output(process).split()[0] for process in together] == ["3", "3.5", "3", "3.5"]
    assert output(start("1", "1.5")) == "3 3.5 loaded"
