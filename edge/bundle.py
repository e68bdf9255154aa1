"""Everything that scoring depends on, frozen into one record."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

from oddwatch.edge.flatten import Flat, flatten
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.view import View


@dataclass(frozen=True, eq=False)
class Bundle:
    """A camera's trained models. `oddwatch.edge.flatten` says what a part may hold."""

    view: View | None = None
    motion: MotionModel | None = None

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the content, in hex. It is the same in every file format."""
        return content_hash(flatten(self))


def content_hash(flat: Flat) -> str:
    """SHA-256 over the manifest and each array's name, dtype, shape and values."""
    arrays = sorted(flat.arrays.items())
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays]
    digest = hashlib.sha256(json.dumps([flat.manifest, layout], sort_keys=True).encode())
    for _, array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
