"""Partial least squares (ESL algorithm 3.3), in the coordinates of the principal components.

There the Gram matrix is diagonal, and the first m score vectors are an orthonormal basis of a Krylov
space. Each is orthogonalised twice against all before it, so the path really ends at least squares.
"""

import numpy as np

from betahat.core.arrays import Indices, Matrix, Vector, ratio
from betahat.core.compile import kernel
from betahat.core.spectrum import Spectrum
from betahat.solvers.inner import inner


def _scores(spectrum: Spectrum, most: int) -> Matrix:
    scores = np.zeros((min(most, len(spectrum.variances)), len(spectrum.variances)))
    if len(scores):
        unit = np.abs(spectrum.projections).max() or 1.0
        _fill_scores(spectrum.variances / spectrum.variances[0], spectrum.projections / unit, scores)
    return scores


def fitted_coordinates(spectrum: Spectrum, counts: Indices) -> Matrix:
    """The fitted values on each principal component, for each number of PLS components."""
    scores = _scores(spectrum, int(counts.max()))
    fitted = np.zeros((len(scores) + 1, len(spectrum.variances)))
    np.cumsum(scores * (scores @ spectrum.projections)[:, None], axis=0, out=fitted[1:])
    fitted[len(spectrum.variances) :] = spectrum.projections
    return np.asarray(fitted[np.minimum(counts, len(scores))])


def degrees_of_freedom(spectrum: Spectrum, counts: Indices) -> Vector:
    """The trace of the derivative of the fit by the response (Kraemer and Sugiyama, 2011).

    It exceeds the number of components, because the components are chosen with the response.
    """
    rank, scores = len(spectrum.variances), _scores(spectrum, int(counts.max()))
    leverage = np.vstack([np.zeros(rank), np.cumsum(scores**2, axis=0)])[np.minimum(counts, len(scores))]
    fitted = fitted_coordinates(spectrum, counts) * np.sign(spectrum.projections)
    left = 1 - ratio(fitted, np.abs(spectrum.projections))
    return np.asarray(np.clip((1 - left * (1 - 2 * leverage)).sum(axis=1), np.minimum(counts, rank), rank))


@kernel(reorder=True)
def _fill_scores(variances: Vector, residual: Vector, scores: Matrix) -> None:
    """Rows stay zero once the residual is rounding noise."""
    size, total = len(residual), inner(residual, residual)
    for m in range(len(scores)):
        score = scores[m]
        if inner(residual, residual) <= 1e-28 * total:
            return
        for i in range(size):
            score[i] = variances[i] * residual[i]
        for k in range(2 * m):
            earlier = scores[k % m]
            overlap = inner(earlier, score)
            for i in range(size):
                score[i] -= overlap * earlier[i]
        square, overlap = inner(score, score), inner(score, residual)
        if square == 0:
            return
        for i in range(size):
            residual[i] -= overlap / square * score[i]
            score[i] /= np.sqrt(square)
