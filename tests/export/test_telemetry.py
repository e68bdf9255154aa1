import os
import subprocess
import sys

# It stops before ONNX Runtime can load with its telemetry on, so a failure here sends nothing.
COMMAND = """
import os, sys

def check(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            os._exit(77)

sys.addaudithook(check)
from oddwatch.device.cli import main
assert main(sys.argv[1:]) == 0 and "onnxruntime" in sys.modules
"""


def test_onnx_runtime_loads_with_its_telemetry_off(tmp_path, street_model, street_clip):
    home = tmp_path / "home"
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    for arguments in (
        ["export", street_model, tmp_path / "street.onnx"],
        ["scan", street_model, street_clip, "--backend", "onnxruntime"],
    ):
        command = [sys.executable, "-c", COMMAND, *arguments]
        subprocess.run(command, env=environment | {"HOME": str(home)}, check=True, capture_output=True)
    assert list(home.iterdir()) == []  # With telemetry it stores an id for the device.
