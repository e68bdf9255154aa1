"""ONNX Runtime as a peer: one thread, and otherwise its default settings."""

import numpy as np
import onnx
import onnxruntime


def open_graph(text, constants):
    """Return a session for a graph in ONNX's text form, with these arrays as its constants."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(array), name) for name, array in constants.items()
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
