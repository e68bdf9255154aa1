"""The ONNX Runtime back end. Its graphs are built from checked arrays, never taken from a file."""

import os
from typing import Any

from oddwatch.edge.actions.dictionary import Dictionary, Labels
from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.backend import Errors, Nearest, Raw
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Floats
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.export.heads import build

# Its official builds report to Microsoft, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# For a program that had loaded it already.
onnxruntime.disable_telemetry_events()


def open_session(model: bytes) -> Any:
    """Return a session that works on the calling thread alone, and never spins."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    # An arena would keep the memory of the busiest frame for good.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxRuntime:
    """A `Backend`, as in `Pipeline(bundle, backend=OnnxRuntime())`."""

    def errors(self, model: Combinations) -> Errors:
        session = _session(Bundle(motion=MotionModel(model)))
        return lambda X: session.run(["motion/errors"], {"motion/X": X})[0]

    def raw(self, model: TrackModel) -> Raw:
        session = _session(Bundle(tracks=model))
        return lambda X: session.run(["tracks/raw"], {"tracks/X": X})[0]

    def nearest(self, model: Dictionary) -> Nearest:
        session = _session(Bundle(actions=ActionModel(model)))

        def nearest(X: Floats) -> tuple[Labels, Floats]:
            labels, distances = session.run(["actions/label", "actions/distance"], {"actions/X": X})
            return labels, distances

        return nearest


def _session(bundle: Bundle) -> Any:
    return open_session(build(bundle).SerializeToString())
