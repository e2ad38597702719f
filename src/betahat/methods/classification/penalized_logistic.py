"""Logistic regression with a lasso, ridge or elastic-net penalty (ESL 4.4.4 and 18.3.2)."""

from typing import ClassVar

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector, ratio
from betahat.core.path import ABSENT, Grid, LogitPath, Path, grid_size
from betahat.families.binomial import family_of_classes
from betahat.families.family import Family
from betahat.methods.base import parameters
from betahat.methods.classification.base import ClassifierMethod
from betahat.methods.glm.penalized_likelihood import PenalizedLikelihoodMethod
from betahat.sample.routes import Part
from betahat.solvers.glm_path.problem import Functions
from betahat.solvers.penalized.penalty import Penalty
from betahat.tuning import criteria
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import LOG_LOSS
from betahat.tuning.scoring import training_score


def _with_exact_shares(levels: Matrix, flat: Mask, log_weights: Vector) -> Matrix:
    """Classes with no slope keep the odds of their sizes. Exactly so, lest rounding decide a tie."""
    common = ratio(((levels - log_weights) * flat).sum(axis=1), flat.sum(axis=1))
    return np.where(flat, common[:, None] + log_weights, levels)


def _present(part: Part) -> Indices:
    """The classes that have rows in a training set."""
    return part.class_weights().nonzero()[0]


def _modelled(present: Indices) -> Indices:
    """The classes that get a linear function. Of two, the first is the reference."""
    return present[1:] if len(present) == 2 else present


@parameters
class PenalizedLogisticMethod(PenalizedLikelihoodMethod, ClassifierMethod):
    title: ClassVar[str] = "Penalised logistic regression"
    separation = "the classes are separated"

    def response(self, part: Part) -> tuple[Family, Vector]:
        present = _present(part)
        return family_of_classes(len(present), symmetric=True), present.searchsorted(part.rows.whole.classes)

    def _largest_strength(self, part: Part, penalty: Penalty) -> float:
        return super()._largest_strength(part, penalty) if len(_present(part)) > 1 else 0.0

    def path(self, part: Part, grid: Grid) -> Path:
        present, n_classes, shortfall = _present(part), part.rows.n_classes, ""
        modelled, binary = _modelled(present), n_classes == 2
        coef = np.zeros((grid_size(grid), 1 if binary else n_classes, part.rows.n_columns))
        intercept = np.full((grid_size(grid), n_classes), ABSENT)
        intercept[:, present] = 0.0
        if len(present) > 1:
            logits = self._functions(part, grid)
            levels, shortfall = logits.intercept, self._shortfall(grid, logits)
            if len(present) > 2 and self._has_intercept(part):
                flat = np.count_nonzero(logits.coef, axis=2) == 0
                levels = _with_exact_shares(levels, flat, np.log(part.class_weights()[present]))
            coef[:, modelled - binary] = logits.coef
            intercept[:, modelled] = levels - levels.mean(axis=1, keepdims=True) * (len(present) > 2)
        if binary:
            return LogitPath(grid, coef[:, 0], intercept[:, 1] - intercept[:, 0], shortfall=shortfall)
        return LogitPath(grid, coef, intercept, shortfall=shortfall)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, LogitPath)
        if len(present := _present(part)) == 1:
            return np.zeros(len(path))
        coef = path.coef.reshape(len(path), -1, part.rows.n_columns)
        intercept = path.intercept.reshape(len(path), -1)
        if part.rows.n_classes > 2:
            coef, intercept = coef[:, _modelled(present)], intercept[:, _modelled(present)]
        return self._freedom(part, path.parameters, Functions(coef, intercept))

    def criterion(self, part: Part, path: Path) -> Curve:
        n = part.size
        score = training_score(path, part, LOG_LOSS)
        error = criteria.information(self.tune, -n * score.means[0], self.degrees_of_freedom(part, path), n)
        return Curve(error, np.full(len(error), np.nan))
