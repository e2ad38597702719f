"""An estimate of prediction error along a path, and the two rules that choose a point from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Matrix, Vector, ratio
from betahat.core.errors import NumericalError
from betahat.core.path import Grid, runs
from betahat.tuning.scoring import Score


@dataclass(frozen=True)
class Curve:
    error: Vector
    std_error: Vector  # NaN for a criterion, which has none

    @classmethod
    def of_folds(cls, scores: Sequence[Score], repeats: int = 1, metric: int = 0) -> "Curve":
        weights = np.array([score.weight for score in scores])
        return cls.of_errors(np.array([score.means[metric] for score in scores]), weights, repeats)

    @classmethod
    def of_errors(cls, errors: Matrix, weights: Vector, repeats: int = 1) -> "Curve":
        """The mean over all held-out rows. Repeats reuse them, so they do not shrink the standard error."""
        defined = ~np.isnan(errors).all(axis=1)
        errors, weights = errors[defined], weights[defined]
        if not len(errors):
            return cls(np.full(errors.shape[1], np.nan), np.full(errors.shape[1], np.nan))
        error = weights @ errors / weights.sum()
        unit = np.abs(error) + (error == 0)  # so that squares of errors cannot overflow
        variance = weights @ ((errors - error) / unit) ** 2 / weights.sum()
        return cls(error, unit * np.sqrt(ratio(variance, len(errors) / repeats - 1, np.nan)))

    def checked(self) -> "Curve":
        if np.isnan(self.error).any() or not np.isfinite(self.error).any():
            raise NumericalError("its estimated error is undefined")
        return self

    def minimum(self) -> int:
        """The first point that only rounding separates from the lowest."""
        least = self.error.min()
        rounding = 1e-10 * abs(least) + 1e-26 * abs(self.error[0]) if np.isfinite(least) else 0.0
        return int((self.error <= least + rounding).argmax())

    def one_standard_error(self, grid: Grid) -> int:
        """The simplest point within a standard error of the minimum, other parameters as they are there."""
        best = self.minimum()
        first = next(run.start for run in runs(grid) if best < run.stop)
        limit = self.error[best] + np.nan_to_num(self.std_error[best])
        return int(first + (self.error[first : best + 1] <= limit).argmax())

    def choice(self, rule: str, grid: Grid) -> int:
        return self.one_standard_error(grid) if rule == "cv1se" else self.minimum()
