"""Logistic regression with a lasso, ridge or elastic-net penalty (ESL 4.4.4 and 18.3.2)."""

from typing import ClassVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, ratio
from betahat.core.path import ABSENT, Grid, LogitPath, Path, grid_at, grid_size, runs
from betahat.data.table import Given
from betahat.families.binomial import family_of_classes
from betahat.families.family import Family
from betahat.methods.axes import L1_RATIO, PENALTY, Axis, Values, penalties, weaker_penalties
from betahat.methods.base import TunedMethod, parameters
from betahat.methods.classification.base import ClassifierMethod
from betahat.methods.regression.penalized import LEAST_L1_RATIO, column_penalty
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.row_problem import RowProblem
from betahat.solvers.glm_path.freedom import degrees_of_freedom
from betahat.solvers.glm_path.path import Functions, glm_path, largest_strength
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.working_set import UNCONVERGED
from betahat.tuning import criteria
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import LOG_LOSS
from betahat.tuning.scoring import training_score

N_PENALTIES = 30
SEPARATED = " If the classes are separated there is no fit without a penalty: use a positive alpha."


def _with_exact_shares(levels: Matrix, flat: Mask, log_weights: Vector) -> Matrix:
    """Classes with no slope keep the odds of their sizes. Exactly so, lest rounding decide a tie."""
    common = ratio(((levels - log_weights) * flat).sum(axis=1), flat.sum(axis=1))
    return np.where(flat, common[:, None] + log_weights, levels)


def _family(present: Indices) -> Family:
    return family_of_classes(len(present), symmetric=True)


def _modelled(present: Indices) -> Indices:
    """The classes that get a linear function. Of two, the first is the reference."""
    return present[1:] if len(present) == 2 else present


@parameters
class PenalizedLogisticMethod(TunedMethod, ClassifierMethod):
    alpha: Values = None
    l1_ratio: Values = 1.0
    penalty_factor: Given = None
    bounds: Given = None
    fit_intercept: bool = True
    standardize: bool = True

    title: ClassVar[str] = "Penalised logistic regression"
    rules: ClassVar[tuple[str, ...]] = ("cv", "cv1se", "aic", "bic")

    def axes(self) -> tuple[Axis, ...]:
        return (PENALTY, L1_RATIO)

    def problem(self, part: Part) -> RowProblem:
        intercept = self.fit_intercept and part.rows.layout.intercept
        return part.row_problem(bool(intercept), bool(self.standardize))

    def _classes(self, part: Part) -> tuple[Indices, Indices]:
        """The classes that have rows here, and each row's place among them."""
        rows, present = self.problem(part).rows, part.class_weights() > 0
        return present.nonzero()[0], (present.cumsum() - 1)[part.rows.whole.classes[rows]]

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        """Along one run of the grid."""
        scaling = self.problem(part).scaling
        return column_penalty(grid, self.penalty_factor, self.bounds, part.rows.layout, scaling)

    def automatic_grid(self, part: Part, setting: dict[str, float]) -> Vector:
        problem, (present, classes) = self.problem(part), self._classes(part)
        penalty = self._penalty(part, {"alpha": np.ones(1)})
        largest = largest_strength(problem, _family(present), classes, penalty) if len(present) > 1 else 0.0
        largest, share = penalties(largest, False)[0] * (1 + 1e-6), max(setting["l1_ratio"], LEAST_L1_RATIO)
        depth = 1e-3 if problem.n_columns < part.size else 1e-2
        return np.asarray(largest * np.geomspace(1 / share, depth, N_PENALTIES))

    def longer_grid(self, grid: Grid) -> Grid | None:
        return weaker_penalties(grid)

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self.problem(sample.whole)

    def path(self, part: Part, grid: Grid) -> Path:
        problem, (present, classes), shortfall = self.problem(part), self._classes(part), ""
        binary = part.rows.n_classes == 2
        coef = np.zeros((grid_size(grid), 1 if binary else part.rows.n_classes, problem.n_columns))
        intercept = np.full((grid_size(grid), part.rows.n_classes), ABSENT)
        intercept[:, present] = 0.0
        modelled = _modelled(present)
        for run in runs(grid) if len(present) > 1 else []:
            logits = glm_path(problem, _family(present), classes, self._penalty(part, grid_at(grid, run)))
            slopes = np.multiply(logits.coef, problem.scaling.multiplier, out=logits.coef)
            coef[run, modelled - binary] = slopes
            levels = logits.intercept - slopes @ problem.scaling.centre
            if len(present) > 2 and problem.intercept:
                flat = np.count_nonzero(slopes, axis=2) == 0
                levels = _with_exact_shares(levels, flat, np.log(part.class_weights()[present]))
            intercept[run, modelled] = levels - levels.mean(axis=1, keepdims=True) * (len(present) > 2)
            if not logits.converged:
                shortfall = UNCONVERGED + SEPARATED * (not grid["alpha"].all())
        if binary:
            return LogitPath(grid, coef[:, 0], intercept[:, 1] - intercept[:, 0], shortfall=shortfall)
        return LogitPath(grid, coef, intercept, shortfall=shortfall)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LogitPath)
        problem, (present, classes) = self.problem(part), self._classes(part)
        if len(present) == 1:
            return np.zeros(len(path))
        coef, intercept = path.coef.reshape(len(path), -1, problem.n_columns), path.intercept
        if part.rows.n_classes > 2:
            coef, intercept = coef[:, _modelled(present)], intercept[:, _modelled(present)]
        intercept = intercept.reshape(len(path), -1) + coef @ problem.scaling.centre
        coef = coef / (problem.scaling.multiplier + (problem.scaling.multiplier == 0))

        def along(run: slice) -> Vector:
            penalty = self._penalty(part, grid_at(path.parameters, run))
            functions = Functions(coef[run], intercept[run], True)
            return degrees_of_freedom(problem, _family(present), classes, penalty, functions)

        return np.concatenate([along(run) for run in runs(path.parameters)])

    def criterion(self, part: Part, path: Path) -> Curve:
        n = part.size
        score = training_score(path, part, LOG_LOSS)
        error = criteria.information(self.tune, -n * score.means[0], self.degrees_of_freedom(part, path), n)
        return Curve(error, np.full(len(error), np.nan))
