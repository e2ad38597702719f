"""Mahalanobis distances from many rows to a few classes, at half the cost of a product with each.

A distance is the length of `G [x 1]`, which a rotation of G to a triangle leaves as it is. The same band of
rows from every class's triangle makes one matrix, and its product skips the columns that are zero there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from betahat.core.arrays import Matrix, Predictors, Vector, dense, slices

BAND_ROWS = 128  # of all the classes together: enough for an efficient product
PIECE_ROWS = 512


@dataclass(frozen=True)
class Triangles:
    n_classes: int
    bands: list[Matrix]

    @classmethod
    def of(cls, maps: Sequence[Matrix]) -> Self:
        """From each class's G, whose last column is its constant."""
        triangles = np.asarray(np.linalg.qr(np.array(maps), mode="r"))
        n_classes, height, width = triangles.shape
        bands = slices(height, max(8, BAND_ROWS // n_classes))
        return cls(n_classes, [triangles[:, b, b.start :].reshape(-1, width - b.start) for b in bands])

    def squared_distances(self, X: Predictors, centre: Vector) -> Matrix:
        """Classes x rows, for the rows less the centre."""
        distances = np.zeros((self.n_classes, X.shape[0]))
        buffer = np.ones((PIECE_ROWS, len(centre) + 1))
        for rows in slices(X.shape[0], PIECE_ROWS):
            centred = buffer[: rows.stop - rows.start]
            np.subtract(dense(X[rows]), centre, out=centred[:, :-1])
            for band in self.bands:
                values = (band @ centred[:, -band.shape[1] :].T).reshape(self.n_classes, -1, len(centred))
                distances[:, rows] += np.einsum("kbi,kbi->ki", values, values)
        return distances
