"""An incident's pictures and clip. Nothing of a camera is served while it is disarmed."""

import os
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from flask import Blueprint, Response, abort, current_app, request
from werkzeug.exceptions import RequestedRangeNotSatisfiable, ServiceUnavailable
from werkzeug.wsgi import wrap_file

from oddwatch.device.frames.playable import is_playable
from oddwatch.device.live.media_files import COPY, USUAL
from oddwatch.device.web.converting import ConversionError
from oddwatch.device.web.queries import incident
from oddwatch.device.web.running import running

blueprint = Blueprint("media", __name__, url_prefix="/api/events/<identity>")

WAIT_S = 10.0
"""How long a request waits for a clip that is being recorded or converted."""
_POLL_S = 0.1
_waiting = threading.Semaphore(2)
"""The server's other threads stay free."""


def shows_pictures(camera: str) -> bool:
    """Whether the camera is part of this run, and known to be armed."""
    controls = running().controls.get(camera)
    return bool(controls and controls.armed)


@blueprint.get("/picture.jpg")
def picture(identity: str) -> Response:
    """The frame that shows the incident best, with its box."""
    return _picture(identity, running().media.find_picture)


@blueprint.get("/usual.jpg")
def usual(identity: str) -> Response:
    """The same view and box, at a quiet time before."""
    return _picture(identity, partial(running().media.find, ending=USUAL))


@blueprint.get("/clip.mp4")
def clip(identity: str) -> Response:
    """The clip, in a form that a browser plays."""
    path = _playable(identity)
    if not path and _waiting.acquire(blocking=False):
        try:
            deadline = time.monotonic() + WAIT_S
            while not path and time.monotonic() < deadline:
                time.sleep(_POLL_S)
                path = _playable(identity)
        finally:
            _waiting.release()
    if not path:
        raise ServiceUnavailable("The clip is still being recorded or converted: ask again.", retry_after=1)
    return _send(path, "video/mp4")


def _allowed(identity: str) -> str:
    found = incident(identity)
    if not shows_pictures(found.camera):
        abort(403, f"{found.camera} is disarmed or no longer watched, so its pictures are not shown.")
    running().media.wait_for_index()
    return found.id


def _picture(identity: str, find: Callable[[str], Path | None]) -> Response:
    identity, media = _allowed(identity), running().media
    if not find(identity):
        media.flush()  # An event is sent before its picture is written.
    return _send(find(identity) or abort(404, "No such picture is kept."), "image/jpeg")


def _playable(identity: str) -> Path | None:
    """None while it is being made."""
    identity, media = _allowed(identity), running().media
    if not media.find_clip(identity):
        media.flush()
    found = media.find_clip(identity) or abort(404, "No clip is kept of this incident.")
    if not found.finished:
        return None
    if found.path.name.endswith(COPY) or _plays_as_it_is(found.path):
        return found.path
    try:
        current_app.extensions["converter"].ask(found.path)
    except ConversionError as error:
        abort(500, str(error))
    return None


@lru_cache(256)
def _plays_as_it_is(path: Path) -> bool:
    with _open(path) as file:
        return is_playable(file)


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        abort(404, f"The file cannot be read ({error.strerror}).")


def _send(path: Path, mimetype: str) -> Response:
    """Hand the server the open file. Flask's own ranges would hold a thread for as long as a viewer takes."""
    file = _open(path)
    size = os.fstat(file.fileno()).st_size
    status, span, headers = 200, (0, size), {"Accept-Ranges": "bytes"}
    if (wanted := request.range) and wanted.units == "bytes" and len(wanted.ranges) == 1:
        start, stop = wanted.ranges[0]
        status, span = 206, (max(0, size + start) if start < 0 else start, min(stop or size, size))
        if span[0] >= size:
            file.close()
            raise RequestedRangeNotSatisfiable(size)
        headers["Content-Range"] = f"bytes {span[0]}-{span[1] - 1}/{size}"
    file.seek(span[0])
    # Waitress sends no more of a file than this.
    headers["Content-Length"] = str(span[1] - span[0])
    return Response(wrap_file(request.environ, file), status, headers, mimetype, direct_passthrough=True)
