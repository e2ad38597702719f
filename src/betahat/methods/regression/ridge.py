"""Ridge regression and general Tikhonov regularisation (ESL 3.4.1)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector, dense
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.data.pairing import square_by_name
from betahat.data.table import Given
from betahat.methods.axes import N_PENALTIES, PENALTY, Axis, Values, weaker_penalties
from betahat.methods.base import Final, UnitVariance, parameters
from betahat.methods.regression.base import per_column
from betahat.methods.regression.smoothing import SmootherFit, TunedSmootherMethod
from betahat.sample.problem import Problem
from betahat.sample.routes import Part
from betahat.solvers.penalized.path import penalized_path
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.spectral import filters
from betahat.solvers.spectral.smoother import Smoother
from betahat.solvers.spectral.tikhonov import StandardForm, standard_form

LARGEST_SPARSE_DECOMPOSITION = 2000
DF = Axis("df", 0.0, np.inf)


class RidgeFit(SmootherFit):
    method: "RidgeMethod"
    statistics: dict[str, Vector]

    @property
    def shrinkage(self) -> "pd.DataFrame":
        """For each principal component, its variance and the share of its fit that is kept (ESL 3.47)."""
        variances, shares = self.statistics["variances"], self.statistics["shrinkage"]
        components = pd.RangeIndex(1, len(shares) + 1, name="component")
        return pd.DataFrame({"variance": variances, "shrinkage": shares}, index=components)

    @property
    def constraint(self) -> tuple[float, float] | None:
        return (2.0, 1.0) if self.method.penalty_matrix is None and self.method.prior_mean is None else None


@parameters
class RidgeMethod(TunedSmootherMethod):
    alpha: Values = None
    df: Values = None
    penalty_matrix: Given = None
    prior_mean: Given = None

    title = "Ridge regression"
    record = RidgeFit

    def axes(self) -> tuple[Axis, ...]:
        if self.alpha is not None and self.df is not None:
            raise InputError("Give alpha or df, not both: each determines the other.")
        return (PENALTY if self.df is None else DF,)

    def _iterates(self, part: Part) -> bool:
        """Whether the data are sparse and too large to decompose, so that conjugate gradients must serve."""
        plain = self.df is None and self.penalty_matrix is None and self.prior_mean is None
        rows = part.rows
        return plain and rows.is_sparse and min(rows.n_rows, rows.n_columns) > LARGEST_SPARSE_DECOMPOSITION

    def problem(self, part: Part) -> Problem:
        if self._iterates(part):
            return part.row_problem(self.fit_intercept, self.standardize)
        return super().problem(part)

    def _form(self, part: Part) -> StandardForm:
        def compute() -> StandardForm:
            problem, prior = self.problem(part), None
            if self.prior_mean is not None:
                units = problem.scaling.multiplier + (problem.scaling.multiplier == 0)
                prior = per_column("prior_mean", self.prior_mean, part.rows.layout, 0.0) / units
            return standard_form(problem, self._matrix(part.rows.layout.names), prior)

        return part.kept(("ridge", self), compute)

    def _matrix(self, names: Sequence[str]) -> Matrix | None:
        if self.penalty_matrix is None:
            return None
        given: Given = square_by_name(self.penalty_matrix, names, "penalty_matrix")
        size = len(names)
        matrix = np.asarray(dense(given) if hasattr(given, "toarray") else given, dtype=np.float64)
        is_square = matrix.shape == (size, size)
        if not (is_square and np.abs(matrix - matrix.T).max() <= 1e-10 * np.abs(matrix).max()):
            raise InputError(
                f"penalty_matrix must be symmetric and {size} by {size}. To penalise |Db|^2, pass D.T @ D."
            )
        return matrix

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        problem = self.problem(part)
        if self._iterates(part):
            typical = problem.diagonal.sum() / min(problem.n_rows, problem.n_columns) or 1.0
            return problem.weight * typical * np.geomspace(1e3, 1e-2, 30)
        variances = self._form(part).spectrum.variances
        if not len(variances):
            return np.ones(1)
        alphas = problem.weight * np.geomspace(1e3 * variances.sum(), 1e-3 * variances[-1], N_PENALTIES)
        return np.append(alphas[:-1], 0.0) if problem.has_least_squares else alphas

    def longer_grid(self, grid: Grid) -> Grid | None:
        return weaker_penalties(grid) if len(grid["alpha"]) < N_PENALTIES else None

    def _penalties(self, part: Part, grid: Grid) -> Vector:
        """On the scale of the standardised problem."""
        if "df" not in grid:
            return np.asarray(grid["alpha"] / self.problem(part).weight)
        form = self._form(part)
        least, most = len(form.free), self.fullest(part)
        if part.subset is None and not (least <= grid["df"][0] and grid["df"][-1] <= most):
            raise InputError(f"df must be from {least} to {most} for these columns, not {self.df!r}.")
        return filters.penalties_for_df(form.spectrum.variances, grid["df"] - least)

    def _shares(self, part: Part, grid: Grid) -> Matrix:
        return filters.ridge_shares(self._form(part).spectrum.variances, self._penalties(part, grid))

    def path(self, part: Part, grid: Grid) -> Path:
        problem, penalties = self.problem(part), self._penalties(part, grid)
        if self._iterates(part):
            solution = penalized_path(problem, Penalty.elastic(penalties, 0.0, problem.n_columns))
            return problem.path(grid, solution.coef, solution.shortfall)
        form = self._form(part)
        coef = filters.filtered(form.spectrum, filters.ridge_shares(form.spectrum.variances, penalties))
        coef += form.base
        return problem.path({**grid, "alpha": grid.get("alpha", penalties * problem.weight)}, coef)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        if self._iterates(part):
            return np.full(len(path), np.nan)
        if "df" in path.parameters:
            return path.parameters["df"]
        return np.asarray(len(self._form(part).free) + self._shares(part, path.parameters).sum(axis=1))

    def fullest(self, part: Part) -> float:
        form = self._form(part) if self.df is not None else None
        return len(form.free) + len(form.spectrum.variances) if form else 0.0

    def smoother(self, part: Part, grid: Grid) -> Smoother:
        form = self._form(part)
        return Smoother.of(self.problem(part), form.spectrum, self._shares(part, grid), form.free)

    def unit_variance(self, part: Part, path: Path) -> UnitVariance | None:
        return None if self._iterates(part) else super().unit_variance(part, path)

    def statistics(self, final: Final) -> dict[str, Vector]:
        if self._iterates(final.part):
            return {"variances": np.zeros(0), "shrinkage": np.zeros(0)}
        shares = self._shares(final.part, final.chosen.parameters)[0]
        return {"variances": self._form(final.part).spectrum.variances, "shrinkage": shares}
