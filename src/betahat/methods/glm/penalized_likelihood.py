"""What the methods that minimise a mean loss plus an elastic-net penalty share, whatever the family."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.path import Grid, grid_at, runs
from betahat.data.table import Given
from betahat.families.family import Family
from betahat.methods.axes import L1_RATIO, PENALTY, Axis, Values, penalties, weaker_penalties
from betahat.methods.base import TunedMethod, parameters
from betahat.methods.regression.penalties import LEAST_L1_RATIO, column_penalty, group_penalty
from betahat.sample.folds import Subset
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample
from betahat.sample.row_problem import RowProblem
from betahat.solvers.glm_path.freedom import degrees_of_freedom
from betahat.solvers.glm_path.path import FEW_VARIABLES, glm_path, largest_strength
from betahat.solvers.glm_path.problem import Functions, GLMProblem
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.working_set import UNCONVERGED

N_PENALTIES = 30


@parameters
class PenalizedLikelihoodMethod(TunedMethod):
    alpha: Values = None
    l1_ratio: Values = 1.0
    penalty_factor: Given = None
    bounds: Given = None
    groups: Given = None
    fit_intercept: bool = True
    standardize: bool = True

    rules: ClassVar[tuple[str, ...]] = ("cv", "cv1se", "aic", "bic")
    takes_offset = True
    separation: ClassVar[str]  # when its likelihood has no maximum

    @abstractmethod
    def response(self, part: Part) -> tuple[Family, Vector]:
        """The family for a training set, and the response of every row of the sample as that reads it."""

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY, L1_RATIO)

    def problem(self, part: Part) -> Problem:
        is_ridge = np.isscalar(self.l1_ratio) and self.l1_ratio == 0
        part.sample.design.screens |= part.rows.n_columns >= FEW_VARIABLES and not is_ridge
        return part.row_problem(self._has_intercept(part), bool(self.standardize))

    def _has_intercept(self, part: Part) -> bool:
        return bool(self.fit_intercept and part.rows.layout.intercept)

    def _glm_problem(self, part: Part) -> GLMProblem:
        columns, (family, y), offsets = self.problem(part), self.response(part), part.rows.whole.offsets
        assert isinstance(columns, RowProblem)
        return GLMProblem(
            columns, family, y[columns.rows], None if offsets is None else offsets[columns.rows]
        )

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        """Along one run of the grid."""
        layout = part.rows.layout
        penalty = column_penalty(grid, self.penalty_factor, self.bounds, layout, self.problem(part).scaling)
        if self.groups is None:
            return penalty
        return group_penalty(penalty, self.groups, layout, spans_classes=part.rows.n_classes > 2)

    def _along_runs(self, part: Part, grid: Grid) -> Iterator[tuple[slice, Penalty]]:
        return ((run, self._penalty(part, grid_at(grid, run))) for run in runs(grid))

    def _depth(self, part: Part) -> float:
        """The end of an automatic grid, as a share of the penalty that empties the model."""
        return 1e-3 if part.rows.n_columns < part.size else 1e-2

    def _largest_strength(self, part: Part, penalty: Penalty) -> float:
        return largest_strength(self._glm_problem(part), penalty)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        largest = self._largest_strength(part, self._penalty(part, {"alpha": np.ones(1)}))
        largest, share = penalties(largest, False)[0] * (1 + 1e-6), max(setting["l1_ratio"], LEAST_L1_RATIO)
        return np.asarray(largest * np.geomspace(1 / share, self._depth(part), N_PENALTIES))

    def longer_grid(self, grid: Grid) -> Grid | None:
        return weaker_penalties(grid)

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self.problem(sample.whole)

    def _solve(self, part: Part, penalty: Penalty) -> Functions:
        """Of the standardised columns."""
        return glm_path(self._glm_problem(part), penalty)

    def _functions(self, part: Part, grid: Grid) -> Functions:
        """At every point of a grid, in the units of the data."""
        scaling = self.problem(part).scaling
        solved = [self._solve(part, penalty) for _, penalty in self._along_runs(part, grid)]
        coef = np.concatenate([each.coef for each in solved]) if solved[1:] else solved[0].coef
        coef *= scaling.multiplier
        intercept = np.concatenate([each.intercept for each in solved]) - coef @ scaling.centre
        return Functions(coef, intercept, all(each.converged for each in solved))

    def _shortfall(self, grid: Grid, functions: Functions) -> str:
        advice = f" If {self.separation} there is no fit without a penalty: use a positive alpha."
        return "" if functions.converged else UNCONVERGED + advice * (not grid["alpha"].all())

    def _freedom(self, part: Part, grid: Grid, functions: Functions) -> Vector:
        """The degrees of freedom of functions in the units of the data, intercepts included."""
        problem = self._glm_problem(part)
        scaling = problem.columns.scaling
        intercept = functions.intercept + functions.coef @ scaling.centre
        coef = functions.coef / (scaling.multiplier + (scaling.multiplier == 0))
        return np.concatenate(
            [
                degrees_of_freedom(problem, penalty, Functions(coef[run], intercept[run]))
                for run, penalty in self._along_runs(part, grid)
            ]
        )
