"""The models with no predictors, which every method in a comparison has to beat."""

from typing import ClassVar

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.path import ABSENT, Grid, LinearPath, LogitPath, Path
from betahat.methods.base import estimator
from betahat.methods.classification.base import LinearClassifier
from betahat.methods.regression.base import LinearRegressor
from betahat.sample.folds import Subset
from betahat.sample.routes import Part, Sample


@estimator
class Mean(LinearRegressor):
    """Predicts the mean of the response."""

    _title: ClassVar[str] = "The mean"

    def _path(self, part: Part, grid: Grid) -> Path:
        if part.sample.has_moments():
            self._problem(part)
            mean = part.summary().mean[-1:]
        else:
            y = part.rows.whole.y[:, 0]
            mean = y[:1] + np.average(y - y[0], weights=part.weights)
        return LinearPath(grid, np.zeros((1, part.rows.n_columns)), mean)

    def _df(self, part: Part, path: Path) -> Vector:
        return np.zeros(1)


@estimator
class Prior(LinearClassifier):
    """Predicts each class's share of the rows."""

    _title: ClassVar[str] = "The class shares"

    def _prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        sample.whole.class_weights()

    def _path(self, part: Part, grid: Grid) -> Path:
        weights = part.class_weights()
        logs = np.log(weights / weights.sum(), out=np.full(len(weights), ABSENT), where=weights > 0)
        return LogitPath.of(grid, np.zeros((1, len(weights), part.rows.n_columns)), logs[None])

    def _df(self, part: Part, path: Path) -> Vector:
        return np.array([part.rows.n_classes - 1.0])
