"""Regression on derived directions (ESL 3.5): principal components and partial least squares."""

from typing import Any, ClassVar

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.methods.axes import Axis, thinned_counts
from betahat.methods.base import chosen_value, estimator
from betahat.methods.regression.base import TunedRegressor
from betahat.methods.regression.smoothing import TunedSmoother
from betahat.sample.routes import Part
from betahat.solvers.spectral import filters, pls
from betahat.solvers.spectral.smoother import Smoother

COMPONENTS = Axis("n_components", 0, np.inf, integer=True)


@estimator
class _ComponentRegressor(TunedRegressor):
    n_components: Any = None

    n_components_ = chosen_value("n_components")

    def _axes(self) -> tuple[Axis, ...]:
        return (COMPONENTS,)

    def _fullest(self, part: Part) -> int:
        return len(self._problem(part).spectrum.variances)

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        rank = self._fullest(part)
        return np.arange(rank + 1) if self._problem(part).has_least_squares else thinned_counts(0, rank)

    def _grid(self, part: Part) -> Grid:
        grid = super()._grid(part)
        if grid["n_components"][-1] > part.rows.n_columns:
            raise InputError(
                f"n_components is {grid['n_components'][-1]}, but n_features = {part.rows.n_columns}."
            )
        return grid


@estimator
class PCR(_ComponentRegressor, TunedSmoother):
    """Least squares on the first principal components (ESL 3.61).

    Parameters
    ----------
    n_components : int, sequence or None

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> PCR("progression ~ .", n_components=4).fit(load_example("diabetes")).df_
    4.0
    """

    _title: ClassVar[str] = "Principal components regression"

    def _path(self, part: Part, grid: Grid) -> Path:
        problem = self._problem(part)
        shares = filters.leading_shares(problem.spectrum, grid["n_components"])
        return problem.path(grid, filters.filtered(problem.spectrum, shares))

    def _df(self, part: Part, path: Path) -> Vector:
        return np.minimum(path.grid, float(self._fullest(part)))

    def _smoother(self, part: Part, grid: Grid) -> Smoother:
        problem = self._problem(part)
        return Smoother.of(
            problem, problem.spectrum, filters.leading_shares(problem.spectrum, grid["n_components"])
        )


@estimator
class PLS(_ComponentRegressor):
    """Partial least squares (ESL algorithm 3.3).

    Its degrees of freedom exceed its number of components, because the response helps to choose them.

    Parameters
    ----------
    n_components : int, sequence or None

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> PLS("progression ~ .", n_components=2).fit(load_example("diabetes")).df_ > 2
    True
    """

    _title: ClassVar[str] = "Partial least squares"

    def _path(self, part: Part, grid: Grid) -> Path:
        problem = self._problem(part)
        fitted = pls.fitted_coordinates(problem.spectrum, grid["n_components"])
        return problem.path(grid, problem.spectrum.coefficients(fitted))

    def _df(self, part: Part, path: Path) -> Vector:
        return pls.degrees_of_freedom(self._problem(part).spectrum, path.grid)
