"""Rendering the templates. Every value is escaped."""

import base64
import time

from jinja2 import Environment, PackageLoader, StrictUndefined

from oddwatch.edge.text import counted, duration


def render(template: str, /, **values: object) -> bytes:
    """Fill a file of `templates/` that extends `page.html`."""
    environment = Environment(
        loader=PackageLoader("oddwatch.export.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        data_uri=data_uri, clock=clock, date_and_time=date_and_time, duration=duration, counted=counted
    )
    # A file's name need not be valid Unicode.
    return environment.get_template(template).render(values).encode(errors="backslashreplace")


def data_uri(content: bytes, media_type: str | None = None) -> str:
    """A file as an address. Without `media_type` it is a PNG or JPEG."""
    media_type = media_type or ("image/png" if content.startswith(b"\x89PNG") else "image/jpeg")
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def clock(time_s: float) -> str:
    """A place in a recording, as a player shows it: 0:07 or 1:02:03."""
    minutes, seconds = divmod(int(round(time_s, 3)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def date_and_time(wall_s: float) -> str:
    """Unix time as the local clock: Sun 25 Oct 2026, 02:30:00 CEST. The zone tells a repeated hour apart."""
    local = time.localtime(round(wall_s, 3))
    return time.strftime(f"%a {local.tm_mday} %b %Y, %H:%M:%S %Z", local)
