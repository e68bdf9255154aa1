"""The login, and the guard that stands before every route."""

import hmac
import re
import secrets
from datetime import timedelta

from flask import Blueprint, Flask, abort, current_app, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, TooManyRequests

from oddwatch.device.web.guessing import Guesses, TooSoonError
from oddwatch.device.web.password import Credentials

blueprint = Blueprint("login", __name__)

SESSION_DAYS = 90
_PUBLIC = {"login.form", "login.submit", "static", "shared_style"}
_OWN_PAGE = re.compile(r"[a-z][\w/%.-]*(\?[\w%&=+.:-]*)?", re.ASCII)


class _Cookies(SecureCookieSessionInterface):
    def get_cookie_path(self, app: Flask) -> str:
        """With none, a browser takes the login page's folder, which is a proxy's sub-path too."""
        return None  # type: ignore[return-value]

    def get_cookie_secure(self, app: Flask) -> bool:
        """Only the browser knows for sure whether a proxy serves the page over HTTPS."""
        return (request.origin or "").startswith("https://")


def require_login(app: Flask, credentials: Credentials) -> None:
    """Guard every route of `app`, present or to come."""
    app.secret_key, app.session_interface = credentials.session_key, _Cookies()
    app.config.update(
        SESSION_COOKIE_NAME=credentials.cookie_name,
        SESSION_COOKIE_SAMESITE="Lax",  # A link in a notification still opens the page.
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(days=SESSION_DAYS),
    )
    app.extensions["login"] = credentials, Guesses()
    app.before_request(_guard)
    app.register_blueprint(blueprint)


def is_api() -> bool:
    """Whether the request is answered in JSON."""
    return request.path.startswith("/api/")


def _guard() -> ResponseReturnValue | None:
    if request.endpoint in _PUBLIC:
        return None
    scheme, _, password = request.headers.get("Authorization", "").partition(" ")
    if session.get("owner") and (request.method in ("GET", "HEAD") or scheme.lower() != "bearer"):
        if request.method not in ("GET", "HEAD"):
            _check_token()
        return None
    if scheme.lower() == "bearer":
        # WSGI hands over a header's bytes as Latin-1.
        return None if _is_password(password.encode("latin-1")) else abort(401, "Wrong password.")
    if is_api() or request.method != "GET":
        abort(401, "Log in, or send the header `Authorization: Bearer PASSWORD`.")
    return redirect(url_for("login.form", next=request.full_path.lstrip("/").rstrip("?") or None))


def _check_token() -> None:
    """Another site can make the browser send the cookie, but cannot read the token from our pages."""
    sent = request.headers.get("X-CSRF-Token") or request.form.get("token", "")
    if not (sent and hmac.compare_digest(sent.encode(), session.get("token", "").encode())):
        abort(403, "This page is out of date, or cookies are off. Load it again.")


def _is_password(guess: bytes) -> bool:
    credentials, guesses = current_app.extensions["login"]
    try:
        return bool(guesses.check(request.remote_addr or "", lambda: credentials.matches(guess)))
    except TooSoonError as error:
        text = f"Too many wrong passwords. Try again in {error.wait_s} s."
        raise TooManyRequests(text, retry_after=error.wait_s) from None


@blueprint.get("/login")
def form() -> ResponseReturnValue:
    """Ask for the password."""
    return _onward() if session.get("owner") else _form(None)


@blueprint.post("/login")
def submit() -> ResponseReturnValue:
    """Begin a session."""
    try:
        _check_token()
        if not _is_password(request.form.get("password", "").encode()):
            abort(403, "Wrong password.")
    except HTTPException as error:
        return _form(error.description), error.code or 400
    session.update(owner=True, token=secrets.token_urlsafe())
    session.permanent = True
    return _onward()


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    """End this browser's session."""
    session.clear()
    return redirect(url_for("login.form"), 303)


def _form(error: str | None) -> str:
    # A link from another site carries the cookie, but a form does not: a new one would end the session.
    if request.method == "GET":
        session.setdefault("token", secrets.token_urlsafe())
    return render_template("login.html", title="Log in", error=error)


def _onward() -> ResponseReturnValue:
    wanted = request.args.get("next", "")
    return redirect("./" + (wanted if _OWN_PAGE.fullmatch(wanted) and ".." not in wanted else ""), 303)
