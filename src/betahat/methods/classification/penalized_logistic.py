"""Logistic regression with a lasso, ridge or elastic-net penalty (ESL 4.4.4 and 18.3.2)."""

from typing import Any, ClassVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, ratio
from betahat.core.path import ABSENT, Grid, LogitPath, Path, grid_at, grid_size, runs
from betahat.methods.axes import L1_RATIO, PENALTY, Axis, penalties, weaker_penalties
from betahat.methods.base import Tuned, chosen_value, estimator
from betahat.methods.classification.base import LinearClassifier
from betahat.methods.regression.penalized import LEAST_L1_RATIO, column_penalty
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.row_problem import RowProblem
from betahat.solvers.glm.logit_path.freedom import degrees_of_freedom
from betahat.solvers.glm.logit_path.path import Logits, largest_strength, logit_path
from betahat.solvers.penalized.penalty import Penalty
from betahat.solvers.penalized.working_set import UNCONVERGED
from betahat.tuning import criteria
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import LOG_LOSS
from betahat.tuning.scoring import Request, score_now

N_PENALTIES = 30
SEPARATED = " If the classes are separated there is no fit without a penalty: use a positive alpha."


def _with_exact_shares(levels: Matrix, flat: Mask, log_weights: Vector) -> Matrix:
    """Classes with no slope keep the odds of their sizes. Exactly so, lest rounding decide a tie."""
    common = ratio(((levels - log_weights) * flat).sum(axis=1), flat.sum(axis=1))
    return np.where(flat, common[:, None] + log_weights, levels)


def _modelled(present: Indices) -> Indices:
    """The classes that get a linear function. Of two, the first is the reference."""
    return present[1:] if len(present) == 2 else present


@estimator
class PenalizedLogistic(Tuned, LinearClassifier):
    """Minimises the mean negative log-likelihood plus `alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)`.

    With more than two classes each has its own coefficients, all penalised alike, and the intercepts sum
    to zero. This is glmnet's objective, with `alpha` for its lambda and `l1_ratio` for its alpha.

    Parameters
    ----------
    alpha : float, sequence or None
        The automatic grid starts at the empty model, and is extended while its last point is the best.
    l1_ratio : float, sequence or None
        1 is the lasso, and 0 is ridge.
    penalty_factor, bounds
        As for `Lasso`. They apply to a column's coefficient in every class.
    tune : {"cv", "cv1se", "aic", "bic"}

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = PenalizedLogistic("cultivar ~ .", alpha=0.3).fit(load_example("wine"))
    >>> [name for name, coef in zip(model.columns_, model.coef_.T) if coef.any()]
    ['alcohol', 'od280/od315_of_diluted_wines', 'proline']
    """

    alpha: Any = None
    l1_ratio: Any = 1.0
    penalty_factor: Any = None
    bounds: Any = None
    fit_intercept: bool = True
    standardize: bool = True

    _title: ClassVar[str] = "Penalised logistic regression"
    _rules: ClassVar[tuple[str, ...]] = ("cv", "cv1se", "aic", "bic")
    alpha_ = chosen_value("alpha")
    l1_ratio_ = chosen_value("l1_ratio")

    def _axes(self) -> tuple[Axis, ...]:
        return (PENALTY, L1_RATIO)

    def _problem(self, part: Part) -> RowProblem:
        intercept = self.fit_intercept and part.rows.layout.intercept
        return part.row_problem(bool(intercept), bool(self.standardize))

    def _classes(self, part: Part) -> tuple[Indices, Indices]:
        """The classes that have rows here, and each row's place among them."""
        rows, present = self._problem(part).rows, part.class_weights() > 0
        return present.nonzero()[0], (present.cumsum() - 1)[part.rows.whole.classes[rows]]

    def _penalty(self, part: Part, grid: Grid) -> Penalty:
        """Along one run of the grid."""
        scaling = self._problem(part).scaling
        return column_penalty(grid, self.penalty_factor, self.bounds, part.rows.layout, scaling)

    def _automatic(self, part: Part, setting: dict[str, float]) -> Vector:
        problem, (present, classes) = self._problem(part), self._classes(part)
        penalty = self._penalty(part, {"alpha": np.ones(1)})
        largest = largest_strength(problem, classes, penalty) if len(present) > 1 else 0.0
        largest, share = penalties(largest, False)[0] * (1 + 1e-6), max(setting["l1_ratio"], LEAST_L1_RATIO)
        depth = 1e-3 if problem.n_columns < part.size else 1e-2
        return np.asarray(largest * np.geomspace(1 / share, depth, N_PENALTIES))

    def _extend(self, grid: Grid) -> Grid | None:
        return weaker_penalties(grid)

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        self._problem(sample.whole)

    def _path(self, part: Part, grid: Grid) -> Path:
        problem, (present, classes), shortfall = self._problem(part), self._classes(part), ""
        binary = part.rows.n_classes == 2
        coef = np.zeros((grid_size(grid), 1 if binary else part.rows.n_classes, problem.n_columns))
        intercept = np.full((grid_size(grid), part.rows.n_classes), ABSENT)
        intercept[:, present] = 0.0
        modelled = _modelled(present)
        for run in runs(grid) if len(present) > 1 else []:
            logits = logit_path(problem, classes, self._penalty(part, grid_at(grid, run)))
            slopes = np.multiply(logits.coef, problem.scaling.multiplier, out=logits.coef)
            coef[run, modelled - binary] = slopes
            levels = logits.intercept - slopes @ problem.scaling.centre
            if len(present) > 2 and problem.intercept:
                levels = _with_exact_shares(
                    levels, np.count_nonzero(slopes, axis=2) == 0, np.log(part.class_weights()[present])
                )
            intercept[run, modelled] = levels - levels.mean(axis=1, keepdims=True) * (len(present) > 2)
            if not logits.converged:
                shortfall = UNCONVERGED + SEPARATED * (not grid["alpha"].all())
        if binary:
            return LogitPath(grid, coef[:, 0], intercept[:, 1] - intercept[:, 0], shortfall=shortfall)
        return LogitPath(grid, coef, intercept, shortfall=shortfall)

    def _df(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LogitPath)
        problem, (present, classes) = self._problem(part), self._classes(part)
        if len(present) == 1:
            return np.zeros(len(path))
        coef, intercept = path.coef.reshape(len(path), -1, problem.n_columns), path.intercept
        if part.rows.n_classes > 2:
            coef, intercept = coef[:, _modelled(present)], intercept[:, _modelled(present)]
        intercept = intercept.reshape(len(path), -1) + coef @ problem.scaling.centre
        coef = coef / (problem.scaling.multiplier + (problem.scaling.multiplier == 0))

        def along(run: slice) -> Vector:
            penalty = self._penalty(part, grid_at(path.parameters, run))
            return degrees_of_freedom(problem, classes, penalty, Logits(coef[run], intercept[run], True))

        return np.concatenate([along(run) for run in runs(path.parameters)])

    def _criterion(self, part: Part, path: Path) -> Curve:
        n = part.size
        score = score_now(Request(path, part.subset, [LOG_LOSS]), part)
        assert score is not None
        error = criteria.information(self.tune, -n * score.means[0], self._df(part, path), n)
        return Curve(error, np.full(len(error), np.nan))
