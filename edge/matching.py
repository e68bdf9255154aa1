"""Whether a model is of the view that a camera shows, or that another model was trained on."""

import numpy as np

from oddwatch.edge.areas import watched_cells
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Bytes, Floats, Frame
from oddwatch.edge.landmarks import Landmarks, contrast, edge_map
from oddwatch.edge.scene import Scene
from oddwatch.edge.view import View


def same_view(model: Bundle, other: Bundle) -> bool:
    """Whether both were trained on one view, at any working size."""
    return other.outlook is not None and _has_edges(model, other.outlook.edges)


def check_view(model: Bundle, frame: Frame | None, running: Bundle | None) -> None:
    """Refuse a model that would leave a camera blind.

    `frame` is the camera's latest, if it is sending any. `running` is its model, unless it has moved since.
    That stands in for a picture that is missing, dark or crowded.
    """
    if not (model.view and model.outlook) or (running and same_view(model, running)):
        return
    if frame is not None:
        picture = _small_picture(model.view, frame)
        if _has_edges(model, edge_map(picture)):
            return
        if contrast(picture) > 0.3 * model.outlook.contrast:
            raise InputError("the model is of another view than the camera's; train on its own footage")
    raise InputError(
        "the model is of another view than the running one, and the camera shows nothing to check it by; "
        "deploy it when the camera can see"
    )


def shows_view(frame: Frame, model: Bundle) -> bool:
    """Whether a frame shows the view that a model was trained on."""
    return model.view is not None and _has_edges(model, edge_map(_small_picture(model.view, frame)))


def _small_picture(view: View, frame: Frame) -> Bytes:
    scene = Scene(view)
    scene.observe(frame.luma, frame.time_s, frame.limited_range)
    return scene.small_picture


def _has_edges(model: Bundle, edges: Floats) -> bool:
    if not (model.view and model.outlook):
        return False
    for axis, length in enumerate(model.outlook.edges.shape):
        # A map of edges lacks a pixel at each end.
        zoom = (edges.shape[axis] + 2) / (length + 2)
        places = np.rint((np.arange(length) + 1.5) * zoom - 1.5).astype(np.intp)
        edges = edges.take(places, axis, mode="clip")
    landmarks = Landmarks(model.outlook.edges, watched_cells(model.view, ()))
    return landmarks.locate_edges(edges).is_in_place(model.view.width)
