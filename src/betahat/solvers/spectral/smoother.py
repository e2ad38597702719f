"""Fits that are linear in the response (ESL 2.26): least squares, ridge and principal components."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Matrix, Predictors, Vector
from betahat.core.spectrum import Spectrum
from betahat.sample.problem import Problem


@dataclass(frozen=True)
class Smoother:
    """The prediction at x gives row i the weight w_i (intercept + u(x)' S u(x_i)) / total weight.

    The components u have unit variance, and S is diagonal, with one row of `shares` for each point.
    """

    centre: Vector
    components: Matrix  # one row of coefficients each, in the units of the data
    shares: Matrix
    intercept: bool
    weight: float

    @classmethod
    def of(
        cls, problem: Problem, spectrum: Spectrum, shares: Matrix, free: Matrix | None = None
    ) -> "Smoother":
        components = spectrum.coefficients(np.eye(len(spectrum.variances)))
        if free is not None and len(free):
            components = np.vstack([free, components])
            shares = np.hstack([np.ones((len(shares), len(free))), shares])
        components *= problem.scaling.multiplier
        return cls(problem.scaling.centre, components, shares, problem.intercept, problem.weight)

    def scores(self, X: Predictors) -> Matrix:
        if isinstance(X, np.ndarray):
            return np.asarray((X - self.centre) @ self.components.T)
        return np.asarray(X @ self.components.T - self.components @ self.centre)

    def leverage(self, scores: Matrix, power: int = 1) -> Matrix:
        """Rows x points, for one unit of weight. With power 2, the variance of the fit over that of y."""
        return np.asarray((self.intercept + scores**2 @ self.shares.T**power) / self.weight)

    def weights(self, at: Predictors, X: Predictors, row_weights: Vector) -> Matrix:
        """One row for each of `at`, one column for each training row, at the first point."""
        products = self.scores(at) * self.shares[0] @ self.scores(X).T
        return np.asarray((self.intercept + products) * row_weights / self.weight)
