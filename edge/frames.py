"""What the outside world hands to the pipeline and to training."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Region = tuple[float, float, float, float]
"""Left, top, right and bottom in working pixels."""


class Colour(Protocol):
    """A frame's colours, which cost nothing until they are asked for."""

    def rgb(self, longest_side: int) -> Bytes:
        """Make the upright (height, width, 3) picture, shrunk to fit."""

    def chroma(self) -> tuple[Bytes, Bytes] | None:
        """Return the upright U and V planes, of any size, in which grey is 128. A grey format has none."""


class Stillness(Protocol):
    """Tells whether anything has happened between two pictures."""

    def shrunk(self, frame: "Frame") -> Bytes:
        """Return the frame's picture as the other methods take it."""

    def differ(self, picture: Bytes, other: Bytes) -> bool:
        """Whether the frames between two pictures are worth decoding."""

    def has_marks(self, picture: Bytes, background: Bytes | None) -> bool:
        """The same for a picture that would show the background, or be blank, if nothing had moved."""


class Sleep:
    """Comes with the frames of a source that can leave some undecoded, and takes the pipeline's answer."""

    check: Stillness | None = None
    """While it is set, the source may skip frames between pictures that do not differ by it."""


class Frame(NamedTuple):
    """One decoded picture, in the order of `Pipeline.step`'s arguments."""

    luma: Bytes
    """(height, width), upright. Rows may be padded, and the array may be read-only."""
    time_s: float
    """Stream time. It never runs backwards within a clip or a connection."""
    limited_range: bool = False
    """Black is 16 and white is 235, as in most video, rather than 0 and 255."""
    damaged: bool = False
    """The decoder reported an error in this picture, or in one that it builds on."""
    wall_s: float | None = None
    """Unix time, where it is known."""
    colour: Colour | None = None
    still: bool = False
    """It was not decoded, since nothing moved. The picture is one from up to 2 s before."""
    sleep: Sleep | None = None


class Clip(Protocol):
    """Footage that can be pickled and read any number of times."""

    @property
    def name(self) -> str:
        """What to call the clip in results and messages."""

    def frames(self) -> Iterator[Frame]:
        """Yield every frame, with times counted from the first."""
