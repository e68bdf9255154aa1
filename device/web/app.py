"""Putting the pages together, with what holds for all of them.

Every route needs a login, and any but GET needs the page's token, which `api` in `static/api.js` sends.
Under `/api/`, an InputError or an `abort` is answered as `{"error": TEXT}`. Every address that `url_for`
gives is relative, so the pages work under any sub-path of a proxy.
"""

from typing import Any

from flask import Flask, Response, redirect, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import ChoiceLoader, PackageLoader, StrictUndefined
from werkzeug.exceptions import BadRequest, HTTPException

from oddwatch.device.web import api, cameras, events, incident_media
from oddwatch.device.web.converting import Converter
from oddwatch.device.web.login import is_api, require_login
from oddwatch.device.web.password import Credentials
from oddwatch.device.web.running import Running
from oddwatch.edge.errors import InputError
from oddwatch.edge.text import counted, duration
from oddwatch.export.report.page import clock, data_uri, date_and_time

MOST_REQUEST_BYTES = 256_000
# The reports' charts place their labels with style attributes, which can run nothing.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; "
    "img-src 'self' data: blob:; media-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


class _App(Flask):
    def url_for(self, /, endpoint: str, **values: Any) -> str:
        return _root() + super().url_for(endpoint, **values).removeprefix("/")


def _root() -> str:
    """The way from the present page to the top."""
    return "../" * (request.path.count("/") - 1) or "./"


def create_app(service: Running, credentials: Credentials) -> Flask:
    """The pages and the JSON interface of `service`."""
    app = _App(__name__)
    app.extensions.update(oddwatch=service, converter=Converter(service.media))
    service.media.serve_page()
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    app.url_map.merge_slashes = False  # Its redirect would leave a proxy's sub-path.
    app.json.sort_keys = False  # type: ignore[attr-defined]
    loaders = [PackageLoader("oddwatch.device.web"), PackageLoader("oddwatch.export.report")]
    app.jinja_options = {
        "loader": ChoiceLoader(loaders),
        "autoescape": True,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(
        data_uri=data_uri, clock=clock, date_and_time=date_and_time, duration=duration, counted=counted
    )
    app.context_processor(lambda: {"root": _root()})
    require_login(app, credentials)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(InputError, lambda error: _explain(BadRequest(str(error))))
    app.add_url_rule("/", "home", lambda: redirect(_root() + "cameras"))
    app.add_url_rule("/page.css", "shared_style", _shared_style)
    for part in api, cameras, events, incident_media:
        app.register_blueprint(part.blueprint)
    return app


def _shared_style() -> Response:
    return Response(render_template("page.css"), mimetype="text/css")


def _add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _explain(error: HTTPException) -> ResponseReturnValue:
    headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    if error.code == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if is_api():
        return {"error": error.description}, error.code or 500, headers
    return (
        render_template("error.html", title=error.name, error=error.description),
        error.code or 500,
        headers,
    )
