"""How large a bundle may be, in either form."""

from collections.abc import Sequence

from oddwatch.edge.errors import InputError

MAX_BYTES = 512 * 2**20
"""Of the file, and of what it unpacks to."""
MAX_MANIFEST_BYTES, MAX_ARRAYS = 2**20, 1000
MAX_AXIS = 2**20
"""The kernels keep lengths in float32, which counts exactly only up to 2^24."""


def check_size(size: int) -> None:
    """Refuse a file, or its content, by its size in bytes."""
    if size > MAX_BYTES:
        raise InputError(f"it takes or unpacks to more than {MAX_BYTES >> 20} MB")


def check_counts(arrays: int, manifest_bytes: int) -> None:
    """Refuse too many arrays, or too long a manifest."""
    if arrays > MAX_ARRAYS or manifest_bytes > MAX_MANIFEST_BYTES:
        raise InputError(f"it has over {MAX_ARRAYS} arrays, or a manifest over {MAX_MANIFEST_BYTES >> 20} MB")


def check_shape(name: str, shape: Sequence[int]) -> None:
    """Refuse an array with too long an axis."""
    if not all(0 <= length <= MAX_AXIS for length in shape):
        raise InputError(f"{name!r} has an axis longer than {MAX_AXIS}")
