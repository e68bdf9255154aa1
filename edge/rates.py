"""The lowest frame rate that can be judged."""

from oddwatch.edge.errors import InputError

GAP_S = 2.0
"""Frames further apart than this, and than three working intervals, are not compared."""
MOST_GAPS = 8
"""So many in a row are no outage, but times in another unit or too low a rate."""


class RateError(InputError):
    """Frames come too seldom to be judged."""


def too_slow(step_s: float) -> str:
    """Name a rate that is too low, and the remedy."""
    return (
        f"frames are {step_s:.3g} s apart ({1 / step_s:.2g} a second), too few to judge; "
        "set the camera or recorder to at least 1 frame a second, and better 5"
    )
