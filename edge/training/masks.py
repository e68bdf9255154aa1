"""The owner's mask, as cells."""

import numpy as np

from oddwatch.edge.areas import Flags
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes
from oddwatch.edge.scaler import Scaler
from oddwatch.edge.view import LEAST_SIDE, View
from oddwatch.kernels.flow import CELL


def mask_cells(mask: Bytes, view: View) -> Flags:
    """Return the cells that are wholly white in a picture of any size."""
    rows, columns = view.cells
    zoom = -(-LEAST_SIDE // max(min(mask.shape, default=1), 1))
    scaled = np.zeros((view.height, view.width + 64), np.uint8)
    Scaler(view)(mask.repeat(zoom, axis=0).repeat(zoom, axis=-1) if zoom > 1 else mask, False, scaled)
    cells: Flags = (
        scaled[: rows * CELL, : columns * CELL].reshape(rows, CELL, columns, CELL).min(axis=(1, 3)) > 127
    )
    if not cells.any():
        raise InputError(
            "the mask is all black, which hides the whole view; paint white what is to be watched"
        )
    return cells
