"""The singular value decomposition of the standardised columns (ESL 3.45): ridge, PCR, PLS and PCA."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import Matrix, Vector
from betahat.core.qr import QR

# Eigenvalues of cross-products have an absolute error of 1e-16 of the largest: keep nine digits of each.
SMALLEST_SHARE = 1e-7


@dataclass(frozen=True)
class Spectrum:
    """Principal components with non-zero variance, the largest first."""

    variances: Vector
    projections: Vector  # the response's coordinate on each component of unit length
    combine: Callable[[Matrix], Matrix]  # rows of weights on the directions, to rows of coefficients

    @classmethod
    def of_eigenpairs(cls, values: Vector, vectors: Matrix, correlation: Vector) -> "Spectrum":
        return cls(values, correlation @ vectors / np.sqrt(values), lambda weights: weights @ vectors.T)

    def coefficients(self, fitted: Matrix) -> Matrix:
        """The shortest coefficients whose fitted values have these coordinates on the components."""
        return self.combine(fitted / np.sqrt(self.variances))

    def directions(self, count: int | None = None) -> Matrix:
        """The leading principal directions, one a row."""
        return self.combine(np.eye(len(self.variances))[:count])


def from_gram(gram: Matrix, correlation: Vector, rank: int) -> Spectrum | None:
    """None where rounding has blurred the least of the `rank` components."""
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])
    if rank and values[-1] <= SMALLEST_SHARE * values[0]:
        return None
    return Spectrum.of_eigenpairs(values, vectors, correlation)


def from_qr(qr: QR) -> Spectrum:
    """By Jacobi rotations, which keep every digit of the small components whatever the columns' units."""
    if not qr.rank:
        return Spectrum(np.zeros(0), np.zeros(0), lambda weights: weights @ qr.columns)
    lengths, right, left, scaling, _, _ = lapack.dgejsv(qr.columns.T, joba=2, jobr=0, jobt=0, jobp=0)
    variances = (lengths * scaling[0] / scaling[1]) ** 2
    return Spectrum(variances, qr.responses[:, 0] @ left, lambda weights: weights @ right.T)
