"""Reading when a clip starts from its path."""

import re
import time
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from oddwatch.edge.text import DAY_S

_EARLIEST_UNIX_S = 1_420_070_400
"""2015. Smaller numbers of ten digits are more often serial numbers."""

_YEAR, _MONTH, _DAY = r"(?P<year>20\d\d)", r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>[0-3]\d)"
_HOUR, _MINUTE, _SECOND = r"(?P<hour>[0-2]\d)", r"(?P<minute>[0-5]\d)", r"(?P<second>[0-5]\d)"
_DATE = rf"(?<!\d){_YEAR}(?P<dash>[-_.]?){_MONTH}(?P=dash){_DAY}"
_DATE_FOLDERS = rf"(?<!\d){_YEAR}[-_./]?{_MONTH}[-_./]?{_DAY}(?:[AP]M)?/"
_YEAR_LAST = rf"(?<!\d)(?P<one>[0-3]\d)(?P<dash>[-_.])(?P<other>[0-3]\d)(?P=dash){_YEAR}"
_TIME = (
    rf"(?P<hour>[0-2]\d|(?<=\ )\d(?=[-.:]))(?P<colon>[-_.:h]?){_MINUTE}(?:(?P=colon)|m){_SECOND}"
    r"(?:\.?(?P<milliseconds>\d{3})(?:\d{3})?)?s?(?!\d)"
)
# After a time without colons, "-0320" is more often the clip's end than an offset.
_ZONE = (
    r"(?:[\s_]?(?P<half>[AaPp])[Mm](?![A-Za-z]))?"
    r"(?P<zone>[-_ ]?(?:Z|UTC)(?![A-Za-z+])|(?:\+|(?<=:\d\d)-)(?:0\d|1[0-4]):?(?:00|30|45)(?!\d))?"
)
_THEN = r"(?:[-_.T ]{0,3}|\ at\ )"
_REST = r"(?=[^/]*$)"

_FRIGATE = re.compile(rf"/{_YEAR}-{_MONTH}-{_DAY}/{_HOUR}/(?P<camera>[^/]+)/{_MINUTE}\.{_SECOND}\.mp4$")
_FRIGATE_CAMERA = re.compile(rf"/{_YEAR}-{_MONTH}[-/]{_DAY}/{_HOUR}/(?P<camera>[^/]+)$")
_IN_NAME = [
    re.compile(rf"{_DATE}{_THEN}{_TIME}{_ZONE}"),
    re.compile(rf"{_YEAR_LAST}{_THEN}{_TIME}{_ZONE}"),
    re.compile(rf"(?<!\d){_YEAR}-{_MONTH}-{_DAY}[-_T ]{_HOUR}[-_.:h]{_MINUTE}(?![-_.:]?\d){_ZONE}"),
]
_IN_FOLDERS = [
    # Early Frigate, which used local time.
    re.compile(rf"/{_YEAR}-{_MONTH}/{_DAY}/{_HOUR}/(?P<camera>[^/]+)/{_MINUTE}\.{_SECOND}\.mp4$"),
    # motionEye, Viseron and Dahua: a folder for the day, and the time in the name.
    re.compile(rf"{_DATE_FOLDERS}(?P<between>(?:[^/]+/){{0,3}}){_TIME}{_ZONE}{_REST}"),
    # Wyze, and Yi.
    re.compile(rf"{_DATE_FOLDERS}{_HOUR}/{_MINUTE}(?:[-_.]?{_SECOND})?\.\w+$"),
    re.compile(rf"/{_YEAR}Y{_MONTH}M{_DAY}D{_HOUR}H/{_MINUTE}M{_SECOND}S{_REST}"),
    # ZoneMinder's deep scheme.
    re.compile(rf"/(?P<year>\d\d)/{_MONTH}/{_DAY}/{_HOUR}/{_MINUTE}/{_SECOND}/(?=\d+-video\.\w+$)"),
]
_UNIX = re.compile(r"(?<![^-_. ])(\d{10})(?:\.?(\d{3})(?:\d{3})?)?(?![^-_. ])")
_DATE_FOLDER = re.compile(r"/20\d\d(?:[-_./]?\d\d){0,3}(?:[AP]M)?(?:/\d\d)?(?=/|$)")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]+(?:[-_ ]?\d{1,3})?(?![^\W_])")


