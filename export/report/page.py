"""Rendering the templates. Every value is escaped."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, /, **values: object) -> bytes:
    """Fill a file of `templates/` that extends `page.html`."""
    environment = Environment(
        loader=PackageLoader("oddwatch.export.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_uri=data_uri, clock=clock, duration=duration, counted=counted)
    # A file's name need not be valid Unicode.
    return environment.get_template(template).render(values).encode(errors="backslashreplace")


def data_uri(picture: bytes) -> str:
    """A PNG or JPEG as an address."""
    form = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{form};base64,{base64.b64encode(picture).decode()}"


def clock(time_s: float) -> str:
    """A place in a recording, as a player shows it: 0:07 or 1:02:03."""
    minutes, seconds = divmod(int(round(time_s, 3)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def duration(length_s: float) -> str:
    """A length of time: 4.2 s, 12 min or 24 h."""
    size, unit = (3600, "h") if length_s >= 5400 else (60, "min") if length_s >= 90 else (1, "s")
    return f"{round(length_s / size, 1):g} {unit}"


def counted(count: int, noun: str) -> str:
    """1 clip, or 1,200 clips."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
