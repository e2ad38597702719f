"""A general quadratic penalty (b - m)' Omega (b - m), reduced to ordinary ridge (Elden, 1977).

The directions that Omega leaves free are fitted by least squares and projected out. The rest are scaled
so that their penalty is the identity.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core import qr
from betahat.core import spectrum as spectra
from betahat.core.arrays import EPSILON, Matrix, Vector
from betahat.core.errors import InputError
from betahat.core.spectrum import Spectrum
from betahat.sample.problem import Problem


@dataclass(frozen=True)
class StandardForm:
    """The solution is `base` plus ridge on `spectrum`."""

    spectrum: Spectrum
    base: Vector
    free: Matrix  # rows of coefficients whose fitted values are an orthonormal basis of the free part


def standard_form(problem: Problem, matrix: Matrix | None, prior: Vector | None) -> StandardForm:
    """`matrix` and `prior` are in the units of the standardised coefficients."""
    n_columns = problem.n_columns
    if matrix is None and prior is None:
        return StandardForm(problem.spectrum, np.zeros(n_columns), np.zeros((0, n_columns)))
    root = problem.root()
    prior = np.zeros(n_columns) if prior is None else prior
    response = root.response - root.columns @ prior
    if matrix is None:
        plain = problem.spectrum
        projections = plain.directions() @ (response @ root.columns) / np.sqrt(plain.variances)
        return StandardForm(
            Spectrum(plain.variances, projections, plain.combine), prior, np.zeros((0, n_columns))
        )

    unpenalized, penalized = _directions(matrix)
    free_part = qr.from_rows(root.columns @ unpenalized, response[:, None], root.noise @ np.abs(unpenalized))
    free = (unpenalized[:, free_part.kept] @ free_part.inverse).T
    basis = root.columns @ free.T
    noise = root.noise @ np.abs(penalized)
    penalized = penalized - free.T @ (basis.T @ root.columns @ penalized)
    rest = spectra.from_qr(qr.from_rows(root.columns @ penalized, response[:, None], noise))
    spectrum = Spectrum(rest.variances, rest.projections, lambda weights: rest.combine(weights) @ penalized.T)
    return StandardForm(spectrum, prior + response @ basis @ free, free)


def _directions(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """Columns that span the null space of the penalty, and columns on which it is the identity."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    noise = 8 * len(values) * EPSILON * np.abs(values).max()
    if values[0] < -100 * noise:
        raise InputError("penalty_matrix has a negative eigenvalue. It must be positive semi-definite.")
    vectors /= scale[:, None]
    positive = values > noise
    return vectors[:, ~positive], vectors[:, positive] / np.sqrt(values[positive])
