"""The Cameras page, each camera's own page, and what they ask for."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flask import Blueprint, Response, abort, render_template, request, send_file
from pydantic import BaseModel, ConfigDict, ValidationError

from oddwatch.device.live.controls import Controls
from oddwatch.device.live.drawn_areas import Areas
from oddwatch.device.web import normal
from oddwatch.device.web.camera_scores import today
from oddwatch.device.web.camera_status import controls_of, status
from oddwatch.device.web.running import running
from oddwatch.edge.areas import watched_cells
from oddwatch.edge.errors import InputError
from oddwatch.edge.settings import LEAST_SENSITIVITY, MOST_SENSITIVITY
from oddwatch.export import save
from oddwatch.export.report.maps import hidden_png

blueprint = Blueprint("cameras", __name__)
blueprint.register_blueprint(normal.blueprint)


class _Switches(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    armed: bool | None = None
    sensitivity: float | None = None


@blueprint.get("/cameras")
def overview() -> str:
    """A card for each camera."""
    cameras = [(status(each), each.camera.bundle.view) for each in running().controls.values()]
    return render_template("cameras.html", title="Cameras", cameras=cameras)


@blueprint.get("/cameras/<name>")
def page(name: str) -> str:
    """One camera with its settings."""
    controls = controls_of(name)
    setup, bundle = controls.camera.setup, controls.camera.bundle
    assert bundle.view
    masked = ~watched_cells(bundle.view, setup.settings(bundle, Areas({}, ())).ignore)
    return render_template(
        "camera.html",
        title=name,
        camera=status(controls),
        view=bundle.view,
        areas=_areas(controls),
        masked=hidden_png(masked) if masked.any() else None,
        config=setup.config,
        sensitivities=(LEAST_SENSITIVITY, MOST_SENSITIVITY),
    )


@blueprint.get("/api/overview")
def statuses() -> list[dict[str, Any]]:
    """What the cards say."""
    return [status(each) for each in running().controls.values()]


@blueprint.get("/api/cameras/<name>/picture.jpg")
def picture(name: str) -> Response:
    """With `?plain`, without boxes and heat."""
    jpeg = controls_of(name).camera.picture.jpeg(marks="plain" not in request.args)
    if jpeg is None:
        abort(404, "There is no picture: the camera is disarmed, or has sent none yet.")
    return Response(jpeg, mimetype="image/jpeg")


@blueprint.get("/api/cameras/<name>/scores.html")
def scores(name: str) -> str:
    """The chart of today's scores, as a part of a page."""
    return render_template("camera_scores.html", today=today(controls_of(name).camera.scores, time.time()))


@blueprint.post("/api/cameras/<name>/settings")
def set_switches(name: str) -> dict[str, Any]:
    """Take `armed`, `sensitivity` or both."""
    controls = controls_of(name)
    try:
        given = _Switches.model_validate_json(request.get_data())
    except ValidationError:
        raise InputError('Send {"armed": true or false}, {"sensitivity": NUMBER}, or both in one.') from None
    stored = controls.set_switches(given.armed, given.sensitivity)
    return {**status(controls), "stored": stored}


@blueprint.get("/api/cameras/<name>/areas")
def areas(name: str) -> dict[str, Any]:
    """The zones and ignored areas in use."""
    return _areas(controls_of(name))


@blueprint.route("/api/cameras/<name>/areas", methods=["PUT", "DELETE"])
def set_areas(name: str) -> dict[str, Any]:
    """Replace them all, or go back to the configured ones."""
    controls = controls_of(name)
    stored = controls.set_areas(Areas.parse(request.get_data()) if request.method == "PUT" else None)
    return {**_areas(controls), "stored": stored}


@blueprint.get("/api/cameras/<name>/model.<any(npz, onnx):form>")
def model(name: str, form: str) -> Response:
    """The bundle in use, as a file."""
    controls = controls_of(name)
    if not status(controls)["has_model"]:
        abort(404, "This camera has no model yet: try again once it has finished learning.")
    with TemporaryDirectory() as folder:
        save(controls.camera.bundle, path := Path(folder, f"model.{form}"))
        file = path.open("rb")  # The server closes it, once it is sent.
    return send_file(file, "application/octet-stream", as_attachment=True, download_name=f"{name}.{form}")


def _areas(controls: Controls) -> dict[str, Any]:
    drawn = controls.camera.drawn
    return {**(drawn or controls.camera.setup.areas).to_json(), "drawn": drawn is not None}
