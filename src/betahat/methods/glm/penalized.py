"""Generalised linear models with a lasso, ridge or elastic-net penalty (Tay, Narasimhan and Hastie, 2023)."""

from dataclasses import replace
from typing import Self

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.families.family import Family
from betahat.families.gaussian import Gaussian
from betahat.families.links import LINKS, MeanPath
from betahat.families.named import Support
from betahat.families.tweedie import Tweedie
from betahat.methods.base import parameters
from betahat.methods.glm.base import AUTOMATIC, FamilyFit, FamilyMethod
from betahat.methods.glm.penalized_likelihood import N_PENALTIES, PenalizedLikelihoodMethod
from betahat.methods.regression.penalties import as_reported, column_penalty, in_response_units
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import Rows
from betahat.solvers.glm_path.problem import Functions
from betahat.solvers.glm_path.shape import shape_of_sparse_fit
from betahat.solvers.penalized.freedom import degrees_of_freedom
from betahat.solvers.penalized.path import largest_strength, penalized_path
from betahat.solvers.penalized.penalty import Penalty
from betahat.tuning import criteria
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import DEVIANCE, SQUARED_ERROR, Metric, deviance
from betahat.tuning.scoring import training_score
from betahat.tuning.search import CROSS_VALIDATED


class PenalizedGLMFit(FamilyFit):
    def facts(self) -> list[str]:
        caveat = "With this link the loss is not convex, so the optimum may be local."
        return super().facts() + [caveat] * (not self.distribution.is_quadratically_solved)


@parameters
class PenalizedGLMMethod(PenalizedLikelihoodMethod, FamilyMethod):
    title = "Penalised generalised linear model"
    record = PenalizedGLMFit
    separation = "the columns can single out rows at an end of the response's range, such as zeros,"

    @property
    def _is_least_squares(self) -> bool:
        return self.distribution == Gaussian()

    def check(self) -> None:
        super().check()
        if self.link and LINKS[self.link].power and not self._is_least_squares:
            raise InputError(
                f"With the {self.link} link some coefficients give no valid mean, so a penalised path may "
                "not exist. Use link='log', or GLM for a fit without a penalty."
            )
        if self.power is not None and self.power > 2:
            raise InputError(
                f"With power={self.power:g} the loss is not convex, so a penalised path may jump. Use a "
                "power from 1 to 2, or GLM for a fit without a penalty."
            )

    def suited_to(self, rows: Rows) -> Self:
        method = super().suited_to(rows)
        if not method.estimates_shape or not rows.n_columns:
            return method
        return replace(method, shape=method.estimated_shape(Sample(rows).whole))

    def estimated_shape(self, part: Part) -> float:
        """The negative binomial's. It does not depend on `alpha`, `l1_ratio`, `groups` or the folds."""
        problem, grid = self._glm_problem(part), {"alpha": np.geomspace(1, self._depth(part), N_PENALTIES)}
        lasso = column_penalty(
            grid, self.penalty_factor, self.bounds, part.rows.layout, problem.columns.scaling
        )
        return shape_of_sparse_fit(problem, lasso, part.size)

    def response(self, part: Part) -> tuple[Family, Vector]:
        return self.distribution, part.rows.whole.y[:, 0]

    def _is_own_deviance(self, metric: str | None) -> bool:
        is_squared = metric == SQUARED_ERROR.name and self.family in (Gaussian.name, AUTOMATIC)
        return is_squared or metric in (None, DEVIANCE, f"{self.family}_{DEVIANCE}")

    def loss(self, rows: Rows) -> Metric:
        if not self._is_own_deviance(self.metric):
            return super().loss(rows)
        return SQUARED_ERROR if self.family == Gaussian.name else deviance(self.distribution)

    def tunes_by(self, metric: str | None) -> bool:
        return self.tune in CROSS_VALIDATED or self._is_own_deviance(metric)

    def problem(self, part: Part) -> Problem:
        if self._is_least_squares:
            return part.problem(self._has_intercept(part), bool(self.standardize), screens=True)
        return super().problem(part)

    def _largest_strength(self, part: Part, penalty: Penalty) -> float:
        if self._is_least_squares:
            return largest_strength(self.problem(part), penalty)
        return super()._largest_strength(part, penalty)

    def tuning_grid(self, part: Part) -> Grid:
        grid, has_unit = self.grid(part), self._is_least_squares and self.is_automatic()
        return in_response_units(grid, self.problem(part)) if has_unit else grid

    def _solve(self, part: Part, penalty: Penalty) -> Functions:
        if not self._is_least_squares:
            return super()._solve(part, penalty)
        solution = penalized_path(problem := self.problem(part), penalty)
        intercept = np.tile(problem.y_centre, (len(penalty), 1))
        return Functions(solution.coef[:, None], intercept, solution.converged)

    def path(self, part: Part, grid: Grid) -> Path:
        functions = self._functions(part, grid)
        return MeanPath(
            as_reported(grid),
            functions.coef[:, 0],
            functions.intercept[:, 0],
            link=self.distribution.link_name,
            shortfall=self._shortfall(grid, functions),
            precise=self.problem(part).precise,
        )

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        """Without the intercept, as for least squares."""
        assert isinstance(path, MeanPath)
        problem = self.problem(part)
        if self._is_least_squares:
            along = self._along_runs(part, path.parameters)
            return np.concatenate([degrees_of_freedom(problem, each, path.coef[run]) for run, each in along])
        functions = Functions(path.coef[:, None], path.intercept[:, None])
        return (self._freedom(part, path.parameters, functions) - problem.intercept).clip(0.0)

    def criterion(self, part: Part, path: Path) -> Curve:
        self._check_likelihood(part)
        family, y, weights = self.distribution, part.rows.whole.y[:, 0], part.weights
        y, weights = y[weights > 0], weights[weights > 0]
        if family.has_dispersion or Support.of(part.rows).is_whole:
            n, sizes, repeats = part.size, np.ones(len(y)), weights * (part.size / weights.sum())
        else:  # each row is one total, over so many trials or so much exposure
            n, sizes, repeats = len(y), weights, np.ones(len(y))
        mean = training_score(path, part, self.loss(part.rows)).means[0]
        if family.has_dispersion:  # which, as in R, is taken to be the mean deviance
            mean = np.maximum(mean, 1e-26 * mean.max() + 1e-300)
            likelihood = np.array([repeats @ family.saturated(y, sizes, each) for each in mean]) - n / 2
        else:
            likelihood = repeats @ family.saturated(y, sizes, 1.0) - repeats @ sizes * mean / 2
        df = self.degrees_of_freedom(part, path) + self._has_intercept(part) + family.has_dispersion
        error = criteria.information(self.tune, likelihood, df, n)
        return Curve(error, np.full(len(error), np.nan))

    def _check_likelihood(self, part: Part) -> None:
        family, support, reason = self.distribution, Support.of(part.rows), ""
        if family.name == Tweedie.name:
            reason = "a likelihood, and the Tweedie family's has no closed form"
        elif not (family.has_dispersion or support.is_whole or support.has_whole_totals):
            reason = f"a likelihood, and the {family.title} family has one only for whole counts"
        elif family.has_dispersion and self.is_automatic() and part.rows.n_columns + 1 >= part.size:
            reason = "more rows than columns, or it would favour a model that fits the noise exactly"
        if reason:
            raise InputError(f"tune={self.tune!r} needs {reason}. Use tune='cv'.")
