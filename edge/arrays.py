"""The checks that stand between callers' arrays and the kernels, which check no bounds."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Floats

_LARGEST_SAMPLE = 1e15
"""Its square is still finite in float32."""


@dataclass(frozen=True, eq=False)
class PackedModel:
    """A frozen model whose arrays are packed for a kernel on first use."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The packed layout suits only the processor that made it.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def _freeze(self, dtype: DTypeLike = np.float32, **shapes: tuple[int, ...]) -> None:
        """Replace each named field by a read-only copy, which must be finite and of that shape."""
        for name, shape in shapes.items():
            array = np.array(getattr(self, name), dtype, order="C")
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"expected finite {name} of shape {shape}, got {array.shape}")
            array.flags.writeable = False
            object.__setattr__(self, name, array)


def checked_rows(X: ArrayLike, width: int) -> Floats:
    """Return samples to score, as the kernels take them."""
    rows = np.ascontiguousarray(X, np.float32)
    if rows.shape[1:] != (width,):
        raise ValueError(f"expected an array of shape (n, {width}), got {rows.shape}")
    return rows


def checked_samples(X: ArrayLike, dtype: DTypeLike, labels: ArrayLike | None = None) -> NDArray[Any]:
    """Return samples (n, p) to learn from. If there are `labels`, there must be n."""
    rows = np.ascontiguousarray(X, dtype)
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"expected samples of shape (n, p) to learn from, got {rows.shape}")
    if labels is not None and np.shape(labels) != rows.shape[:1]:
        raise InputError(f"expected samples (n, p) and n labels, got {rows.shape} and {np.shape(labels)}")
    if not -_LARGEST_SAMPLE < rows.min() <= rows.max() < _LARGEST_SAMPLE:
        raise InputError("the samples hold NaN, infinity or values above 1e15; remove or rescale those rows")
    return rows
