"""Regression on derived directions (ESL 3.5): principal components and partial least squares."""

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.methods.axes import Axis, Values, thinned_counts
from betahat.methods.base import parameters
from betahat.methods.regression.base import TunedLinearMethod
from betahat.methods.regression.smoothing import TunedSmootherMethod
from betahat.sample.routes import Part
from betahat.solvers.spectral import filters, pls
from betahat.solvers.spectral.smoother import Smoother

COMPONENTS = Axis("n_components", 0, np.inf, integer=True)


@parameters
class _ComponentMethod(TunedLinearMethod):
    n_components: Values = None

    def axes(self) -> tuple[Axis, ...]:
        return (COMPONENTS,)

    def fullest(self, part: Part) -> int:
        return len(self.problem(part).spectrum.variances)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        rank = self.fullest(part)
        return np.arange(rank + 1) if self.problem(part).has_least_squares else thinned_counts(0, rank)

    def grid(self, part: Part) -> Grid:
        grid = super().grid(part)
        if grid["n_components"][-1] > part.rows.n_columns:
            raise InputError(
                f"n_components is {grid['n_components'][-1]}, but n_features = {part.rows.n_columns}."
            )
        return grid


@parameters
class PCRMethod(_ComponentMethod, TunedSmootherMethod):
    title = "Principal components regression"

    def path(self, part: Part, grid: Grid) -> Path:
        problem = self.problem(part)
        shares = filters.leading_shares(problem.spectrum, grid["n_components"])
        return problem.path(grid, filters.filtered(problem.spectrum, shares))

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return np.minimum(path.grid, float(self.fullest(part)))

    def smoother(self, part: Part, grid: Grid) -> Smoother:
        problem = self.problem(part)
        shares = filters.leading_shares(problem.spectrum, grid["n_components"])
        return Smoother.of(problem, problem.spectrum, shares)


@parameters
class PLSMethod(_ComponentMethod):
    title = "Partial least squares"

    def path(self, part: Part, grid: Grid) -> Path:
        problem = self.problem(part)
        fitted = pls.fitted_coordinates(problem.spectrum, grid["n_components"])
        return problem.path(grid, problem.spectrum.coefficients(fitted))

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        return pls.degrees_of_freedom(self.problem(part).spectrum, path.grid)
