"""The frozen analysis dictionary: Omega, the gallery that it searches, and how far a class reaches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oddwatch.edge.arrays import PackedModel, checked_rows
from oddwatch.edge.frames import Floats
from oddwatch.kernels.dictionary import nearest_rows, pack

Labels = NDArray[np.int32]

UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Dictionary(PackedModel):
    """n known samples of c classes, among p features.

    With z = x / ||x|| - centre, a sample takes the class of the gallery row at the least angle to Omega'z.
    Omega is blind to whatever the known classes share, so the distance is measured among all the features:
    it is the root of 2 - 2 cosine, where cosine = z'prototype / sqrt(||z||^2 - ||variation'z||^2).
    """

    centre: Floats
    """(p,)"""
    Omega: Floats
    """(p, width), with any PCA folded in."""
    gallery: Floats
    """(n, width): the columns of Omega'XZ."""
    labels: Labels
    """(n,) indices into `classes`."""
    classes: tuple[str, ...]
    prototypes: Floats
    """(c, p): (I - variation variation') times a class's mean z, scaled to give it a cosine of 1."""
    variation: Floats
    """(p, k): orthogonal directions in which samples of one class differ. The longer, the more forgiven."""
    lift: float
    """One more coordinate, which every sample has when angles are taken. Without it a line has only two."""
    reach: float
    """The distance from which a sample is unknown."""

    def __post_init__(self) -> None:
        if any(np.ndim(array) != 2 for array in (self.Omega, self.gallery, self.variation)):
            raise ValueError("Omega, gallery and variation must each have two axes")
        (p, width), n, c = np.shape(self.Omega), len(self.gallery), len(self.classes)
        if not (p and width and n) or len(set(self.classes)) != c:
            raise ValueError("Omega and gallery may not be empty, and classes must differ")
        if not np.isin(self.labels, np.arange(c)).all():
            raise ValueError(f"labels must be indices into the {c} classes")
        self._freeze(centre=(p,), Omega=(p, width), gallery=(n, width), prototypes=(c, p))
        self._freeze(variation=(p, np.shape(self.variation)[1]))
        self._freeze(np.int32, labels=(n,))
        if not (0 < self.lift < np.inf and 0 < self.reach < np.inf):
            raise ValueError("lift and reach must be finite and above 0")

    @cached_property
    def packed(self) -> Floats:
        """The kernel's argument of this name."""
        return pack(
            self.centre, self.Omega, self.gallery, self.labels, self.lift, self.prototypes, self.variation
        )

    def nearest(self, X: ArrayLike) -> tuple[Labels, Floats]:
        """Return the class index and the distance of each row of X (n, p): infinity if it is not finite."""
        rows = checked_rows(X, len(self.centre))
        labels, distances = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
        nearest_rows(rows, self.packed, labels, distances)
        return labels, distances

    def score(self, X: ArrayLike) -> Floats:
        """Return each row's distance over the reach. From 1 up, it is unknown."""
        return self.nearest(X)[1] / np.float32(self.reach)

    def predict(self, X: ArrayLike) -> NDArray[np.str_]:
        """Return the name of each row's class, or "unknown"."""
        labels, distances = self.nearest(X)
        return np.where(distances < np.float32(self.reach), np.array(self.classes)[labels], UNKNOWN)
