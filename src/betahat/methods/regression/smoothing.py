"""What the regressors that are linear in the response share: smoother weights, and leave-one-out."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from betahat.core.arrays import Matrix, ratio
from betahat.core.errors import InputError
from betahat.core.path import Grid, Path
from betahat.core.threads import use_threads
from betahat.data.table import Given
from betahat.methods.base import UnitVariance, parameters
from betahat.methods.fit import Fit
from betahat.methods.regression.base import LinearFit, LinearMethod, TunedLinearMethod
from betahat.sample.routes import Part, Sample, weights_within
from betahat.sample.rows import Block, MemoryRows
from betahat.solvers.spectral.smoother import Smoother
from betahat.tuning.curve import Curve


class SmootherFit(LinearFit):
    method: "SmootherMethod"

    def smoother_weights(self, X: Given, at: Given = None, sample_weight: Given = None) -> Matrix:
        """The weights l_i(x0) by which each prediction is a sum over the training responses (ESL 2.26).

        `X` and `sample_weight` are those given to `fit`. The result has a row for each of `at`, by
        default the training rows, and a column for each training row that was used. With an offset, they
        apply to the responses less theirs.
        """
        with use_threads(self.method.n_jobs):
            block = self.training_block(X, None, sample_weight, needs_response=False)
            part = Sample(MemoryRows(self.schema.encoder, block)).whole
            smoother = self.method.smoother(part, self.chosen.parameters)
            if at is None:
                return smoother.weights(block.X, block.X, block.row_weights)
        return self.map_rows(at, lambda rows, *_: smoother.weights(rows, block.X, block.row_weights))


@parameters
class SmootherMethod(LinearMethod):
    record: ClassVar[type[Fit]] = SmootherFit

    @abstractmethod
    def smoother(self, part: Part, grid: Grid) -> Smoother: ...

    def unit_variance(self, part: Part, path: Path) -> UnitVariance | None:
        smoother = self.smoother(part, path.parameters)
        return UnitVariance(
            lambda rows: smoother.leverage(smoother.scores(rows), power=2),
            lambda: smoother.components.T**2 @ smoother.shares.T**2 / smoother.weight,
        )


@parameters
class TunedSmootherMethod(TunedLinearMethod, SmootherMethod):
    rules: ClassVar[tuple[str, ...]] = (*TunedLinearMethod.rules, "loo")

    def criterion(self, part: Part, path: Path) -> Curve:
        """Leaving a row out divides its residual by one less its leverage (ESL 7.51)."""
        if self.tune != "loo":
            return super().criterion(part, path)
        smoother, subset = self.smoother(part, path.parameters), part.subset
        unit = self.problem(part).variance or 1.0

        def sums(block: Block) -> Matrix:
            weights = weights_within(subset, block)
            left = smoother.leverage(smoother.scores(block.X))
            left *= -weights[:, None]
            left += 1
            errors = path.predict(block.X)
            errors -= block.net
            undefined = left.min(axis=0) < 1e-10
            errors /= np.maximum(left, 1e-10, out=left)
            errors *= errors / unit
            return np.array([weights @ errors, weights @ np.square(errors, out=errors), undefined])

        total, squares, undefined = part.rows.total(sums)
        if undefined.all():
            raise InputError("Leave-one-out is undefined here, since a row has leverage one. Use tune='cv'.")
        mean = total / smoother.weight
        spread = np.maximum(squares / smoother.weight - mean**2, 0.0)
        variance = ratio(spread, self.problem(part).n_rows - 1, np.nan)
        return Curve(np.where(undefined, np.inf, unit * mean), unit * np.sqrt(variance))
