"""The ONNX form of a bundle: its arrays as initializers, its manifest as metadata, and a graph.

The file ends with a seal, the SHA-256 of all the bytes before it, so that a change to the graph is noticed
too. Comparing the graph with a rebuilt one instead would shut out the files of earlier releases.
"""

import hashlib
import json
import os
import re
from typing import Any, BinaryIO

import onnx

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.flatten import Arrays
from oddwatch.export import limits
from oddwatch.export.heads import build

_SEAL_BYTES = 64


def encode(bundle: Bundle, header: dict[str, Any]) -> bytes:
    """Return a file's content, once it has passed the full checker and agreed with the kernels."""
    from oddwatch.export.parity import disagreements

    content = sealed(_with_manifest(build(bundle), header))
    onnx.checker.check_model(content, full_check=True)
    if wrong := disagreements(bundle, content):
        raise InputError(f"ONNX Runtime and the kernels disagree on {wrong[0]}; save this model as .npz")
    return content


def _with_manifest(model: onnx.ModelProto, header: dict[str, Any]) -> onnx.ModelProto:
    onnx.helper.set_model_props(
        model, {"manifest": json.dumps(header, sort_keys=True), "seal": "0" * _SEAL_BYTES}
    )
    return model


def sealed(model: onnx.ModelProto) -> bytes:
    """Serialise a model whose last metadata entry keeps room for the seal."""
    body = memoryview(model.SerializeToString(deterministic=True))[:-_SEAL_BYTES]
    return b"".join([body, _seal(body)])


def read(file: BinaryIO) -> tuple[Any, Arrays]:
    """Return the header, or None where there is none, and the arrays. The graph's nodes are not used."""
    model = onnx.ModelProto.FromString(_unsealed(file))
    manifest = next((entry.value for entry in model.metadata_props if entry.key == "manifest"), "null")
    limits.check_counts(len(model.graph.initializer), len(manifest))
    inputs = {value.name for value in model.graph.input}
    arrays: Arrays = {}
    for tensor in model.graph.initializer:
        if onnx.external_data_helper.uses_external_data(tensor):
            raise InputError("it keeps data in another file")
        if tensor.name not in inputs:
            limits.check_shape(tensor.name, tensor.dims)
            if tensor.data_type == onnx.TensorProto.STRING or tensor.name in arrays:
                raise InputError(f"{tensor.name!r} is not one array of numbers")
            arrays[tensor.name] = onnx.numpy_helper.to_array(tensor).copy()
    return json.loads(manifest), arrays


def _unsealed(file: BinaryIO) -> bytes:
    """The checked content. A file of another kind, such as a video, is refused without being read."""
    file.seek(max(file.seek(0, os.SEEK_END) - _SEAL_BYTES, 0))
    if re.fullmatch(rb"[0-9a-f]+", seal := file.read()):
        file.seek(0)
        content = file.read()
        if _seal(memoryview(content)[:-_SEAL_BYTES]) == seal:
            return content
    raise InputError("it was cut short, altered or written by another program")


def _seal(body: bytes | memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