class Dated(NamedTuple):
    """What a path says of its clip."""

    start_s: float
    """Unix time."""
    series: str
    """The path without its times and serial numbers. It is the same for all clips of one camera."""
    camera: str | None = None
    """Its name in a Frigate tree."""
    or_later_s: float | None = None
    """The other reading of a local time in the hour that repeats when daylight saving ends."""
    bare_number: bool = False
    """The time was read from digits that could also count the files."""


def date_of(path: str) -> Dated | None:
    """Read an absolute path with forward slashes. A time that names no zone is local, as set by TZ."""
    if found := _FRIGATE.search(path):
        return _dated(found, f"{path[: found.start()]}/{found['camera']}", UTC)
    folder, _, name = path.rpartition("/")
    for pattern in _IN_NAME:
        if (found := pattern.search(name)) and (dated := _dated(found, _series(folder, found))):
            return dated
    for pattern in _IN_FOLDERS:
        if found := pattern.search(path):
            parts = found.groupdict()
            within = parts.get("camera") or re.sub(r"(?<![^/])\d\d/", "", parts.get("between") or "")
            if dated := _dated(found, f"{path[: found.start()]}/{within}"):
                return dated._replace(bare_number=parts.get("colon") == "")
    if (found := _UNIX.search(name)) and _EARLIEST_UNIX_S <= int(found[1]) <= time.time() + DAY_S:
        return Dated(float(f"{found[1]}.{found[2] or 0}"), _series(folder, found), bare_number=True)
    return None


def camera_of_folder(folder: str) -> str | None:
    """The camera whose hour this absolute path would hold in a Frigate tree."""
    found = _FRIGATE_CAMERA.search(folder)
    return found["camera"] if found else None


def _series(folder: str, time_in_name: re.Match[str]) -> str:
    """Words such as "yard" and "ch02" tell cameras apart. Other numbers are end times, sizes and counts."""
    name = time_in_name.string
    rest = f"{name[: time_in_name.start()]}/{name[time_in_name.end() :]}"
    return "/".join([_DATE_FOLDER.sub("", folder), *_WORD.findall(rest)])


def _dated(found: re.Match[str], series: str, zone: tzinfo | None = None) -> Dated | None:
    parts = found.groupdict()
    if "one" in parts:
        month, day = sorted((int(parts["one"]), int(parts["other"])))
        if month != day <= 12:
            return None  # Either could be the month.
    else:
        month, day = int(parts["month"]), int(parts["day"])
    year, hour = 2000 + int(parts["year"]) % 100, int(parts["hour"])
    if (half := parts.get("half")) and hour <= 12:
        hour = hour % 12 + 12 * (half in "Pp")
    if stated := parts.get("zone"):
        zone = _zone(stated)
    try:
        start = datetime(
            year, month, day, hour, int(parts["minute"]), int(parts.get("second") or 0), tzinfo=zone
        )
    except ValueError:
        return None
    start += timedelta(milliseconds=int(parts.get("milliseconds") or 0))
    # In the skipped hour the second reading is the earlier. The first is that of a clock not yet put forward.
    first_s, second_s = start.timestamp(), start.replace(fold=1).timestamp()
    return Dated(first_s, series, parts.get("camera"), second_s if second_s > first_s else None)


def _zone(text: str) -> tzinfo:
    if text.endswith(("Z", "UTC")):
        return UTC
    offset = timedelta(hours=int(text[1:3]), minutes=int(text[-2:]))
    return timezone(-offset if text[0] == "-" else offset)
