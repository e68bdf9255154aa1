"""Back ends by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from oddwatch.edge.backend import Backend

BackendName = Literal["numba", "onnxruntime"]


def choose_backend(name: BackendName) -> Backend | None:
    """Return what `Pipeline` takes as `backend`. ONNX is imported only when it is chosen."""
    if name == "numba":
        return None
    from oddwatch.export.runtime import OnnxRuntime

    return OnnxRuntime()
