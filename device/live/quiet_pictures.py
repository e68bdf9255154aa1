"""Pictures of a camera's view while nothing was wrong, to show beside an incident."""

import math
from typing import NamedTuple

from oddwatch.device.frames.pictures import to_jpeg, to_rgb
from oddwatch.edge.frames import Frame

INTERVAL_S = 10.0
MOST_PICTURES = 12
LEAD_S = 4.0
"""What raises an incident is often in view for so long before its start."""
LEAST_LEAD_S = 1.5
"""A later picture, as when the stream began with the thing in view, would pass that off as usual."""
_LONGEST_SIDE = 960


class _Picture(NamedTuple):
    time_s: float
    jpeg: bytes


class QuietPictures:
    """Keeps recent pictures in memory, and ever fewer older ones, since a change is reported long after.

    The scorer's thread calls `is_due`, and the writer's all else.
    """

    def __init__(self) -> None:
        self._pictures: list[_Picture] = []
        self._due_s, self._awaited = -math.inf, False

    def is_due(self, time_s: float) -> bool:
        """Whether to `add` the quiet frame of this stream time. A stuck disk leaves only one waiting."""
        if self._awaited or self._due_s - INTERVAL_S <= time_s < self._due_s:
            return False
        self._due_s, self._awaited = time_s + INTERVAL_S, True
        return True

    def add(self, frame: Frame) -> None:
        """Keep the frame, in the place of the picture that says the least."""
        now_s, self._awaited = frame.time_s, False
        pictures = [picture for picture in self._pictures if picture.time_s < now_s]
        pictures.append(_Picture(now_s, to_jpeg(to_rgb(frame, _LONGEST_SIDE))))

        def gap_for_its_age(index: int) -> float:
            before, own, after = (picture.time_s for picture in pictures[index - 1 : index + 2])
            return (after - before) / (now_s - own)

        if len(pictures) > MOST_PICTURES:
            del pictures[min(range(1, MOST_PICTURES), key=gap_for_its_age)]
        self._pictures = pictures

    def before(self, start_s: float) -> bytes | None:
        """The JPEG that best shows the view before an incident that starts at this stream time."""
        earlier = [picture for picture in self._pictures if picture.time_s <= start_s - LEAST_LEAD_S]
        clear = [picture for picture in earlier if picture.time_s <= start_s - LEAD_S]
        return (clear or earlier)[-1].jpeg if earlier else None

    def clear(self) -> None:
        """Forget them all."""
        self._pictures, self._due_s = [], -math.inf
