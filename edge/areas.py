"""Masks and zones: parts of the view, given as polygons in fractions of its width and height."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Region
from oddwatch.edge.view import View
from oddwatch.kernels.flow import CELL

Polygon = tuple[tuple[float, float], ...]
Area = ArrayLike
"""Points as (x, y) pairs, as one flat list, or as text such as "0.1,0.2,0.5,0.9"."""
Flags = NDArray[np.bool_]
MOST_CORNERS = 1000


def checked_polygon(area: Area, what: str) -> Polygon:
    """Return an area's corners, or say what is wrong with it. Two points span a rectangle."""
    try:
        numbers = np.array(re.findall(r"[^\s,;()\[\]]+", area) if isinstance(area, str) else area, np.float64)
        points = numbers.reshape(-1, 2) if numbers.ndim == 1 else numbers
        polygon = tuple((float(x), float(y)) for x, y in points)
    except (TypeError, ValueError):
        polygon = ()
    if len(polygon) < 2:
        raise InputError(
            f"{what} is not two or more x,y points; give fractions of the view, such as 0.1,0.2,0.5,0.9"
        )
    if len(polygon) == 2:
        (left, top), (right, bottom) = polygon
        polygon = (left, top), (right, top), (right, bottom), (left, bottom)
    if len(polygon) > MOST_CORNERS:
        raise InputError(f"{what} has {len(polygon)} corners; give at most {MOST_CORNERS}")
    if not all(0 <= value <= 1 for corner in polygon for value in corner):
        raise InputError(f"{what} has a corner outside the view; give fractions from 0 to 1, not pixels")
    if np.linalg.matrix_rank(np.subtract(polygon, polygon[0]), tol=1e-9) < 2:
        raise InputError(f"{what} has no area; its corners lie on one line")
    return polygon


def cells_in(polygon: Polygon, view: View) -> Flags:
    """Return the cells whose centre is inside, or the nearest one to a polygon too small to hold any."""
    rows, columns = view.cells
    corners = np.multiply(polygon, (view.width / CELL, view.height / CELL))
    y, x = np.indices((rows, columns)) + 0.5
    inside = np.zeros((rows, columns), np.bool_)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    if not inside.any():
        column, row = corners.mean(axis=0).astype(int)
        inside[min(row, rows - 1), min(column, columns - 1)] = True
    return inside


def watched_cells(view: View, ignore: Iterable[Polygon]) -> Flags:
    """Return the cells that neither the view's own mask nor these polygons hide."""
    watched = np.ones(view.cells, np.bool_) if view.watched is None else view.watched > 0
    for polygon in ignore:
        watched &= ~cells_in(polygon, view)
    if not watched.any():
        raise InputError("the masks hide the whole view; leave some of it to be watched")
    return watched


def cells_under(box: Iterable[float]) -> tuple[slice, slice]:
    """Return the rows and columns of cells under a box in working pixels."""
    left, top, right, bottom = (max(round(edge / CELL), 0) for edge in box)
    return slice(top, bottom), slice(left, right)


class Zones:
    """Names the zones that a box lies in."""

    def __init__(self, zones: Mapping[str, Polygon], view: View) -> None:
        self._cells = {name: cells_in(polygon, view) for name, polygon in zones.items()}

    def around(self, box: Iterable[float]) -> Iterable[str]:
        """Yield the zones that hold a quarter of a box in working pixels, or lie half within it."""
        for name, cells in self._cells.items():
            part = cells[cells_under(box)]
            if part.any() and part.sum() >= min(part.size / 4, cells.sum() / 2):
                yield name


def gap(one: Region, other: Region) -> float:
    """Return the distance between two boxes, which is 0 if they overlap."""
    across = max(one[0] - other[2], other[0] - one[2], 0)
    return math.hypot(across, max(one[1] - other[3], other[1] - one[3], 0))
