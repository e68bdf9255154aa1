"""Numbers and names as people read them."""

import re
from collections.abc import Sequence

DAY_S = 86_400
_MOST_LISTED = 5
_NUMBER = re.compile(r"0*([0-9]+)")


def duration(seconds: float) -> str:
    """Return a length of time in words, such as "4.2 seconds" or "47 hours"."""
    units = (120, 1, "second"), (7200, 60, "minute"), (4 * DAY_S, 3600, "hour")
    unit_s, unit = next((unit[1:] for unit in units if seconds < unit[0]), (DAY_S, "day"))
    amount = seconds / unit_s
    return counted(round(amount, 1 if amount < 10 else 0), unit)


def counted(count: float, noun: str) -> str:
    """Return "1 clip" or "1,200 clips"."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def natural_key(name: str) -> tuple[str, str]:
    """Return a sort key that ignores case and puts "clip9" before "Clip10"."""
    # A number sorts before any letter, then by its count of digits.
    return _NUMBER.sub(lambda found: f"\0{len(found[1]):09}{found[1]}", name.casefold()), name
