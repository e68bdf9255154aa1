"""The seam at which something other than the kernels may apply a bundle's matrices."""

from collections.abc import Callable
from typing import Protocol

from oddwatch.edge.actions.dictionary import Dictionary, Labels
from oddwatch.edge.frames import Doubles, Floats
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.tracks.model import TrackModel

Errors = Callable[[Floats], Floats]
Raw = Callable[[Doubles], Floats]
Nearest = Callable[[Floats], tuple[Labels, Floats]]


class Backend(Protocol):
    """Makes a stateless stand-in for one method of each model. The online update stays with the kernels."""

    def errors(self, model: Combinations) -> Errors:
        """Return the equal of `model.errors`."""

    def raw(self, model: TrackModel) -> Raw:
        """Return the equal of `model.raw`."""

    def nearest(self, model: Dictionary) -> Nearest:
        """Return the equal of `model.nearest`."""
