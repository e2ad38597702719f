"""What the regressors that are linear in the response share: smoother weights, and leave-one-out."""

from typing import Any, ClassVar

import numpy as np

from betahat.core.arrays import Matrix, ratio
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.core.threads import use_threads
from betahat.methods.base import estimator
from betahat.methods.regression.base import LinearRegressor, TunedRegressor
from betahat.sample.routes import Part, Sample, weights_within
from betahat.sample.rows import Block, MemoryRows
from betahat.solvers.spectral.smoother import Smoother
from betahat.tuning.curve import Curve


@estimator
class LinearSmoother(LinearRegressor):
    def _smoother(self, part: Part, grid: Grid) -> Smoother:
        raise NotImplementedError

    def smoother_weights(self, X: Any, at: Any = None, sample_weight: Any = None) -> Matrix:
        """The weights l_i(x0) by which each prediction is a sum over the training responses (ESL 2.26).

        `X` and `sample_weight` are those given to `fit`. The result has a row for each of `at`, by
        default the training rows, and a column for each training row that was used.
        """
        with use_threads(self.n_jobs):
            block = self._training_block(X, None, sample_weight, needs_response=False)
            part = Sample(MemoryRows(self._fitted.schema.encoder, block)).whole
            smoother = self._smoother(part, self._fitted.chosen.parameters)
            if at is None:
                return smoother.weights(block.X, block.X, block.row_weights)
        return self._map_rows(at, lambda rows: smoother.weights(rows, block.X, block.row_weights))


@estimator
class TunedSmoother(TunedRegressor, LinearSmoother):
    _rules: ClassVar[tuple[str, ...]] = (*TunedRegressor._rules, "loo")

    def _criterion(self, part: Part, path: Path) -> Curve:
        """Leaving a row out divides its residual by one less its leverage (ESL 7.51)."""
        if self.tune != "loo":
            return super()._criterion(part, path)
        smoother, subset = self._smoother(part, path.parameters), part.subset
        unit = self._problem(part).variance or 1.0

        def sums(block: Block) -> Matrix:
            weights = weights_within(subset, block)
            left = smoother.leverage(smoother.scores(block.X))
            left *= -weights[:, None]
            left += 1
            errors = path.predict(block.X)
            errors -= block.y
            undefined = left.min(axis=0) < 1e-10
            errors /= np.maximum(left, 1e-10, out=left)
            errors *= errors / unit
            return np.array([weights @ errors, weights @ np.square(errors, out=errors), undefined])

        total, squares, undefined = part.rows.total(sums)
        if undefined.all():
            raise InputError("Leave-one-out is undefined here, since a row has leverage one. Use tune='cv'.")
        mean = total / smoother.weight
        variance = ratio(
            np.maximum(squares / smoother.weight - mean**2, 0.0), self._problem(part).n_rows - 1, np.nan
        )
        return Curve(np.where(undefined, np.inf, unit * mean), unit * np.sqrt(variance))
